//! The tool `cron`. A conversation can see and remove only its own jobs.

pub(super) mod schedule;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::schedule::describe_job;
use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Refusal, Subject, Tool};
use crate::store::{self, Input, Job, JobId, Store, Turn};
use crate::workspace::{Failure, FailureKind, Outcome};

const MAX_JOBS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    List,
    Remove,
}

/// Schedule a message to yourself in this chat. add takes message and one of at_seconds, every_seconds and cron_expr.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Cron {
    /// What to do.
    action: Action,
    /// What you are told when the job is due.
    message: Option<String>,
    /// Run once, this many seconds from now.
    at_seconds: Option<u64>,
    /// Repeat at this interval, 60 or more.
    every_seconds: Option<u64>,
    /// Repeat by a 5-field cron expression, in local time.
    cron_expr: Option<String>,
    /// The job to remove.
    #[schemars(with = "Option<u64>")]
    job_id: Option<JobId>,
}

impl Tool for Cron {
    const NAME: &str = "cron";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        match self.action {
            Action::List => Effect::ReadsOnly,
            Action::Add | Action::Remove => Effect::ChangesChat,
        }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    fn describe(&self) -> String {
        describe::arguments(self)
    }

    fn refusal(&self, turn: &Turn) -> Option<Refusal> {
        let is_refused = self.action == Action::Add && matches!(turn.input, Input::Scheduled { .. });
        is_refused.then_some(Refusal { rule: "scheduled", why: "a scheduled turn cannot add jobs." })
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let (turn, store, zone) =
            (context.require_chat()?.turn, context.store, &context.config.agent.timezone);
        let jobs = store.jobs(Some(turn.conversation)).await?;
        Ok(Outcome::Text(match self.action {
            Action::List if jobs.is_empty() => "No jobs are scheduled in this chat.".into(),
            Action::List => jobs.iter().map(|job| describe_job(job, zone) + "\n").collect(),
            Action::Remove => self.remove(store, turn).await?,
            Action::Add if jobs.len() >= MAX_JOBS => {
                return Err(invalid(format!("a chat can have {MAX_JOBS} jobs; remove one first")));
            }
            Action::Add => self.add(store, turn, zone).await?,
        }))
    }
}

impl Cron {
    async fn add(&self, store: &Store, turn: &Turn, zone: &TimeZone) -> Result<String, Failure> {
        let message =
            self.message.clone().filter(|text| (1..=MAX_MESSAGE_BYTES).contains(&text.trim().len()));
        let message = message
            .ok_or_else(|| invalid(format!("add needs a message of at most {MAX_MESSAGE_BYTES} bytes")))?;
        let now = store::now();
        let (repeat, due_at) =
            schedule::first_due(self.at_seconds, self.every_seconds, self.cron_expr.as_deref(), now, zone)
                .map_err(invalid)?;
        let (conversation, address, creator) = (turn.conversation, turn.address.clone(), turn.sender.clone());
        let id =
            store.add_job(conversation, creator.clone(), message.clone(), repeat.clone(), due_at).await?;
        let job = Job { id, conversation, address, creator, message, repeat, due_at, scheduled_at: now };
        Ok(format!("Added {}", describe_job(&job, zone)))
    }

    async fn remove(&self, store: &Store, turn: &Turn) -> Result<String, Failure> {
        let id = self.job_id.ok_or_else(|| invalid("remove needs a job_id; list shows them".into()))?;
        if !store.remove_job(id, Some(turn.conversation)).await? {
            return Err(FailureKind::NotFound.because(format!("there is no job {id} in this chat")));
        }
        Ok(format!("Removed job {id}."))
    }
}

fn invalid(why: String) -> Failure {
    FailureKind::Invalid.because(why)
}
