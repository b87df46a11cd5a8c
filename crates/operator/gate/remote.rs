//! Carrying out plans on a remote worker.
//!
//! A plan is one POST that is never repeated. The worker sends white space while it works and then the outcome,
//! so silence means trouble, and closing the connection ends the command.

use std::sync::OnceLock;
use std::time::Duration;

use operator_guard::ReadGlobs;
use reqwest::{StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Credentials;
use super::host::Terms;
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
        terms
    }
}

impl Remote {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let (url, token) = (config.worker.url.clone()?, config.worker.token.clone());
        Some(Self { url, token, client: OnceLock::new() })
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
        };
        let file_bytes = if let Plan::Load { max_bytes, .. } = plan { *max_bytes } else { 0 };
        let body = json!({"plan": plan, "delegation": delegation}).to_string();
        let max_bytes = file_bytes.saturating_mul(2).saturating_add(MAX_ANSWER_BYTES);
        match self.post(workspace, body, max_bytes).await {
            Ok(Outcome::Failed(failure)) => Err(failure),
            Ok(outcome) => Ok(outcome),
            Err(Trouble::NotRun(why)) => Err(FailureKind::Unavailable.because(format!("the worker {why}"))),
            Err(Trouble::Lost(why)) => {
                let doubt =
                    if plan.has_effect() { "; the call may or may not have taken effect" } else { "" };
                Err(FailureKind::Unavailable.because(format!("the worker did not answer ({why}){doubt}")))
            }
        }
    }

    async fn post(&self, workspace: &str, body: String, max_bytes: u64) -> Result<Outcome, Trouble> {
        let build =
            || Route::to_worker(&self.url).builder().pool_idle_timeout(POOL_IDLE).build().map_err(describe);
        let client = self.client.get_or_init(build).as_ref();
        let client = client.map_err(|why| Trouble::NotRun(format!("cannot be reached: {why}")))?;
        let upload = Duration::from_secs(body.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let request = client
            .post(format!("{}/workspaces/{workspace}/delegated", self.url))
            .header("X-Internal-Token", self.token.as_ref().map_or("", Secret::expose))
            .header("Content-Type", "application/json")
            .body(body);
        let mut response = timeout(SILENCE + upload, request.send()).await??;
        let mut answer = Vec::new();
        while let Some(chunk) = timeout(SILENCE, response.chunk()).await?? {
            answer.extend_from_slice(&chunk);
            if answer.len() as u64 > max_bytes {
                return Err(Trouble::Lost("it sent too much".into()));
            }
        }
        match response.status() {
            StatusCode::OK => serde_json::from_slice(&answer)
                .map_err(|_| Trouble::Lost("its reply is not that of a worker of this version".into())),
            StatusCode::UNAUTHORIZED => Err(Trouble::NotRun("does not accept worker.token (401)".into())),
            status if status.is_server_error() => Err(Trouble::Lost(format!("HTTP {status}"))),
            status => {
                let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
                let why = clip(answer["error"].as_str().unwrap_or_default(), 300);
                Err(Trouble::NotRun(format!("refused the call ({status}) {why}")))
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
