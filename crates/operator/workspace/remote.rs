//! Running calls on a worker.
//!
//! A call is one POST that is never repeated. The worker sends white space while it works and then the outcome,
//! so silence means that something is wrong, and closing the connection ends the command.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::{Response, StatusCode, Url};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::id::WorkspaceId;
use super::outcome::{Failure, FailureKind, Outcome};
use super::settings::Delegation;
use super::transfer::{self, DELEGATED, FILE_START, IncomingFile, Request};
use super::undo::TurnStop;
use crate::client::Route;
use crate::config::{Config, Secret};
use crate::text::clip;

/// How often a worker shows that it is still working.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
const MAX_SILENCE: Duration = HEARTBEAT.saturating_mul(5);
/// Shorter than the worker's idle timeout, so that it never closes a connection that is about to be used.
const POOL_IDLE: Duration = Duration::from_secs(15);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 100_000;
/// What an answer may hold besides a file.
const MAX_ANSWER_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Worker {
    url: String,
    token: Option<Secret>,
    /// Where a file from the worker waits to be stored.
    state_dir: PathBuf,
    client: OnceLock<Result<reqwest::Client, String>>,
}

/// What an answer is expected to hold.
#[derive(Clone, Copy)]
enum Expected {
    Outcome,
    File { max_bytes: u64 },
}

/// One call's access to a workspace on a worker.
pub(super) struct RemoteWorkspace<'a> {
    pub(super) worker: &'a Worker,
    pub(super) id: &'a WorkspaceId,
    pub(super) delegation: Delegation,
    /// Whether a call that gets no answer may have changed something.
    pub(super) may_write: bool,
}

impl RemoteWorkspace<'_> {
    pub(super) async fn run(&self, tool: &str, arguments: &impl Serialize) -> Result<Outcome, Failure> {
        self.send(transfer::request(tool, arguments, &self.delegation), Expected::Outcome).await
    }

    pub(super) async fn open(&self, path: &str, max_bytes: u64) -> Result<Outcome, Failure> {
        let request =
            transfer::request("load", &json!({"path": path, "max_bytes": max_bytes}), &self.delegation);
        self.send(request, Expected::File { max_bytes }).await
    }

    pub(super) async fn receive(&self, name: &str, bytes: Arc<Vec<u8>>) -> Result<Outcome, Failure> {
        self.send(transfer::upload(name, bytes, &self.delegation), Expected::Outcome).await
    }

    async fn send(&self, request: Request, expected: Expected) -> Result<Outcome, Failure> {
        match Box::pin(self.worker.exchange(self.id, request, expected)).await {
            Ok(Outcome::Failed(failure)) => Err(failure),
            Ok(outcome) => Ok(outcome),
            Err(CallError::NotRun(why)) => Err(FailureKind::Unavailable.because(format!("the worker {why}"))),
            Err(CallError::Unanswered(why)) => {
                let why = format!("the worker did not answer ({why})");
                if self.may_write {
                    Ok(Outcome::Unknown { why })
                } else {
                    Err(FailureKind::Unavailable.because(why))
                }
            }
        }
    }
}

impl Worker {
    pub(super) fn new(config: &Config) -> Option<Self> {
        let (url, token) = (config.worker.url.clone()?, config.worker.token.clone());
        Some(Self { url, token, state_dir: config.gateway.state_dir.clone(), client: OnceLock::new() })
    }

    pub(super) async fn stop_turn(&self, id: &WorkspaceId, stop: &TurnStop) -> Result<Outcome, String> {
        let request = transfer::json_request("undo/stop", &json!(stop));
        let answer = Box::pin(self.exchange(id, request, Expected::Outcome)).await;
        answer.map_err(|(CallError::NotRun(why) | CallError::Unanswered(why))| why)
    }

