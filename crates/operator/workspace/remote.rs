//! Running calls on a worker.
//!
//! A call is one POST that is never repeated. The worker sends white space while it works and then the outcome,
//! so silence means that something is wrong, and closing the connection ends the command.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use super::folders::Folder;
use super::id::WorkspaceId;
use super::outcome::Outcome;
use super::transfer::{DELEGATED, FILE_START, IncomingFile, Request};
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
/// Placing a workspace waits this long for a worker that is frozen.
const TIME_TO_FIND_FOLDER: Duration = Duration::from_secs(3);
/// With this header a worker answers 410 if it lacks the workspace, instead of making it.
pub(crate) const MUST_EXIST_HEADER: &str = "X-Workspace-Must-Exist";

pub(super) struct Worker {
    /// The URL without a user name or password, for the store and for messages.
    pub(super) name: String,
    url: String,
    token: Option<Secret>,
    /// Where a file from the worker waits to be stored.
    state_dir: PathBuf,
    client: OnceLock<Result<reqwest::Client, String>>,
}

/// What an answer is expected to hold.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    Outcome,
    File { max_bytes: u64 },
}

impl Worker {
    pub(super) fn new(config: &Config, url: &str) -> Self {
        let name = Url::parse(url)
            .map(|url| url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
            .unwrap_or_default();
        let (token, state_dir) = (config.worker.token.clone(), config.gateway.state_dir.clone());
        Self { name, url: url.into(), token, state_dir, client: OnceLock::new() }
    }

    pub(super) async fn folder(&self, id: &WorkspaceId) -> Result<Folder, String> {
        self.ask(Method::GET, &format!("folders/{}", id.as_str()), TIME_TO_FIND_FOLDER).await
    }

    pub(super) async fn make_folder(&self, id: &WorkspaceId) -> Result<Folder, String> {
        self.ask(Method::PUT, &format!("folders/{}", id.as_str()), MAX_SILENCE).await
    }

    pub(super) async fn folders_with_files(&self) -> Result<Vec<String>, String> {
        self.ask(Method::GET, "folders", MAX_SILENCE).await
    }

    /// A request that is safe to repeat. An error holds the words that follow "the worker".
    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        limit: Duration,
    ) -> Result<T, String> {
        let exchange = async {
            let response = self.request(method, path)?.send().await?;
            let status = response.status();
            let answer = Answer { response, received: Vec::new(), room: MAX_ANSWER_BYTES };
            match status {
                StatusCode::OK => answer.into_json().await,
                StatusCode::NOT_FOUND => {
                    Err(CallError::NotRun("runs an older release, which worker.urls cannot use".into()))
                }
                _ => Err(answer.into_refusal().await),
            }
        };
        match timeout(limit, exchange).await {
            Ok(Err(CallError::Unanswered(why))) => Err(format!("did not answer ({why})")),
            Ok(answer) => answer.map_err(CallError::into_reason),
            Err(_) => Err(format!("did not answer within {} s", limit.as_secs())),
        }
    }

    pub(super) async fn exchange(
        &self,
        id: &WorkspaceId,
        request: Request,
        expected: Expected,
        must_exist: bool,
    ) -> Result<Outcome, CallError> {
        let file_bytes = match expected {
            Expected::Outcome => 0,
            Expected::File { max_bytes } => max_bytes,
        };
        let route = request.route;
        let response = self.post(id, request, must_exist).await?;
        let status = response.status();
        let room = file_bytes.saturating_mul(2).saturating_add(MAX_ANSWER_BYTES);
        let mut answer = Answer { response, received: Vec::new(), room };
        match status {
            StatusCode::OK if matches!(expected, Expected::File { .. }) && answer.is_file().await? => {
                answer.into_file(self.state_dir.clone()).await
            }
            StatusCode::OK => answer.into_json().await,
            StatusCode::GONE if must_exist => Err(CallError::LacksWorkspace),
            StatusCode::NOT_FOUND if route != DELEGATED => {
                Err(CallError::NotRun("runs an older release, which has no undo; upgrade it".into()))
            }
            _ if was_rejected(status) => Err(answer.into_refusal().await),
            _ => Err(CallError::Unanswered(format!("HTTP {status}"))),
        }
    }

    async fn post(
        &self,
        id: &WorkspaceId,
        Request { route, body, length }: Request,
        must_exist: bool,
    ) -> Result<Response, CallError> {
        let upload = Duration::from_secs(length as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let mut request = self
            .request(Method::POST, &format!("workspaces/{}/{route}", id.as_str()))?
            .header("Content-Type", "application/json")
            .header("Content-Length", length)
            .body(body);
        if must_exist {
            request = request.header(MUST_EXIST_HEADER, "true");
        }
        Ok(timeout(MAX_SILENCE + upload, request.send()).await??)
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, CallError> {
        let build =
            || Route::to_worker(&self.url).builder().pool_idle_timeout(POOL_IDLE).build().map_err(describe);
        let client = self.client.get_or_init(build).as_ref();
        let client = client.map_err(|why| CallError::NotRun(format!("cannot be reached: {why}")))?;
        let request = client.request(method, format!("{}/{path}", self.url));
        Ok(request.header("X-Internal-Token", self.token.as_ref().map_or("", Secret::expose)))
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

    async fn into_json<T: DeserializeOwned>(self) -> Result<T, CallError> {
        serde_json::from_slice(&self.into_bytes().await?)
            .map_err(|_| CallError::Unanswered("its reply is not that of a worker of this version".into()))
    }

    async fn into_refusal(self) -> CallError {
        let status = self.response.status();
        if status == StatusCode::UNAUTHORIZED {
            return CallError::NotRun("does not accept worker.token (401)".into());
        }
        let body = self.into_bytes().await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let why = clip(body["error"].as_str().unwrap_or_default(), 300);
        CallError::NotRun(format!("refused the call ({status}) {why}"))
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

pub(super) enum CallError {
    StoreFailed(String),
    /// It is not known which worker to call.
    Unplaced(String),
    Unreachable(String),
    LacksWorkspace,
    NotRun(String),
    /// The worker may have got the call. With every other error it did not run it.
    Unanswered(String),
}

impl CallError {
    pub(super) fn into_reason(self) -> String {
        match self {
            Self::StoreFailed(why)
            | Self::Unplaced(why)
            | Self::Unreachable(why)
            | Self::NotRun(why)
            | Self::Unanswered(why) => why,
            Self::LacksWorkspace => "no longer has the workspace".into(),
        }
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            return Self::Unreachable(format!("cannot be reached: {}", describe(error)));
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
