//! Starting the MCP servers that the settings list. They run on this machine, also when there is a worker.

use operator_sandbox::{Command, Process, Profile};
use tokio::process::{ChildStdin, ChildStdout};

use super::host::Host;
use super::id::WorkspaceId;
use super::settings::tz_variable;

#[derive(Clone)]
pub(crate) struct ServerLauncher(pub(super) Host);

impl ServerLauncher {
    /// A command in the workspace of the server whose tools' names begin with `tool_prefix`.
    pub(crate) async fn command(
        &self,
        tool_prefix: &str,
        words: Vec<String>,
        profile: &Profile,
    ) -> Result<Command, String> {
        let config = &self.0.config;
        let id = WorkspaceId::of_server(config, tool_prefix);
        let root = self.0.with_files(&id, |files| Ok(files.root().to_owned())).await;
        Ok(Command::program(words, &root.map_err(|failure| failure.message)?, profile)
            .toolchains(&config.exec.toolchains)
            .allowed_paths(&config.exec.allowed_paths)
            .host_proxy(crate::client::host_proxy())
            .env("TZ", tz_variable(&config.agent.timezone)))
    }

    pub(crate) async fn spawn(&self, command: Command) -> Result<(Process, ChildStdin, ChildStdout), String> {
        let sandbox = self.0.sandbox().await.map_err(|failure| failure.message)?;
        sandbox.spawn(command).await.map_err(|error| error.to_string())
    }
}
