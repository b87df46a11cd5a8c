//! The routes that run commands.

use std::io::{self, Read};

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::Api;
use super::error::ApiError;
use super::folders;
use super::request::Body;
use crate::gate::Caller;
use crate::gate::permit::Effect;
use crate::http::body;
use crate::tools::Plan;
use crate::tools::exec::Exec;
use crate::tools::git::{Git, GitOperation};
use crate::workspace::{
    Credentials, Delegation, ExecResult, FILE_END, FILE_START, FailureKind, HEARTBEAT, Login, MAX_TIMEOUT,
    Outcome, TurnStop, UndoOutcome, WorkspaceId,
};

/// Room for an attachment of 20 MB in base64.
const MAX_DELEGATED_MEGABYTES: usize = 32;

async fn run(api: &Api, caller: Caller<'_>, plan: Plan) -> Result<Json<ExecResult>, ApiError> {
    let _place = api.join_queue()?;
    match api.submit(caller, &plan).await? {
        Outcome::Exec(result) => Ok(Json(result)),
        _ => Err(ApiError::unexpected_outcome()),
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExecRequest {
    #[schemars(length(min = 1))]
    command: String,
    /// A folder in the workspace.
    cwd: Option<String>,
    /// In seconds. More than 300 counts as 300.
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
}

pub(super) async fn exec(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Body(ExecRequest { command, cwd, timeout }, reservation): Body<ExecRequest>,
) -> Result<Json<ExecResult>, ApiError> {
    if command.is_empty() {
        return Err(ApiError::bad_request("command is empty"));
    }
    if timeout.is_some_and(|seconds| seconds < 0.0) {
        return Err(ApiError::bad_request("timeout is negative"));
    }
    // The command may run for minutes, so keep the memory reserved only if the command itself is large.
    let is_large = command.len() + cwd.as_ref().map_or(0, String::len) > body::SMALL_BYTES;
    let _reservation = is_large.then_some(reservation);
    let timeout = timeout.map(|seconds| seconds.min(MAX_TIMEOUT.as_secs_f64()).ceil() as u64);
    let plan = Plan::Exec(Exec {
        command,
        working_dir: cwd.filter(|cwd| !cwd.is_empty()),
        timeout,
        background: None,
    });
    run(&api, Caller::Api { workspace: &workspace, credentials: None }, plan).await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct GitRequest {
    operation: GitOperation,
    /// Split into words by the shell's quoting rules, with nothing expanded.
    args: Option<String>,
    /// A folder in the workspace.
    cwd: Option<String>,
    /// The branch to clone, or to check out, fetch, pull or push where `args` names none.
    branch: Option<String>,
    credentials: Option<Login>,
}

pub(super) async fn git(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Body(GitRequest { operation, args, cwd, branch, credentials }, _reservation): Body<GitRequest>,
) -> Result<Json<ExecResult>, ApiError> {
    let plan = Plan::Git(Git { operation, args, working_dir: cwd.filter(|cwd| !cwd.is_empty()), branch });
    let credentials = credentials.map(Credentials::Request);
    run(&api, Caller::Api { workspace: &workspace, credentials: credentials.as_ref() }, plan).await
}

#[derive(Deserialize)]
pub(super) struct DelegatedRequest {
    plan: Plan,
    delegation: Delegation,
}

/// Carries out a gateway's plan.
pub(super) async fn delegated(
    State(api): State<Api>,
    workspace: WorkspaceId,
    headers: HeaderMap,
    Body(DelegatedRequest { plan, delegation }, reservation): Body<DelegatedRequest, MAX_DELEGATED_MEGABYTES>,
) -> Result<Response, ApiError> {
    if !plan.runs_on_worker() {
        return Err(ApiError::bad_request("a worker carries out only commands and file operations"));
    }
    folders::check_expected(&api, &workspace, &headers).await?;
    let place = (plan.effect() == Effect::RunsProgram).then(|| api.join_queue()).transpose()?;
    Ok(with_heartbeats(async move {
        let _held = (place, reservation);
        let gate = api.gate();
        let submitted =
            gate.submit_unattended(Caller::Gateway { workspace: &workspace, delegation: &delegation }, &plan);
        let unaudited = |error| {
            FailureKind::Unavailable.because(format!("the worker cannot keep its audit trail: {error}"))
        };
        submitted.await.unwrap_or_else(|error| Outcome::Failed(unaudited(error)))
    }))
}

/// Records the changes of a gateway's turn. It only reads the workspace, so there is nothing to judge.
pub(super) async fn stop_turn(
    State(api): State<Api>,
    workspace: WorkspaceId,
    headers: HeaderMap,
    Body(stop, _): Body<TurnStop>,
) -> Result<Response, ApiError> {
    folders::check_expected(&api, &workspace, &headers).await?;
    Ok(with_heartbeats(async move {
        Outcome::Undo(UndoOutcome::TurnStopped(api.gate().workspaces.stop_turn(&workspace, stop).await))
    }))
}

/// The work happens in the response's body, between heartbeats.
fn with_heartbeats(work: impl Future<Output = Outcome> + Send + 'static) -> Response {
    let body = stream::unfold(Some(Box::pin(work)), |work| async {
        let mut work = work?;
        Some(match tokio::time::timeout(HEARTBEAT, &mut work).await {
            Ok(outcome) => (encode(outcome), None),
            Err(_) => (constant(b"\n"), Some(work)),
        })
    });
    ([(CONTENT_TYPE, "application/json")], axum::body::Body::from_stream(body.flatten())).into_response()
}

type Chunks = BoxStream<'static, io::Result<Vec<u8>>>;

/// The outcome's JSON. An open file takes the form of `Outcome::Bytes`.
fn encode(outcome: Outcome) -> Chunks {
    let Outcome::File { file, size } = outcome else {
        return stream::iter([serde_json::to_vec(&outcome).map_err(io::Error::from)]).boxed();
    };
    let content = body::chunks(file.take(size)).map_ok(|chunk| BASE64_STANDARD.encode(chunk).into_bytes());
    constant(FILE_START).chain(content).chain(constant(FILE_END)).boxed()
}

fn constant(bytes: &[u8]) -> Chunks {
    stream::iter([Ok(bytes.to_vec())]).boxed()
}
