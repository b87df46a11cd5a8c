//! Carrying out plans on a remote worker.
//!
//! A plan is one POST that is never repeated. The worker sends white space while it works and then the outcome,
//! so silence means trouble, and closing the connection ends the command.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use operator_guard::ReadGlobs;
use reqwest::{Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::Credentials;
use super::host::Terms;
use super::transfer::{self, FILE_START, IncomingFile};
use crate::client::Route;
use crate::config::{Config, Secret};
use crate::text::clip;
use crate::tools::{Failure, FailureKind, Outcome, Plan};

const SILENCE: Duration = Delegation::HEARTBEAT.saturating_mul(5);
/// Shorter than the worker's patience with an idle connection, so that none is closed under a request.
const POOL_IDLE: Duration = Duration::from_secs(15);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 100_000;
/// What an answer may hold besides a file.
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub(super) struct Remote {
    url: String,
    token: Option<Secret>,
    /// Where a file from the worker waits to be stored.
    state_dir: PathBuf,
    client: OnceLock<Result<reqwest::Client, String>>,
}

/// The gateway's terms, which cross with a plan. They can only tighten what the worker lets it reach.
#[derive(Serialize, Deserialize)]
pub(crate) struct Delegation {
    writes: bool,
    network: bool,
    #[serde(with = "glob_sources")]
    read_globs: Vec<ReadGlobs>,
    credentials: Option<Credentials>,
    default_timeout: Duration,
    /// A gateway of the first release sends none.
    timezone: Option<String>,
}

impl Delegation {
    /// How often a worker shows that it is still at work.
    pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);

    pub(super) fn tighten(&self, mut terms: Terms) -> Terms {
        if !self.writes {
            terms.profile = terms.profile.without_writes();
        }
        if !self.network {
            terms.profile = terms.profile.without_network();
        }
        terms.read_globs.extend(self.read_globs.iter().cloned());
        terms.credentials = self.credentials.clone();
        terms.default_timeout = self.default_timeout;
        terms.timezone = self.timezone.clone().unwrap_or(terms.timezone);
        terms
    }
}

impl Remote {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let (url, token) = (config.worker.url.clone()?, config.worker.token.clone());
        Some(Self { url, token, state_dir: config.gateway.state_dir.clone(), client: OnceLock::new() })
    }

    pub(super) async fn carry_out(
        &self,
        workspace: &str,
        plan: &Plan,
        terms: &Terms,
    ) -> Result<Outcome, Failure> {
        let delegation = Delegation {
            writes: terms.profile.writes_workspace(),
            network: terms.profile.network(),
            read_globs: terms.read_globs.clone(),
            credentials: terms.credentials.clone(),
            default_timeout: terms.default_timeout,
            timezone: Some(terms.timezone.clone()),
        };
        match self.exchange(workspace, plan, &delegation).await {
            Ok(Outcome::Failed(failure)) => Err(failure),
            Ok(outcome) => Ok(outcome),
            Err(Trouble::NotRun(why)) => Err(FailureKind::Unavailable.because(format!("the worker {why}"))),
            Err(Trouble::Lost(why)) => {
                let why = format!("the worker did not answer ({why})");
                if plan.has_effect() {
                    Ok(Outcome::Unknown { why })
                } else {
                    Err(FailureKind::Unavailable.because(why))
                }
            }
        }
    }

    async fn exchange(
        &self,
        workspace: &str,
        plan: &Plan,
        delegation: &Delegation,
    ) -> Result<Outcome, Trouble> {
        // `Load` is the one way to ask for a file that workers of every release understand.
        let (load, file_bytes) = match plan {
            Plan::Open { path, max_bytes } | Plan::Load { path, max_bytes } => {
                (Some(Plan::Load { path: path.clone(), max_bytes: *max_bytes }), *max_bytes)
            }
            _ => (None, 0),
        };
        let response = self.post(workspace, load.as_ref().unwrap_or(plan), delegation).await?;
        let status = response.status();
        let room = file_bytes.saturating_mul(2).saturating_add(MAX_ANSWER_BYTES);
        let mut answer = Answer { response, received: Vec::new(), room };
        match status {
            StatusCode::OK if matches!(plan, Plan::Open { .. }) && answer.is_file().await? => {
                answer.into_file(self.state_dir.clone()).await
            }
            StatusCode::OK => serde_json::from_slice(&answer.into_bytes().await?)
                .map_err(|_| Trouble::Lost("its reply is not that of a worker of this version".into())),
            StatusCode::UNAUTHORIZED => Err(Trouble::NotRun("does not accept worker.token (401)".into())),
            _ if was_turned_away(status) => {
                let body = answer.into_bytes().await.unwrap_or_default();
                let body: Value = serde_json::from_slice(&body).unwrap_or_default();
                let why = clip(body["error"].as_str().unwrap_or_default(), 300);
                Err(Trouble::NotRun(format!("refused the call ({status}) {why}")))
            }
            _ => Err(Trouble::Lost(format!("HTTP {status}"))),
        }
    }

    async fn post(&self, workspace: &str, plan: &Plan, delegation: &Delegation) -> Result<Response, Trouble> {
        let build =
            || Route::to_worker(&self.url).builder().pool_idle_timeout(POOL_IDLE).build().map_err(describe);
        let client = self.client.get_or_init(build).as_ref();
        let client = client.map_err(|why| Trouble::NotRun(format!("cannot be reached: {why}")))?;
        let (body, length) = transfer::encode_request(plan, delegation);
        let upload = Duration::from_secs(length as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let request = client
            .post(format!("{}/workspaces/{workspace}/delegated", self.url))
            .header("X-Internal-Token", self.token.as_ref().map_or("", Secret::expose))
            .header("Content-Type", "application/json")
            .header("Content-Length", length)
            .body(body);
        Ok(timeout(SILENCE + upload, request.send()).await??)
    }
}

