//! One configured server: starting it, and starting it again.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use operator_sandbox::Profile;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout_at};

use super::listed::{self, ListedTool};
use super::session::{CallError, Connection, Protocol, Session};
use super::status::ServerStatus;
use crate::backoff::Backoff;
use crate::config::{Config, McpServer, redact};
use crate::text::clip;
use crate::workspace::{Failure, FailureKind, Outcome, ServerLauncher, profile_of, refusal, tz_variable};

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
    /// The tools that it last listed. They outlive a session, so that the prompt stays the same.
    tools: watch::Sender<Vec<ListedTool>>,
    /// Locked for as long as a start takes.
    state: Arc<Mutex<State>>,
    first_start: OnceLock<Instant>,
}

struct State {
    /// The session, or why there is none.
    session: Result<Arc<Session>, String>,
    backoff: Backoff,
    retry_at: Instant,
}

impl Server {
    pub(super) fn new(name: &str, settings: &McpServer, config: &Config) -> Self {
        let Config { sandbox, agent, exec, .. } = config;
        // The profile is needed before the tools are known, so it is that of a rule for all of them.
        let any_tool = listed::prefix(name) + "_";
        let profile = profile_of(config, &any_tool).clone();
        let folders = (&agent.workspace, agent.workspace_per_user, &exec.toolchains, &exec.allowed_paths);
        let state = State {
            session: Err("is not running".into()),
            backoff: Backoff::between(MIN_BACKOFF, MAX_BACKOFF),
            retry_at: Instant::now(),
        };
        Self {
            name: name.into(),
            settings: settings.clone(),
            confinement: format!("{:?}", (sandbox.backend, &profile, folders, tz_variable(&agent.timezone))),
            profile,
            tools: watch::Sender::default(),
            state: Arc::new(Mutex::new(state)),
            first_start: OnceLock::new(),
        }
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        (&self.name, &self.settings, &self.confinement) == (&other.name, &other.settings, &other.confinement)
    }

    /// Also starts the server if it is down and due.
    pub(super) async fn tools(self: &Arc<Self>, launcher: &ServerLauncher) -> Vec<ListedTool> {
        self.start_if_due(launcher);
        let deadline = *self.first_start.get_or_init(Instant::now) + FIRST_WAIT;
        if self.tools.borrow().is_empty() && Instant::now() < deadline {
            let _ = timeout_at(deadline, self.state.lock()).await;
        }
        self.tools.borrow().clone()
    }

    pub(super) fn status(&self) -> ServerStatus {
        let (state, error) = match self.state.try_lock().map(|state| state.session.clone()) {
            Err(_) => ("starting", None),
            Ok(Ok(session)) if session.is_open() => ("running", None),
            Ok(Ok(_)) => ("down", Some("has stopped".into())),
            Ok(Err(why)) => ("down", Some(shortened(&why))),
        };
        ServerStatus { name: self.name.clone(), state: state.into(), tools: self.tools.borrow().len(), error }
    }

    /// Starts it, counts its tools and stops it again.
    pub(super) async fn try_once(&self, launcher: &ServerLauncher) -> Result<usize, String> {
        let _session = self.connect(launcher).await.map_err(|why| shortened(&why))?;
        Ok(self.tools.borrow().len())
    }

