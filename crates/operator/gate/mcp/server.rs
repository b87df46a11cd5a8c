//! One configured server: starting it, and starting it again.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use operator_sandbox::{Command, Profile};
use rmcp::ServiceError;
use rmcp::model::CallToolResult;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

use super::session::{Session, Wire};
use super::tool::{self, Tool};
use crate::config::{Config, McpServer, redact};
use crate::gate::{DEFAULT_WORKSPACE, Gate};
use crate::text::clip;
use crate::tools::{Failure, FailureKind};

/// How long after a server's first start turns still wait for its tools.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: usize = 3_000;

pub(super) struct Server {
    pub(super) name: String,
    settings: McpServer,
    profile: Profile,
    /// Everything else that a stdio server is started with, for comparing.
    confinement: String,
    /// The last known, which outlive a session so that the prompt stays the same.
    tools: watch::Sender<Vec<Tool>>,
    /// Locked for as long as a start takes.
    link: Arc<Mutex<Link>>,
    first_start: OnceLock<Instant>,
}

struct Link {
    /// Or why there is none.
    session: Result<Arc<Session>, String>,
    backoff: Duration,
    retry_at: Instant,
}

impl Server {
    pub(super) fn new(name: &str, settings: &McpServer, config: &Config) -> Self {
        let Config { sandbox, agent, exec, .. } = config;
        // The profile is needed before the tools are known, so it is that of a rule for all of them.
        let any_tool = tool::prefix(name) + "_";
        let rule = sandbox.rules.iter().find(|(tool, _)| tool.matches(&any_tool));
        let profile = rule.map_or(&sandbox.default_profile, |rule| &rule.1).clone();
        let folders = (&agent.workspace, agent.workspace_per_user, &exec.toolchains, &exec.allowed_paths);
        let link =
            Link { session: Err("is not running".into()), backoff: MIN_BACKOFF, retry_at: Instant::now() };
        Self {
            name: name.into(),
            settings: settings.clone(),
            confinement: format!("{:?}", (sandbox.backend, &profile, folders)),
            profile,
            tools: watch::Sender::default(),
            link: Arc::new(Mutex::new(link)),
            first_start: OnceLock::new(),
        }
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        (&self.name, &self.settings, &self.confinement) == (&other.name, &other.settings, &other.confinement)
    }

    /// Also starts the server if it is down and due.
    pub(super) async fn tools(&self, gate: &Gate) -> Vec<Tool> {
        self.revive(gate).await;
        let patience = *self.first_start.get_or_init(Instant::now) + FIRST_WAIT;
        if self.tools.borrow().is_empty() && Instant::now() < patience {
            let _ = timeout_at(patience, self.link.lock()).await;
        }
        self.tools.borrow().clone()
    }

    /// A server's tools share one process, so a tool whose own profile forbids what the server can do is refused.
    pub(super) fn check_profile(&self, tool: &str, profile: &Profile) -> Result<(), Failure> {
        let remote = matches!(self.settings, McpServer::Http { .. });
        let lacking = if !profile.network() && (remote || self.profile.network()) {
            "has no network"
        } else if !profile.writes_workspace() && !remote && self.profile.writes_workspace() {
            "allows no writes"
        } else {
            return Ok(());
        };
        let profile = profile.name();
        Err(FailureKind::Forbidden
            .because(format!("refused: {tool} has the sandbox profile {profile}, which {lacking}")))
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        limit: Duration,
    ) -> Result<CallToolResult, Failure> {
        let failure = |why: &str| FailureKind::Unavailable.because(trouble(&self.name, why));
        let link = tokio::time::timeout(limit, self.link.lock()).await;
        let session =
            link.map_err(|_| failure("is still starting"))?.session.clone().map_err(|why| failure(&why))?;
        let why = match tokio::time::timeout(limit, session.call(tool, arguments)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(failure(&format!("answered: {}", error.message)));
            }
            Ok(Err(ServiceError::ResponseTooLarge { max_line_length })) => {
                return Err(failure(&format!("answered with more than {max_line_length} bytes")));
            }
            Ok(Err(error)) => format!("failed: {}", session.explain(&error).await),
            Err(_) => format!("timed out after {} s", limit.as_secs()),
        };
        // Other calls under way keep the old session until they end.
        if let Ok(mut link) = self.link.try_lock()
            && link.session.as_ref().is_ok_and(|current| Arc::ptr_eq(current, &session))
        {
            tracing::warn!("{}", trouble(&self.name, &why));
            link.session = Err(why.clone());
        }
        Err(failure(&format!("{why}\nThe call may have taken effect. The server will be restarted.")))
    }

    async fn revive(&self, gate: &Gate) {
        let Ok(mut link) = Arc::clone(&self.link).try_lock_owned() else { return };
        if link.session.as_ref().is_ok_and(|session| session.is_open()) || Instant::now() < link.retry_at {
            return;
        }
        link.session = Err("has stopped".into());
        let (wire, name, tools) = (self.wire(gate).await, self.name.clone(), self.tools.clone());
        // A task of its own, so that no turn has to wait for it and no stopped turn ends it.
        tokio::spawn(async move {
            let session = async { Session::open(wire?, &name, tools).await }.await;
            link.session = session.map(Arc::new).map_err(|why| format!("could not start: {why}"));
            if let Err(why) = &link.session {
                tracing::warn!("{}", trouble(&name, why));
                link.retry_at = Instant::now() + link.backoff;
                link.backoff = MAX_BACKOFF.min(link.backoff * 2);
            } else {
                link.backoff = MIN_BACKOFF;
            }
        });
    }

    async fn wire(&self, gate: &Gate) -> Result<Wire, String> {
        let (program, args, env) = match &self.settings {
            McpServer::Http { url, headers } => return super::http::transport(url, headers).map(Wire::Http),
            McpServer::Stdio { command, args, env } => (command, args, env),
        };
        let Config { agent, exec, .. } = &*gate.config;
        // Everybody shares the server, so it must see nobody's own files.
        let workspace =
            if agent.workspace_per_user { tool::prefix(&self.name) } else { DEFAULT_WORKSPACE.into() };
        let root = gate.host.with_files(&workspace, |files| Ok(files.root().to_owned())).await;
        let words = std::iter::once(program).chain(args).cloned().collect();
        let mut command = Command::program(words, &root.map_err(|failure| failure.message)?, &self.profile)
            .toolchains(&exec.toolchains)
            .allowed_paths(&exec.allowed_paths);
        if Path::new(program).is_absolute() && Path::new(program).is_file() {
            command = command.readable(Path::new(program));
        }
        let command = env.iter().fold(command, |command, (name, value)| command.env(name, value.expose()));
        let sandbox = gate.host.sandbox().await.map_err(|failure| failure.message)?;
        let (process, input, output) = sandbox.spawn(command).await.map_err(|error| error.to_string())?;
        Ok(Wire::Stdio(process, input, output))
    }
}

fn trouble(server: &str, why: &str) -> String {
    format!("the MCP server {server} {}", clip(&redact(why), MAX_ERROR_BYTES))
}