/// Whether a status shows that a request was not carried out. A proxy's 5xx says nothing about that.
pub(super) fn was_turned_away(status: StatusCode) -> bool {
    status.is_client_error() || status.is_redirection()
}

/// The body of a worker's response, without the heartbeats before it.
struct Answer {
    response: Response,
    received: Vec<u8>,
    /// How many more bytes the worker may send.
    room: u64,
}

impl Answer {
    /// Returns whether there was more to receive.
    async fn receive(&mut self) -> Result<bool, Trouble> {
        let Some(chunk) = timeout(SILENCE, self.response.chunk()).await?? else { return Ok(false) };
        let room = self.room.checked_sub(chunk.len() as u64);
        self.room = room.ok_or_else(|| Trouble::Lost("it sent too much".into()))?;
        self.received.extend_from_slice(if self.received.is_empty() {
            chunk.trim_ascii_start()
        } else {
            &chunk
        });
        Ok(true)
    }

    async fn is_file(&mut self) -> Result<bool, Trouble> {
        while self.received.len() < FILE_START.len() && self.receive().await? {}
        Ok(self.received.starts_with(FILE_START))
    }

    async fn into_bytes(mut self) -> Result<Vec<u8>, Trouble> {
        while self.receive().await? {}
        Ok(self.received)
    }

    async fn into_file(mut self, folder: PathBuf) -> Result<Outcome, Trouble> {
        let unsaved = |error| Trouble::NotRun(format!("sent a file that could not be saved: {error}"));
        let mut file = IncomingFile::create(folder).await.map_err(unsaved)?;
        self.received.drain(..FILE_START.len());
        loop {
            file.write(&self.received).await.map_err(unsaved)?;
            self.received.clear();
            if !self.receive().await? {
                return file.finish().await.map_err(unsaved);
            }
        }
    }
}

enum Trouble {
    NotRun(String),
    /// The plan may have arrived.
    Lost(String),
}

impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            return Self::NotRun(format!("cannot be reached: {}", describe(error)));
        }
        Self::Lost(describe(error))
    }
}

fn describe(error: reqwest::Error) -> String {
    Route::to_worker(error.url().map_or("", Url::as_str)).describe(error)
}

impl From<tokio::time::error::Elapsed> for Trouble {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Lost(format!("silent for {} s", SILENCE.as_secs()))
    }
}

mod glob_sources {
    use operator_guard::ReadGlobs;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(globs: &[ReadGlobs], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(globs.iter().map(ReadGlobs::sources))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<ReadGlobs>, D::Error> {
        let sources = Vec::<(Vec<String>, Vec<String>)>::deserialize(deserializer)?;
        sources.iter().map(|(deny, allow)| ReadGlobs::new(deny, allow).map_err(D::Error::custom)).collect()
    }
}
