//! One configured server: starting it, and starting it again.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use operator_sandbox::{Command, Profile};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

use super::session::{CallError, Protocol, Session, Wire};
use super::tool::{self, Tool};
use crate::config::{Config, McpServer, redact};
use crate::gate::DEFAULT_WORKSPACE;
use crate::gate::commands::tz_variable;
use crate::gate::host::Host;
use crate::text::clip;
use crate::tools::{Failure, FailureKind, Outcome};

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
            confinement: format!("{:?}", (sandbox.backend, &profile, folders, tz_variable(&agent.timezone))),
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
    pub(super) async fn tools(self: &Arc<Self>, host: &Host) -> Vec<Tool> {
        self.revive(host);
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
    ) -> Result<Outcome, Failure> {
        let failure = |why: &str| FailureKind::Unavailable.because(trouble(&self.name, why));
        let link = tokio::time::timeout(limit, self.link.lock()).await;
        let session =
            link.map_err(|_| failure("is still starting"))?.session.clone().map_err(|why| failure(&why))?;
        let (why, may_have_run) = match tokio::time::timeout(limit, session.call(tool, arguments)).await {
            Ok(Ok(result)) => return tool::outcome(result).map(Outcome::Text),
            Ok(Err(CallError::Answered(why))) => return Err(failure(&why)),
            Ok(Err(CallError::NotDelivered(why))) => (format!("did not take the call: {why}"), false),
            Ok(Err(CallError::Unanswered(why))) => (format!("failed: {why}"), true),
            Err(_) => (format!("timed out after {} s", limit.as_secs()), true),
        };
        tracing::warn!("{}", trouble(&self.name, &why));
        // Other calls under way keep the old session until they end.
        if let Ok(mut link) = self.link.try_lock()
            && link.session.as_ref().is_ok_and(|current| Arc::ptr_eq(current, &session))
        {
            link.session = Err(why.clone());
        }
        if may_have_run {
            Ok(Outcome::Unknown { why: trouble(&self.name, &why) })
        } else {
            Err(failure(&why))
        }
    }

    fn revive(self: &Arc<Self>, host: &Host) {
        let Ok(mut link) = Arc::clone(&self.link).try_lock_owned() else { return };
        if link.session.as_ref().is_ok_and(|session| session.is_open()) || Instant::now() < link.retry_at {
            return;
        }
        link.session = Err("has stopped".into());
        let (server, host) = (Arc::clone(self), host.clone());
        // A task of its own, so that no turn has to wait for it and no stopped turn ends it.
        tokio::spawn(async move {
            let session = server.connect(&host).await;
            link.session = session.map(Arc::new).map_err(|why| format!("could not start: {why}"));
            if let Err(why) = &link.session {
                tracing::warn!("{}", trouble(&server.name, why));
                link.retry_at = Instant::now() + link.backoff;
                link.backoff = MAX_BACKOFF.min(link.backoff * 2);
            } else {
                link.backoff = MIN_BACKOFF;
            }
        });
    }

    /// Tries `initialize` first, because many older servers never answer a request that they do not know.
    async fn connect(&self, host: &Host) -> Result<Session, String> {
        let protocols: &[_] = match self.settings {
            McpServer::Http { .. } => &[Protocol::Initialize, Protocol::Discover, Protocol::Sse],
            McpServer::Stdio { .. } => &[Protocol::Initialize, Protocol::Discover],
        };
        let mut reasons = Vec::new();
        for &protocol in protocols {
            let error =
                match Session::open(self.wire(host).await?, protocol, &self.name, self.tools.clone()).await {
                    Ok(session) => return Ok(session),
                    Err(error) => error,
                };
            reasons.push(error.why);
            if !error.try_another {
                break;
            }
        }
        reasons.dedup();
        Err(reasons.join("; with another protocol revision: "))
    }

    async fn wire(&self, host: &Host) -> Result<Wire, String> {
        let (program, args, env) = match &self.settings {
            McpServer::Http { url, headers } => {
                return Ok(Wire::Http(super::http::client(headers)?, url.clone()));
            }
            McpServer::Stdio { command, args, env } => (command, args, env),
        };
        let Config { agent, exec, .. } = &*host.config;
        // Everybody shares the server, so it must see nobody's own files.
        let workspace =
            if agent.workspace_per_user { tool::prefix(&self.name) } else { DEFAULT_WORKSPACE.into() };
        let root = host.with_files(&workspace, |files| Ok(files.root().to_owned())).await;
        let words = std::iter::once(program).chain(args).cloned().collect();
        let mut command = Command::program(words, &root.map_err(|failure| failure.message)?, &self.profile)
            .toolchains(&exec.toolchains)
            .allowed_paths(&exec.allowed_paths)
            .env("TZ", tz_variable(&agent.timezone));
        if Path::new(program).is_absolute() && Path::new(program).is_file() {
            command = command.readable(Path::new(program));
        }
        let command = env.iter().fold(command, |command, (name, value)| command.env(name, value.expose()));
        let sandbox = host.sandbox().await.map_err(|failure| failure.message)?;
        let (process, input, output) = sandbox.spawn(command).await.map_err(|error| error.to_string())?;
        Ok(Wire::Stdio(process, input, output))
    }
}

fn trouble(server: &str, why: &str) -> String {
    format!("the MCP server {server} {}", clip(&redact(why), MAX_ERROR_BYTES))
}
