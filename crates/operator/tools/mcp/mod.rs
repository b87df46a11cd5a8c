//! The tools of MCP servers. They are offered under the names and schemas that the servers list.

mod http;
mod listed;
mod server;
pub(crate) mod servers;
mod session;
mod sse;
mod status;

use serde::{Deserialize, Serialize};

pub(crate) use self::status::ServerStatus;
use super::spec::Offer;
use super::tool::{Arguments, Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mcp {
    /// The whole `mcp_SERVER_TOOL`.
    pub(super) name: String,
    pub(super) arguments: Arguments,
}

impl Tool for Mcp {
    const NAME: &str = "mcp";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        None
    }

    fn effect(&self) -> Effect {
        Effect::CallsServer
    }

    fn subject(&self) -> Subject<'_> {
        Subject::McpCall
    }

    fn judged_as(&self) -> &str {
        &self.name
    }

    fn arguments(&self) -> Arguments {
        self.arguments.clone()
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context
            .servers
            .call(&context.workspace, &self.name, &self.arguments, context.config.exec.timeout)
            .await
    }
}