    /// A server's tools share one process, so a tool whose own profile forbids what the server can do is refused.
    pub(super) fn check_profile(&self, tool: &str, profile: &Profile) -> Result<(), Failure> {
        let remote = matches!(self.settings, McpServer::Http { .. });
        let lacking = if !profile.network() && (remote || self.profile.network()) {
            "has no network"
        } else if !remote
            && self.profile.network()
            && profile.allowed_hosts().is_some_and(|hosts| Some(hosts) != self.profile.allowed_hosts())
        {
            "has another list of hosts than the server"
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
        let failure = |why: &str| FailureKind::Unavailable.because(error_message(&self.name, why));
        let state = tokio::time::timeout(limit, self.state.lock()).await;
        let session =
            state.map_err(|_| failure("is still starting"))?.session.clone().map_err(|why| failure(&why))?;
        let (why, may_have_run) = match tokio::time::timeout(limit, session.call(tool, arguments)).await {
            Ok(Ok(result)) => return with_refusals(listed::outcome(result), &session),
            Ok(Err(CallError::Answered(why))) => return with_refusals(Err(failure(&why)), &session),
            Ok(Err(CallError::NotDelivered(why))) => (format!("did not take the call: {why}"), false),
            Ok(Err(CallError::Unanswered(why))) => (format!("failed: {why}"), true),
            Err(_) => (format!("timed out after {} s", limit.as_secs()), true),
        };
        tracing::warn!("{}", error_message(&self.name, &why));
        // Other calls under way keep the old session until they end.
        if let Ok(mut state) = self.state.try_lock()
            && state.session.as_ref().is_ok_and(|current| Arc::ptr_eq(current, &session))
        {
            state.session = Err(why.clone());
        }
        if may_have_run {
            Ok(Outcome::Unknown { why: error_message(&self.name, &why) })
        } else {
            Err(failure(&why))
        }
    }

    fn start_if_due(self: &Arc<Self>, launcher: &ServerLauncher) {
        let Ok(mut state) = Arc::clone(&self.state).try_lock_owned() else { return };
        if state.session.as_ref().is_ok_and(|session| session.is_open()) || Instant::now() < state.retry_at {
            return;
        }
        let last_failure = std::mem::replace(&mut state.session, Err("has stopped".into())).err();
        let (server, launcher) = (Arc::clone(self), launcher.clone());
        // A task of its own, so that no turn has to wait for it and no stopped turn ends it.
        tokio::spawn(async move {
            let session = server.connect(&launcher).await;
            state.session = session.map(Arc::new).map_err(|why| format!("could not start: {why}"));
            if let Err(why) = &state.session {
                // Each message tries again, and the log need not repeat itself.
                if last_failure.as_ref() != Some(why) {
                    tracing::warn!("{}", error_message(&server.name, why));
                }
                state.retry_at = Instant::now() + state.backoff.next();
            } else {
                state.backoff.reset();
            }
        });
    }

    /// Tries `initialize` first, because many older servers never answer a request that they do not know.
    async fn connect(&self, launcher: &ServerLauncher) -> Result<Session, String> {
        let protocols: &[_] = match self.settings {
            McpServer::Http { .. } => &[Protocol::Initialize, Protocol::Discover, Protocol::Sse],
            McpServer::Stdio { .. } => &[Protocol::Initialize, Protocol::Discover],
        };
        let mut reasons = Vec::new();
        for &protocol in protocols {
            let error = match Session::open(
                self.connection(launcher).await?,
                protocol,
                &self.name,
                self.tools.clone(),
            )
            .await
            {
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

    async fn connection(&self, launcher: &ServerLauncher) -> Result<Connection, String> {
        let (program, args, env) = match &self.settings {
            McpServer::Http { url, headers } => {
                return Ok(Connection::Http(super::http::client(headers)?, url.clone()));
            }
            McpServer::Stdio { command, args, env } => (command, args, env),
        };
        let words = std::iter::once(program).chain(args).cloned().collect();
        let mut command = launcher.command(&listed::prefix(&self.name), words, &self.profile).await?;
        if Path::new(program).is_absolute() && Path::new(program).is_file() {
            command = command.readable(Path::new(program));
        }
        let command = env.iter().fold(command, |command, (name, value)| command.env(name, value.expose()));
        let (process, input, output) = launcher.spawn(command).await?;
        Ok(Connection::Stdio(process, input, output))
    }
}

/// The refusal comes first, since a long result is cut at its end.
fn with_refusals(result: Result<String, Failure>, session: &Session) -> Result<Outcome, Failure> {
    let hosts = session.take_refused_hosts();
    let note = if hosts.is_empty() { String::new() } else { format!("[{}]\n", refusal(&hosts)) };
    match result {
        Ok(text) => Ok(Outcome::text_with_refusals(note + &text, hosts)),
        Err(failure) => Err(failure.kind.because(note + &failure.message)),
    }
}

fn error_message(server: &str, why: &str) -> String {
    format!("the MCP server {server} {}", shortened(why))
}

fn shortened(why: &str) -> String {
    clip(&redact(why), MAX_ERROR_BYTES).into_owned()
}