    async fn exchange(
        &self,
        id: &WorkspaceId,
        request: Request,
        expected: Expected,
    ) -> Result<Outcome, CallError> {
        let file_bytes = match expected {
            Expected::Outcome => 0,
            Expected::File { max_bytes } => max_bytes,
        };
        let route = request.route;
        let response = self.post(id, request).await?;
        let status = response.status();
        let room = file_bytes.saturating_mul(2).saturating_add(MAX_ANSWER_BYTES);
        let mut answer = Answer { response, received: Vec::new(), room };
        match status {
            StatusCode::OK if matches!(expected, Expected::File { .. }) && answer.is_file().await? => {
                answer.into_file(self.state_dir.clone()).await
            }
            StatusCode::OK => serde_json::from_slice(&answer.into_bytes().await?).map_err(|_| {
                CallError::Unanswered("its reply is not that of a worker of this version".into())
            }),
            StatusCode::UNAUTHORIZED => Err(CallError::NotRun("does not accept worker.token (401)".into())),
            StatusCode::NOT_FOUND if route != DELEGATED => {
                Err(CallError::NotRun("runs an older release, which has no undo; upgrade it".into()))
            }
            _ if was_rejected(status) => {
                let body = answer.into_bytes().await.unwrap_or_default();
                let body: Value = serde_json::from_slice(&body).unwrap_or_default();
                let why = clip(body["error"].as_str().unwrap_or_default(), 300);
                Err(CallError::NotRun(format!("refused the call ({status}) {why}")))
            }
            _ => Err(CallError::Unanswered(format!("HTTP {status}"))),
        }
    }

    async fn post(
        &self,
        id: &WorkspaceId,
        Request { route, body, length }: Request,
    ) -> Result<Response, CallError> {
        let build =
            || Route::to_worker(&self.url).builder().pool_idle_timeout(POOL_IDLE).build().map_err(describe);
        let client = self.client.get_or_init(build).as_ref();
        let client = client.map_err(|why| CallError::NotRun(format!("cannot be reached: {why}")))?;
        let upload = Duration::from_secs(length as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let request = client
            .post(format!("{}/workspaces/{}/{route}", self.url, id.as_str()))
            .header("X-Internal-Token", self.token.as_ref().map_or("", Secret::expose))
            .header("Content-Type", "application/json")
            .header("Content-Length", length)
            .body(body);
        Ok(timeout(MAX_SILENCE + upload, request.send()).await??)
    }
}

/// Whether a status shows that a request was not carried out. A proxy's 5xx says nothing about that.
pub(crate) fn was_rejected(status: StatusCode) -> bool {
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
    async fn receive(&mut self) -> Result<bool, CallError> {
        let Some(chunk) = timeout(MAX_SILENCE, self.response.chunk()).await?? else { return Ok(false) };
        let room = self.room.checked_sub(chunk.len() as u64);
        self.room = room.ok_or_else(|| CallError::Unanswered("it sent too much".into()))?;
        self.received.extend_from_slice(if self.received.is_empty() {
            chunk.trim_ascii_start()
        } else {
            &chunk
        });
        Ok(true)
    }

    async fn is_file(&mut self) -> Result<bool, CallError> {
        while self.received.len() < FILE_START.len() && self.receive().await? {}
        Ok(self.received.starts_with(FILE_START))
    }

    async fn into_bytes(mut self) -> Result<Vec<u8>, CallError> {
        while self.receive().await? {}
        Ok(self.received)
    }

    async fn into_file(mut self, folder: PathBuf) -> Result<Outcome, CallError> {
        let unsaved = |error| CallError::NotRun(format!("sent a file that could not be saved: {error}"));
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

enum CallError {
    NotRun(String),
    /// The worker may have got the call.
    Unanswered(String),
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            return Self::NotRun(format!("cannot be reached: {}", describe(error)));
        }
        Self::Unanswered(describe(error))
    }
}

fn describe(error: reqwest::Error) -> String {
    Route::to_worker(error.url().map_or("", Url::as_str)).describe(error)
}

impl From<tokio::time::error::Elapsed> for CallError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unanswered(format!("silent for {} s", MAX_SILENCE.as_secs()))
    }
}
