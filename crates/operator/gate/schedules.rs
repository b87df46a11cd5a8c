//! Carrying out `cron`. A conversation sees and ends only its own jobs.

use super::Gate;
use crate::store::{self, Job, StoreError, Turn};
use crate::tools::{Cron, CronAction, Failure, FailureKind, describe_job};

const MAX_JOBS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 4_000;

impl Gate {
    pub(super) async fn schedule(&self, turn: &Turn, cron: &Cron) -> Result<String, Failure> {
        let zone = &self.config.agent.timezone;
        let invalid = |why: String| FailureKind::Invalid.because(why);
        let jobs = self.store.jobs(Some(turn.conversation)).await?;
        match cron.action {
            CronAction::List if jobs.is_empty() => Ok("No jobs are scheduled in this chat.".into()),
            CronAction::List => Ok(jobs.iter().map(|job| describe_job(job, zone) + "\n").collect()),
            CronAction::Remove => {
                let id =
                    cron.job_id.ok_or_else(|| invalid("remove needs a job_id; list shows them".into()))?;
                if !self.store.remove_job(id, Some(turn.conversation)).await? {
                    return Err(FailureKind::NotFound.because(format!("there is no job {id} in this chat")));
                }
                Ok(format!("Removed job {id}."))
            }
            CronAction::Add if jobs.len() >= MAX_JOBS => {
                Err(invalid(format!("a chat can have {MAX_JOBS} jobs; remove one first")))
            }
            CronAction::Add => {
                let message =
                    cron.message.clone().filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.trim().len()));
                let message = message.ok_or_else(|| {
                    invalid(format!("add needs a message of at most {MAX_MESSAGE_BYTES} bytes"))
                })?;
                let (repeat, due_at) = cron.schedule(store::now(), zone).map_err(invalid)?;
                let (conversation, address, creator) =
                    (turn.conversation, turn.address.clone(), turn.sender.clone());
                let id = self
                    .store
                    .add_job(conversation, creator.clone(), message.clone(), repeat.clone(), due_at)
                    .await?;
                let job = Job {
                    id,
                    conversation,
                    address,
                    creator,
                    message,
                    repeat,
                    due_at,
                    scheduled_at: store::now(),
                };
                Ok(format!("Added {}", describe_job(&job, zone)))
            }
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        FailureKind::Unavailable.because(error.to_string())
    }
}
