//! A connection to a server, from the handshake on.

use std::error::Error;
use std::time::Duration;

use operator_sandbox::Process;
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Map, Value};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};

use super::http;
use super::tool::{self, Tool};
use crate::config::redact;

/// The most that a server can make us hold of one message.
pub(super) const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// Long enough for `npx` or `uvx` to fetch a server.
const START_LIMIT: Duration = Duration::from_secs(30);
/// A dying process's last words may arrive just after its output closes.
const LAST_WORDS: Duration = Duration::from_millis(50);
const MAX_PAGES: usize = 32;

pub(super) enum Wire {
    Stdio(Process, ChildStdin, ChildStdout),
    Http(http::Transport),
}

/// Dropping it ends the connection, and the process if there is one.
pub(super) struct Session {
    service: RunningService<RoleClient, Client>,
    process: Option<Process>,
}

impl Session {
    /// Fills `tools`, and keeps it up to date while the session lasts.
    pub(super) async fn open(
        wire: Wire,
        server: &str,
        tools: watch::Sender<Vec<Tool>>,
    ) -> Result<Self, String> {
        let (tools_changed, mut changes) = mpsc::channel(1);
        let client = Client { tools_changed };
        let mut process = None;
        let handshake = async {
            let service = match wire {
                Wire::Http(transport) => client.serve(transport).await,
                Wire::Stdio(started, input, output) => {
                    process = Some(started);
                    client
                        .serve(AsyncRwTransport::new(output, input).with_max_line_length(MAX_MESSAGE_BYTES))
                        .await
                }
            };
            let service = service.map_err(|error| match error {
                ClientInitializeError::TransportError { error, .. } => error.error,
                error => error.into(),
            })?;
            tools.send_replace(list(&service, server).await?);
            Ok::<_, Box<dyn Error + Send + Sync>>(service)
        };
        let late = |_| Err(format!("no answer within {} s", START_LIMIT.as_secs()).into());
        let service = match tokio::time::timeout(START_LIMIT, handshake).await.unwrap_or_else(late) {
            Ok(service) => service,
            Err(error) => return Err(explain(&*error, process.as_ref()).await),
        };
        tracing::info!("the MCP server {server} has {} tools", tools.borrow().len());
        let (peer, server) = (service.peer().clone(), server.to_owned());
        tokio::spawn(async move {
            while changes.recv().await.is_some() {
                if let Ok(Ok(list)) = tokio::time::timeout(START_LIMIT, list(&peer, &server)).await {
                    tools.send_replace(list);
                }
            }
        });
        Ok(Self { service, process })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.service.is_transport_closed()
    }

    /// Sends the call once. Dropping the future tells the server that it is cancelled.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<CallToolResult, ServiceError> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
        self.service.peer().call_tool(call).await
    }

    pub(super) async fn explain(&self, error: &ServiceError) -> String {
        explain(error, self.process.as_ref()).await
    }
}

/// The root cause, and what the process last wrote to standard error.
async fn explain(error: &(dyn Error + Send + Sync), process: Option<&Process>) -> String {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
    let cause = root.unwrap_or_else(|| error.to_string());
    let Some(process) = process else { return cause };
    tokio::time::sleep(LAST_WORDS).await;
    match redact(&process.stderr_tail()).trim() {
        "" => cause,
        tail => format!("{cause}; it wrote {tail:?}"),
    }
}

async fn list(peer: &Peer<RoleClient>, server: &str) -> Result<Vec<Tool>, ServiceError> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let page = peer.list_tools(cursor).await?;
        tools.extend(page.tools.iter().filter_map(|listed| tool::offer(server, listed)));
        let Some(next) = page.next_cursor.filter(|next| !next.is_empty() && tools.len() <= super::MAX_TOOLS)
        else {
            break;
        };
        cursor = Some(rmcp::model::PaginatedRequestParams::default().with_cursor(Some(next)));
    }
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    tools.dedup_by(|a, b| a.name == b.name);
    tools.truncate(super::MAX_TOOLS);
    Ok(tools)
}

/// Offers a server nothing: no roots, no sampling and no questions to people.
struct Client {
    tools_changed: mpsc::Sender<()>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("operator", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        // A full channel means that a new listing is due already.
        let _ = self.tools_changed.try_send(());
    }
}
