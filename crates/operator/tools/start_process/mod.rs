//! Starts the process of a background `exec` on the machine that has the workspace.
//!
//! It is a plan of its own because a worker of the first release ignores arguments that it does not know. Given an
//! `exec`, it would run the command in the foreground.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, FailureKind, LocalWorkspace, Outcome, ProcessReport, Program};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StartProcess {
    pub(super) key: String,
    pub(super) command: String,
    pub(super) working_dir: Option<String>,
    pub(super) time_limit: Duration,
}

impl Tool for StartProcess {
    const NAME: &str = "start_process";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        None
    }

    fn judged_as(&self) -> &str {
        "exec"
    }

    fn effect(&self) -> Effect {
        Effect::ControlsProcess
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Command { working_dir: self.working_dir.as_deref() }
    }

    fn describe(&self) -> String {
        describe::command(&self.command, self.working_dir.as_deref())
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.in_workspace(self, |workspace| self.run_in(workspace)).await.map_err(explain_old_worker)
    }
}

impl StartProcess {
    async fn run_in(&self, workspace: LocalWorkspace<'_>) -> Result<Outcome, Failure> {
        // One pipe for both streams keeps their lines in order.
        let script = format!("exec 2>&1; {}", self.command);
        let command = workspace.command(Program::Script(&script), self.working_dir.as_deref()).await?;
        workspace.start(&self.key, command, self.time_limit).await?;
        Ok(Outcome::Process(ProcessReport::default()))
    }
}

/// A released worker has no way to say this but the error of its JSON parser.
fn explain_old_worker(failure: Failure) -> Failure {
    if !failure.message.contains("unknown variant `start_process`") {
        return failure;
    }
    FailureKind::Unavailable.because(
        "the worker is too old for background commands, so nothing was run. Its owner has to upgrade it; \
         commands in the foreground still work",
    )
}
