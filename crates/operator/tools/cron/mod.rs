//! The tool `cron`. A chat can see and remove only its own jobs, from any of its threads.

pub(super) mod schedule;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::schedule::{When, describe_job};
use super::spec::Offer;
use super::tool::{Context, Effect, Refusal, Subject, Tool};
use crate::config::Config;
use crate::store::{self, Input, Job, JobId, Store, Turn};
use crate::workspace::{Failure, FailureKind, Outcome};

const MAX_JOBS: usize = 50;
const MAX_TEXT_BYTES: usize = 4_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    List,
    Remove,
}

/// Schedule a message to yourself in this chat. add takes message and one of at, at_seconds, every_seconds and cron_expr.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Cron {
    /// What to do.
    action: Action,
    /// What you are told when the job is due.
    message: Option<String>,
    /// Run once, at a local time such as 2027-01-05T09:00.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    /// Run once, this many seconds from now.
    at_seconds: Option<u64>,
    /// Repeat at this interval, 60 or more.
    every_seconds: Option<u64>,
    /// Repeat by a 5-field cron expression, in local time.
    cron_expr: Option<String>,
    /// IANA zone for at or cron_expr, if not the local one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    /// A bash command to run first. You are told only if it prints or fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    command: Option<String>,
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
        let Some(command) = self.command_to_add().map(String::from) else { return Subject::Arguments };
        Subject::AlsoCommand {
            command: Box::new(move || command.clone()),
            argument: "command",
            working_dir: None,
        }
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
            Action::Add => self.add(store, turn, context.config).await?,
        }))
    }
}

impl Cron {
    async fn add(&self, store: &Store, turn: &Turn, config: &Config) -> Result<String, Failure> {
        let message = self.message.clone().filter(|text| (1..=MAX_TEXT_BYTES).contains(&text.trim().len()));
        let message = message
            .ok_or_else(|| invalid(format!("add needs a message of at most {MAX_TEXT_BYTES} bytes")))?;
        let command = self.command_to_add().map(String::from);
        if command.as_ref().is_some_and(|command| command.len() > MAX_TEXT_BYTES) {
            return Err(invalid(format!(
                "a job's command can have {MAX_TEXT_BYTES} bytes; put it in a script"
            )));
        }
        if command.is_some() && config.policy.disabled_tools.contains(&"exec") {
            return Err(
                FailureKind::Forbidden.because("a job cannot have a command, since exec is turned off")
            );
        }
        let timezone = self.timezone.as_deref().map(str::trim);
        let zone = schedule::zone_named(timezone, &config.agent.timezone).map_err(invalid)?;
        let when = When {
            at: self.at.as_deref(),
            at_seconds: self.at_seconds,
            every_seconds: self.every_seconds,
            cron_expr: self.cron_expr.as_deref(),
        };
        let scheduled_at = store::now();
        let (repeat, due_at) = schedule::first_due(&when, scheduled_at, &zone).map_err(invalid)?;
        let mut job = Job {
            id: JobId::default(),
            conversation: turn.conversation,
            address: turn.address.clone(),
            creator: turn.sender.clone(),
            timezone: timezone.map(String::from),
            message,
            command,
            repeat,
            due_at,
            scheduled_at,
        };
        job.id = store.add_job(job.clone()).await?;
        Ok(format!("Added {}", describe_job(&job, &zone)))
    }

    fn command_to_add(&self) -> Option<&str> {
        self.command.as_deref().filter(|command| self.action == Action::Add && !command.trim().is_empty())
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
