//! The tool `exec`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::offload;
use crate::workspace::{Failure, LocalWorkspace, Outcome, Program};

/// Run a bash command in the workspace. No stdin or terminal; background processes end with it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Exec {
    /// The command line.
    pub(crate) command: String,
    /// The folder to run it in.
    pub(crate) working_dir: Option<String>,
    /// In seconds.
    pub(crate) timeout: Option<u64>,
}

impl Tool for Exec {
    const NAME: &str = "exec";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::RunsProgram
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Command { working_dir: self.working_dir.as_deref() }
    }

    fn describe(&self) -> String {
        describe::command(&self.command, self.working_dir.as_deref())
    }

    fn label(&self) -> String {
        self.command.clone()
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.in_workspace(self, |workspace| self.run_in(workspace)).await
    }
}

impl Exec {
    async fn run_in(&self, workspace: LocalWorkspace<'_>) -> Result<Outcome, Failure> {
        // A command that is only plain words starts faster without a shell.
        let text = self.command.clone();
        let words = offload::run(text.len(), move || operator_guard::plain_words(&text)).await;
        let program = words.map_or(Program::Script(&self.command), Program::Words);
        let command = workspace.command(program, self.working_dir.as_deref()).await?;
        workspace.run(command, self.timeout).await.map(Outcome::Exec)
    }
}
