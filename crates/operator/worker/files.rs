//! The routes that read and write files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use axum::Json;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Api;
use super::wire::{ApiError, Body, Parameters, WorkspaceId};
use crate::gate::Caller;
use crate::tools::{DirEntry, Match, Outcome, Plan};

const MAX_CONTENT_BYTES: u64 = 2 << 20;
const MAX_DOWNLOAD_BYTES: u64 = 100 << 20;
const DEFAULT_MATCHES: usize = 50;
const CHUNK_BYTES: u64 = 256 << 10;

impl Api {
    async fn file_work(&self, WorkspaceId(workspace): WorkspaceId, plan: Plan) -> Result<Outcome, ApiError> {
        self.pass(Caller::Api { workspace: &workspace, credentials: None }, &plan).await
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
    match api.file_work(workspace, Plan::ListDir { path: path.clone() }).await? {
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
) -> Result<Json<Content>, ApiError> {
    let plan = Plan::Load { path: path.clone(), max_bytes: MAX_CONTENT_BYTES };
    let Outcome::Bytes(bytes) = api.file_work(workspace, plan).await? else {
        return Err(ApiError::unexpected_outcome());
    };
    let content = String::from_utf8(bytes).map_err(|_| {
        ApiError::bad_request(format!("{path} is binary, or text that is not UTF-8; use files/download"))
    })?;
    Ok(Json(Content { name: file_name(&path).into(), size: content.len(), path, content }))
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
    Body(WriteRequest { path, content }): Body<WriteRequest>,
) -> Result<Json<Written>, ApiError> {
    let written = Written { written: true, path: path.clone(), size_bytes: content.len() };
    api.file_work(workspace, Plan::WriteFile { path, content }).await?;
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
    match api
        .file_work(workspace, Plan::Grep { pattern, path: or_workspace(path), include, max_results })
        .await?
    {
        Outcome::Matches { matches, truncated } => {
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
    let plan = Plan::Open { path: path.clone(), max_bytes: MAX_DOWNLOAD_BYTES };
    let Outcome::File { file, size } = api.file_work(workspace, plan).await? else {
        return Err(ApiError::unexpected_outcome());
    };
    let name = utf8_percent_encode(file_name(&path), NON_ALPHANUMERIC).to_string().replace("%2E", ".");
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, size.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
    ];
    Ok((headers, axum::body::Body::from_stream(chunks(file.take(size)))).into_response())
}

fn chunks(file: io::Take<File>) -> impl Stream<Item = io::Result<Vec<u8>>> {
    stream::try_unfold(file, |mut file| async {
        tokio::task::spawn_blocking(move || {
            let mut chunk = Vec::with_capacity(file.limit().min(CHUNK_BYTES) as usize);
            let length = file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            Ok((length > 0).then_some((chunk, file)))
        })
        .await?
    })
}

fn or_workspace(path: Option<String>) -> String {
    path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}
