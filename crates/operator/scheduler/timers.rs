//! What is due: scheduled jobs, and the expiry of approvals.

use std::time::Duration;

use crate::store::{self, ConversationId, Queue, Repeat, StoreError};
use crate::tools::next_due;
use crate::turn::Agent;

/// A sleep does not follow the wall clock when that is set, or when the machine was suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);

/// Fires what is due in `channels` and wakes its conversations. Returns how long nothing more will be due.
pub(super) async fn fire_due(
    agent: &Agent,
    channels: Vec<String>,
    wake: impl Fn(ConversationId, &str, Queue),
) -> Result<Duration, StoreError> {
    let (now, zone) = (store::now(), &agent.config.agent.timezone);
    let due = agent.store.due(channels.clone(), now).await?;
    for (conversation, channel) in due.expired_approvals {
        wake(conversation, &channel, Queue::Ordinary);
    }
    let mut soonest = due.next_at;
    // A date is right whatever the clock said when it was chosen.
    for job in due.postponed_jobs.into_iter().filter(|job| !matches!(job.repeat, Repeat::OnDate)) {
        let same_delay = now.saturating_add(job.due_at.saturating_sub(job.scheduled_at));
        let due_at = next_due(&job, now, zone).unwrap_or(same_delay);
        tracing::warn!("job {} was scheduled while the clock was ahead, and is rescheduled", job.id);
        soonest = soonest.into_iter().chain([due_at]).min();
        agent.store.reschedule_job(job, due_at).await?;
    }
    for job in due.jobs {
        let (conversation, channel) = (job.conversation, job.address.channel.clone());
        let next_at = next_due(&job, now, zone);
        soonest = soonest.into_iter().chain(next_at).min();
        agent.store.fire_job(job, next_at).await?;
        wake(conversation, &channel, Queue::Ordinary);
    }
    for (conversation, channel) in agent.store.announce_blocked_jobs(channels).await? {
        wake(conversation, &channel, Queue::Urgent);
    }
    let until = |at: i64| Duration::from_millis((at - store::now()).max(0).unsigned_abs() + 1);
    // Other gateways add jobs and approvals too.
    let longest = if agent.store.is_shared() { store::renewal_interval() } else { LONGEST_SLEEP };
    Ok(soonest.map_or(longest, until).min(longest))
}
