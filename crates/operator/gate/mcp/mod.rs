//! The tools of MCP servers.

mod http;
mod server;
mod session;
mod sse;
mod tool;

use std::collections::HashSet;
use std::sync::{Arc, Once};

use futures_util::future::join_all;
use serde_json::{Map, Value};

use self::server::Server;
use self::tool::Tool;
use super::Gate;
use crate::config::Config;
use crate::tools::{self, Failure, FailureKind, Outcome, Spec};

/// OpenAI refuses a request with more tools than this.
const MAX_TOOLS: usize = 128;

pub(super) struct McpServers {
    servers: Vec<Arc<Server>>,
    overflow_warning: Once,
}

impl McpServers {
    /// Starts nothing. A server of `previous` that would be started the same way carries over.
    pub(super) fn new(config: &Config, previous: Option<&Self>) -> Self {
        let servers = config.mcp_servers.iter().map(|(name, settings)| {
            let server = Server::new(name, settings, config);
            let running =
                previous.and_then(|previous| previous.servers.iter().find(|old| old.same_as(&server)));
            running.map_or_else(|| Arc::new(server), Arc::clone)
        });
        Self { servers: servers.collect(), overflow_warning: Once::new() }
    }

    /// In a stable order. Waits only for servers on their first start, and not for long.
    pub(super) async fn tools(&self, gate: &Gate) -> Vec<Arc<Spec>> {
        self.catalogue(gate).await.into_iter().map(|(_, tool)| tool.spec).collect()
    }

    pub(super) async fn call(
        &self,
        gate: &Gate,
        name: &str,
        arguments: &Map<String, Value>,
    ) -> Result<Outcome, Failure> {
        let found = self.catalogue(gate).await.into_iter().find(|(_, tool)| tool.spec.name == name);
        let (server, tool) =
            found.ok_or_else(|| FailureKind::NotFound.because(format!("no MCP server offers {name} now")))?;
        server.check_profile(name, gate.profile(name))?;
        server.call(&tool.name, arguments, gate.config.exec.timeout).await
    }

    async fn catalogue(&self, gate: &Gate) -> Vec<(&Server, Tool)> {
        let lists = join_all(self.servers.iter().map(|server| server.tools(&gate.host))).await;
        let (mut catalogue, mut taken) = (Vec::new(), HashSet::new());
        for (server, list) in self.servers.iter().zip(lists) {
            for tool in list {
                let tool = if taken.contains(&tool.spec.name) { tool.renamed(&server.name) } else { tool };
                if taken.insert(tool.spec.name.clone()) {
                    catalogue.push((&**server, tool));
                }
            }
        }
        let room = MAX_TOOLS - tools::built_in().len();
        if catalogue.len() > room {
            self.overflow_warning.call_once(|| {
                tracing::warn!(
                    "the MCP servers have {} tools; only the first {room} are offered",
                    catalogue.len()
                );
            });
            catalogue.truncate(room);
        }
        catalogue
    }
}
