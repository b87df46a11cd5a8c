//! The tool `git`.

mod arguments;
mod job;
mod keyring;
mod repository;
mod trust;

pub(crate) use self::arguments::{Git, GitOperation};
use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Credentials, Failure, Outcome};

impl Tool for Git {
    const NAME: &str = "git";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME).only_if(|config| !config.git_credentials.is_empty()))
    }

    fn effect(&self) -> Effect {
        Effect::RunsProgram
    }

    fn subject(&self) -> Subject<'_> {
        let git = self.clone();
        Subject::AlsoCommand {
            command: Box::new(move || git.command_line()),
            argument: "args",
            working_dir: self.working_dir.as_deref(),
        }
    }

    fn describe(&self) -> String {
        describe::command(&self.command_line(), self.working_dir.as_deref())
    }

    fn label(&self) -> String {
        self.command_line()
    }

    async fn run(&self, mut context: Context<'_>) -> Result<Outcome, Failure> {
        // Only chats use the stored credentials. An HTTP request or a gateway brings its own.
        if context.chat.is_some() {
            context.workspace.use_credentials(Credentials::stored(context.config));
        }
        let state_dir = &context.config.gateway.state_dir;
        context.in_workspace(self, |workspace| job::run(self, workspace, state_dir)).await
    }
}
