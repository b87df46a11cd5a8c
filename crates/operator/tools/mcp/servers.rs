//! All the configured servers, and the one list of their tools.

use std::collections::HashSet;
use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Map, Value};

use super::listed::{ListedTool, MAX_TOOLS};
use super::server::Server;
use super::status::ServerStatus;
use crate::config::Config;
use crate::tools::spec::Spec;
use crate::workspace::{Failure, FailureKind, Outcome, ServerLauncher, Workspace};

pub(crate) struct McpServers {
    servers: Vec<Arc<Server>>,
    launcher: ServerLauncher,
    /// How many tools fit in a request beside the built-in ones.
    room: usize,
    overflow_warning: Once,
}

impl McpServers {
    /// Starts nothing. A server of `previous` that would be started the same way carries over.
    pub(crate) fn new(
        config: &Config,
        launcher: ServerLauncher,
        built_in_tools: usize,
        previous: Option<&Self>,
    ) -> Self {
        let servers = config.mcp_servers.iter().map(|(name, settings)| {
            let server = Server::new(name, settings, config);
            let running =
                previous.and_then(|previous| previous.servers.iter().find(|old| old.same_as(&server)));
            running.map_or_else(|| Arc::new(server), Arc::clone)
        });
        Self {
            servers: servers.collect(),
            launcher,
            room: MAX_TOOLS - built_in_tools,
            overflow_warning: Once::new(),
        }
    }

    /// In a stable order. Waits only for servers on their first start, and not for long.
    pub(crate) async fn specs(&self) -> Vec<Arc<Spec>> {
        self.catalogue().await.into_iter().map(|(_, tool)| tool.spec).collect()
    }

    pub(crate) fn statuses(&self) -> Vec<ServerStatus> {
        self.servers.iter().map(|server| server.status()).collect()
    }

    /// Starts each server once, and gives its name with the number of its tools or why it did not start.
    pub(crate) async fn try_each(&self) -> Vec<(&str, Result<usize, String>)> {
        let tried = join_all(self.servers.iter().map(|server| server.try_once(&self.launcher))).await;
        self.servers.iter().map(|server| server.name.as_str()).zip(tried).collect()
    }

    pub(super) async fn call(
        &self,
        workspace: &Workspace<'_>,
        name: &str,
        arguments: &Map<String, Value>,
        timeout: Duration,
    ) -> Result<Outcome, Failure> {
        let found = self.catalogue().await.into_iter().find(|(_, tool)| tool.spec.name == name);
        let (server, tool) =
            found.ok_or_else(|| FailureKind::NotFound.because(format!("no MCP server offers {name} now")))?;
        server.check_profile(name, workspace.profile())?;
        server.call(&tool.name, arguments, timeout).await
    }

    async fn catalogue(&self) -> Vec<(&Server, ListedTool)> {
        let lists = join_all(self.servers.iter().map(|server| server.tools(&self.launcher))).await;
        let (mut catalogue, mut taken) = (Vec::new(), HashSet::new());
        for (server, list) in self.servers.iter().zip(lists) {
            for tool in list {
                let tool = if taken.contains(&tool.spec.name) { tool.renamed(&server.name) } else { tool };
                if taken.insert(tool.spec.name.clone()) {
                    catalogue.push((&**server, tool));
                }
            }
        }
        let room = self.room;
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
