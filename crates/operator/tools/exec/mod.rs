//! The tool `exec`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Refusal, Subject, Tool};
use super::{describe, process};
use crate::offload;
use crate::store::Turn;
use crate::workspace::{Failure, LocalWorkspace, Outcome, Program};

/// Run a bash command in the workspace. No stdin or terminal; what it starts with & ends with it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Exec {
    /// The command line.
    pub(crate) command: String,
    /// The folder to run it in.
    pub(crate) working_dir: Option<String>,
    /// In seconds.
    pub(crate) timeout: Option<u64>,
    /// For servers and long jobs, without &. Returns a process_id at once; you are told when it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) background: Option<bool>,
}

impl Tool for Exec {
    const NAME: &str = "exec";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        if self.is_background() { Effect::StartsProcess } else { Effect::RunsProgram }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Command { working_dir: self.working_dir.as_deref() }
    }

    fn describe(&self) -> String {
        let command = describe::command(&self.command, self.working_dir.as_deref());
        if self.is_background() { format!("# in the background\n{command}") } else { command }
    }

    fn refusal(&self, turn: &Turn) -> Option<Refusal> {
        process::start::refusal(turn).filter(|_| self.is_background())
    }

    fn label(&self) -> String {
        self.command.clone()
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        if self.is_background() {
            let Self { command, working_dir, timeout, .. } = self.clone();
            return process::start::start(command, working_dir, timeout.is_some(), context).await;
        }
        context.in_workspace(self, |workspace| self.run_in(workspace)).await
    }
}

impl Exec {
    fn is_background(&self) -> bool {
        self.background == Some(true)
    }

    async fn run_in(&self, workspace: LocalWorkspace<'_>) -> Result<Outcome, Failure> {
        // A command that is only plain words starts faster without a shell.
        let text = self.command.clone();
        let words = offload::run(text.len(), move || operator_guard::plain_words(&text)).await;
        let program = words.map_or(Program::Script(&self.command), Program::Words);
        let command = workspace.command(program, self.working_dir.as_deref()).await?;
        workspace.run(command, self.timeout).await.map(Outcome::Exec)
    }
}
