//! A connection to a server, from the handshake on.

use std::error::Error;
use std::time::Duration;

use operator_sandbox::Process;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientConfig, ErrorData, Implementation, ProtocolVersion,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};

use super::http::{self, MAX_MESSAGE_BYTES};
use super::listed::{self, ListedTool, MAX_TOOLS};
use super::sse;
use crate::config::redact;

/// Long enough for `npx` or `uvx` to fetch a server.
const START_LIMIT: Duration = Duration::from_secs(30);
/// What a process wrote to standard error may arrive just after its output closes.
const STDERR_WAIT: Duration = Duration::from_millis(50);
const MAX_PAGES: usize = 32;

pub(super) enum Connection {
    Stdio(Process, ChildStdin, ChildStdout),
    Http(reqwest::Client, String),
}

/// The generations of the protocol.
#[derive(Clone, Copy)]
pub(super) enum Protocol {
    /// Up to revision 2025-11-25, a session begins with `initialize`.
    Initialize,
    /// Revision 2026-07-28 has no sessions.
    Discover,
    /// `initialize` over the HTTP transport of revision 2024-11-05.
    Sse,
}

pub(super) struct StartError {
    pub(super) why: String,
    /// Whether the failure could mean that the server speaks another generation of the protocol.
    pub(super) try_another: bool,
}

pub(super) enum CallError {
    /// The server answered, but not with a result that can be used.
    Answered(String),
    NotDelivered(String),
    /// The server may have got the call.
    Unanswered(String),
}

/// Dropping it ends the connection, and the process if there is one.
pub(super) struct Session {
    service: RunningService<RoleClient, Client>,
    process: Option<Process>,
}

impl Session {
    /// Fills `tools`, and keeps it up to date while the session lasts.
    pub(super) async fn open(
        connection: Connection,
        protocol: Protocol,
        server: &str,
        tools: watch::Sender<Vec<ListedTool>>,
    ) -> Result<Self, StartError> {
        let (tools_changed, mut changes) = mpsc::channel(1);
        let client = Client { tools_changed: tools_changed.clone() };
        let lifecycle = match protocol {
            Protocol::Initialize | Protocol::Sse => ClientLifecycleMode::Initialize,
            Protocol::Discover => {
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] }
            }
        };
        let (mut process, mut try_another) = (None, false);
        let handshake = async {
            let service = match (connection, protocol) {
                (Connection::Http(http, url), Protocol::Sse) => {
                    client.serve_with_lifecycle(sse::Transport::connect(http, &url).await?, lifecycle).await
                }
                (Connection::Http(http, url), _) => {
                    client.serve_with_lifecycle(http::transport(http, &url), lifecycle).await
                }
                (Connection::Stdio(started, input, output), _) => {
                    process = Some(started);
                    let transport =
                        AsyncRwTransport::new(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
                    client.serve_with_lifecycle(transport, lifecycle).await
                }
            };
            let service = service.map_err(|error| {
                try_another = process.is_none() || matches!(error, ClientInitializeError::JsonRpcError(_));
                match error {
                    ClientInitializeError::TransportError { error, .. } => error.error,
                    error => error.into(),
                }
            })?;
            tools.send_replace(list(&service, server).await?);
            Ok::<_, Box<dyn Error + Send + Sync>>(service)
        };
        let late = |_| Err(format!("no answer within {} s", START_LIMIT.as_secs()).into());
        let service = match tokio::time::timeout(START_LIMIT, handshake).await.unwrap_or_else(late) {
            Ok(service) => service,
            Err(error) => {
                return Err(StartError { why: explain(&*error, process.as_ref()).await, try_another });
            }
        };
        tracing::info!("the MCP server {server} has {} tools", tools.borrow().len());
        if matches!(protocol, Protocol::Discover) {
            tokio::spawn(subscribe(service.peer().clone(), tools_changed));
        }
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

    /// The hosts that a stdio server was refused since this was last called.
    pub(super) fn take_refused_hosts(&self) -> Vec<String> {
        self.process.iter().flat_map(Process::take_refused_hosts).collect()
    }

    /// Sends the call once. Dropping the future tells the server that it is cancelled.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<CallToolResult, CallError> {
        if !self.is_open() {
            return Err(CallError::NotDelivered("it has stopped".into()));
        }
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
        let error = match self.service.peer().call_tool(call).await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        Err(match error {
            ServiceError::McpError(error) if !is_lost_session(&error) => {
                CallError::Answered(format!("answered: {}", error.message))
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                CallError::Answered(format!("answered with more than {max_line_length} bytes"))
            }
            _ if was_not_delivered(&error) => {
                CallError::NotDelivered(explain(&error, self.process.as_ref()).await)
            }
            _ => CallError::Unanswered(explain(&error, self.process.as_ref()).await),
        })
    }
}

fn was_not_delivered(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(failure) = error else { return false };
    // A pipe fails with a bare I/O error, before the line is complete.
    failure.error.is::<std::io::Error>()
        || matches!(
            failure.error.downcast_ref(),
            Some(
                http::Error::Client(_) | http::Error::SessionExpired | http::Error::ReinitializationFailed(_)
            )
        )
}

/// When a session ends under a call, the SDK reports a JSON-RPC error as if the server had sent it. Only the
/// message tells the two apart.
fn is_lost_session(error: &ErrorData) -> bool {
    ["Session expired (HTTP 404)", "streamable HTTP session was re-initialized"]
        .iter()
        .any(|start| error.message.starts_with(start))
}

/// The root cause, and what the process last wrote to standard error.
async fn explain(error: &(dyn Error + Send + Sync + 'static), process: Option<&Process>) -> String {
    let cause = root_cause(error);
    let Some(process) = process else { return cause };
    tokio::time::sleep(STDERR_WAIT).await;
    match redact(&process.stderr_tail()).trim() {
        "" => cause,
        tail => format!("{cause}; it wrote {tail:?}"),
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    match (error.source(), error.downcast_ref()) {
        (Some(source), _) => root_cause(source),
        (None, Some(http::Error::Client(not_delivered))) => not_delivered.to_string(),
        (None, _) => error.to_string(),
    }
}

/// Since revision 2026-07-28, a server reports changes to its tools only to clients that ask for them.
async fn subscribe(peer: Peer<RoleClient>, tools_changed: mpsc::Sender<()>) -> Option<()> {
    peer.peer_info()?.capabilities.tools.as_ref()?.list_changed.filter(|&reports| reports)?;
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = Some(true);
    let mut subscription = peer.listen(filter).await.ok()?;
    loop {
        subscription.next().await.ok()??;
        let _ = tools_changed.try_send(());
    }
}

async fn list(peer: &Peer<RoleClient>, server: &str) -> Result<Vec<ListedTool>, ServiceError> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let page = peer.list_tools(cursor).await?;
        tools.extend(page.tools.iter().filter_map(|tool| listed::offer(server, tool)));
        let Some(next) = page.next_cursor.filter(|next| !next.is_empty() && tools.len() <= MAX_TOOLS) else {
            break;
        };
        cursor = Some(rmcp::model::PaginatedRequestParams::default().with_cursor(Some(next)));
    }
    tools.sort_by(|a, b| a.name.cmp(&b.name));
    tools.dedup_by(|a, b| a.name == b.name);
    tools.truncate(MAX_TOOLS);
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
