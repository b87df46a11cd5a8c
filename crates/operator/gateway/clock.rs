//! Wakes the conversations whose jobs are due, or whose approvals have expired.

use std::sync::Arc;
use std::time::Duration;

use super::lanes::Lane;
use super::{Gateway, STORE_RETRY};
use crate::store::{self, StoreError};
use crate::tools::next_due;

/// Sleeping does not follow the wall clock when that is set, or when the machine was suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);

impl Gateway {
    pub(super) async fn keep_time(self: Arc<Self>) {
        while !self.is_closing() {
            let rest = self.wake_due().await.unwrap_or(STORE_RETRY);
            tokio::select! {
                () = tokio::time::sleep(rest) => {}
                () = self.store.timers_changed() => {}
                () = self.store.damage_reported() => {
                    for link in self.all_links() {
                        tokio::spawn(Arc::clone(&self).resume(link.name.clone()));
                    }
                }
            }
        }
    }

    /// Returns how long nothing more will be due.
    async fn wake_due(self: &Arc<Self>) -> Result<Duration, StoreError> {
        let now = store::now();
        let due = self.store.due(self.links.iter().map(|link| link.name.clone()).collect(), now).await?;
        for (conversation, channel) in due.expired_approvals {
            self.wake(conversation, &channel, Lane::Turns);
        }
        let mut soonest = due.next_at;
        for job in due.postponed_jobs {
            let same_delay = now.saturating_add(job.due_at.saturating_sub(job.scheduled_at));
            let due_at = next_due(&job, now, &self.agent().config.agent.timezone).unwrap_or(same_delay);
            tracing::warn!("job {} was scheduled while the clock was ahead, and is rescheduled", job.id);
            soonest = soonest.into_iter().chain([due_at]).min();
            self.store.reschedule_job(job.id, due_at).await?;
        }
        for job in due.jobs {
            let (conversation, channel) = (job.conversation, job.address.channel.clone());
            let next_at = next_due(&job, now, &self.agent().config.agent.timezone);
            soonest = soonest.into_iter().chain(next_at).min();
            self.store.fire_job(job, next_at).await?;
            self.wake(conversation, &channel, Lane::Turns);
        }
        let until = |at: i64| Duration::from_millis((at - store::now()).max(0).unsigned_abs() + 1);
        Ok(soonest.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP))
    }
}
