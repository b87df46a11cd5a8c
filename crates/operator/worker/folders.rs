//! The private routes by which a gateway finds and places workspaces.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};

use super::api::Api;
use super::error::ApiError;
use crate::workspace::{Folder, MUST_EXIST_HEADER, WorkspaceId};

pub(super) async fn list(State(api): State<Api>) -> Result<Json<Vec<String>>, ApiError> {
    Ok(Json(api.gate().workspaces.folders_with_files().await?))
}

pub(super) async fn show(State(api): State<Api>, id: WorkspaceId) -> Result<Json<Folder>, ApiError> {
    Ok(Json(api.gate().workspaces.folder(&id).await?))
}

pub(super) async fn make(State(api): State<Api>, id: WorkspaceId) -> Result<Json<Folder>, ApiError> {
    Ok(Json(api.gate().workspaces.make_folder(&id).await?))
}

/// Refuses a call that would make a new folder for a workspace that the gateway expects to be here.
pub(super) async fn check_expected(api: &Api, id: &WorkspaceId, headers: &HeaderMap) -> Result<(), ApiError> {
    if headers.contains_key(MUST_EXIST_HEADER)
        && matches!(api.gate().workspaces.folder(id).await, Ok(Folder::Missing))
    {
        return Err(ApiError::new(StatusCode::GONE, "the workspace is not on this worker"));
    }
    Ok(())
}
