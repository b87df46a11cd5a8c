//! The routes that read and write files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::Api;
use super::error::ApiError;
use super::request::{Body, Parameters};
use crate::budget;
use crate::gate::Caller;
use crate::http::body;
use crate::tools::Plan;
use crate::tools::grep::Grep;
use crate::tools::list_dir::ListDir;
use crate::tools::load::Load;
use crate::tools::write_file::WriteFile;
use crate::workspace::{DirEntry, Match, Outcome, WorkspaceId};

const MAX_CONTENT_BYTES: u64 = 2 << 20;
const MAX_DOWNLOAD_BYTES: u64 = 100 << 20;
const DEFAULT_MATCHES: usize = 50;

async fn submit(api: &Api, workspace: WorkspaceId, plan: Plan) -> Result<Outcome, ApiError> {
    api.submit(Caller::Api { workspace: &workspace, credentials: None }, &plan).await
}

/// Returns the file and its size.
async fn open(
    api: &Api,
    workspace: WorkspaceId,
    path: &str,
    max_bytes: u64,
) -> Result<(File, u64), ApiError> {
    match submit(api, workspace, Plan::Load(Load { path: path.into(), max_bytes })).await? {
        Outcome::File { file, size } => Ok((file, size)),
        _ => Err(ApiError::unexpected_outcome()),
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct FolderQuery {
    /// The workspace itself by default.
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Listing {
    path: String,
    /// At most 500.
    entries: Vec<DirEntry>,
    truncated: bool,
}

pub(super) async fn list(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Parameters(FolderQuery { path }): Parameters<FolderQuery>,
) -> Result<Json<Listing>, ApiError> {
    let path = or_workspace(path);
    match submit(&api, workspace, Plan::ListDir(ListDir { path: path.clone() })).await? {
        Outcome::Listing { entries, truncated } => Ok(Json(Listing { path, entries, truncated })),
        _ => Err(ApiError::unexpected_outcome()),
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct FileQuery {
    #[schemars(length(min = 1))]
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Content {
    path: String,
    name: String,
    content: String,
    /// In bytes.
    size: usize,
}

pub(super) async fn content(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Parameters(FileQuery { path }): Parameters<FileQuery>,
) -> Result<Response, ApiError> {
    let (file, size) = open(&api, workspace, &path, MAX_CONTENT_BYTES).await?;
    let (reservation, mut content) =
        (budget::reserve(size as usize).await, String::with_capacity(size as usize));
    let answer = tokio::task::spawn_blocking(move || {
        let _reservation = reservation;
        let size = file.take(size).read_to_string(&mut content).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => ApiError::bad_request(format!(
                "{path} is binary, or text that is not UTF-8; use files/download"
            )),
            _ => unavailable(error),
        })?;
        let content = Content { name: file_name(&path).into(), size, path, content };
        if size <= body::SMALL_BYTES {
            return Ok(Json(content).into_response());
        }
        let (length, body) =
            body::json_from_disk(&content, &api.config().gateway.state_dir).map_err(unavailable)?;
        Ok(([(CONTENT_TYPE, "application/json".into()), (CONTENT_LENGTH, length.to_string())], body)
            .into_response())
    });
    answer.await.map_err(|error| unavailable(error.into()))?
}

fn unavailable(error: io::Error) -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("the file cannot be sent: {error}"))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteRequest {
    #[schemars(length(min = 1))]
    path: String,
    content: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Written {
    written: bool,
    path: String,
    size_bytes: usize,
}

pub(super) async fn write(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Body(WriteRequest { path, content }, _reservation): Body<WriteRequest>,
) -> Result<Json<Written>, ApiError> {
    let written = Written { written: true, path: path.clone(), size_bytes: content.len() };
    submit(&api, workspace, Plan::WriteFile(WriteFile { path, content })).await?;
    Ok(Json(written))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepQuery {
    /// A regular expression.
    pattern: String,
    /// A file or folder; the workspace itself by default.
    path: Option<String>,
    /// A glob for file names.
    include: Option<String>,
    /// 50 by default. More than 200 counts as 200.
    max_results: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Matches {
    matches: Vec<Match>,
    /// How many are in `matches`.
    total: usize,
    truncated: bool,
}

pub(super) async fn grep(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Parameters(GrepQuery { pattern, path, include, max_results }): Parameters<GrepQuery>,
) -> Result<Json<Matches>, ApiError> {
    let max_results = max_results.filter(|&most| most > 0).or(Some(DEFAULT_MATCHES));
    let include = include.filter(|glob| !glob.is_empty());
    match submit(
        &api,
        workspace,
        Plan::Grep(Grep { pattern, path: or_workspace(path), include, max_results }),
    )
    .await?
    {
        Outcome::Matches { matches, truncated, .. } => {
            Ok(Json(Matches { total: matches.len(), matches, truncated }))
        }
        _ => Err(ApiError::unexpected_outcome()),
    }
}

pub(super) async fn download(
    State(api): State<Api>,
    workspace: WorkspaceId,
    Parameters(FileQuery { path }): Parameters<FileQuery>,
) -> Result<Response, ApiError> {
    let (file, size) = open(&api, workspace, &path, MAX_DOWNLOAD_BYTES).await?;
    let name = utf8_percent_encode(file_name(&path), NON_ALPHANUMERIC).to_string().replace("%2E", ".");
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, size.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
    ];
    Ok((headers, axum::body::Body::from_stream(body::chunks(file.take(size)))).into_response())
}

fn or_workspace(path: Option<String>) -> String {
    path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}
