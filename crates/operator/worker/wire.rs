//! Reading requests, and the one shape of an error.

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, RETRY_AFTER};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::text::clip;
use crate::tools::{Failure, FailureKind};

pub(super) const ID_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$";
const MEGABYTE: usize = 1 << 20;
/// The longest pause in a body.
const BODY_PAUSE: Duration = Duration::from_secs(30);

#[derive(Serialize, JsonSchema)]
pub(super) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    pub(super) error: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, error: impl AsRef<str>) -> Self {
        Self { status, error: clip(error.as_ref(), 2000).into_owned() }
    }

    pub(super) fn bad_request(error: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }

    pub(super) fn unexpected_outcome() -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "the outcome does not fit the request")
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        let status = match failure.kind {
            FailureKind::Forbidden => StatusCode::FORBIDDEN,
            FailureKind::NotFound => StatusCode::NOT_FOUND,
            FailureKind::TooLarge | FailureKind::OverQuota => StatusCode::PAYLOAD_TOO_LARGE,
            FailureKind::Invalid => StatusCode::BAD_REQUEST,
            FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, failure.message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry = (self.status == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
        (self.status, retry, Json(self)).into_response()
    }
}

pub(super) async fn no_route() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "there is no such route")
}

pub(super) async fn wrong_method() -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

pub(super) struct WorkspaceId(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for WorkspaceId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let is_valid = |id: &str| {
            id.len() <= 64
                && id.starts_with(|c: char| c.is_ascii_alphanumeric())
                && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        };
        match Path::<String>::from_request_parts(parts, state).await {
            Ok(Path(id)) if is_valid(&id) => Ok(Self(id)),
            _ => Err(ApiError::bad_request(format!("a workspace id must match {ID_PATTERN}"))),
        }
    }
}

pub(super) struct Parameters<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|error| ApiError::bad_request(error.body_text()))?;
        Ok(Self(query.0))
    }
}

/// A JSON object, whatever the content type says.
pub(super) struct Body<T, const MAX_MEGABYTES: usize = 10>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned, const MAX_MEGABYTES: usize> FromRequest<S>
    for Body<T, MAX_MEGABYTES>
{
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes = read_body(request, MAX_MEGABYTES).await?;
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(ApiError::bad_request("the body must be a JSON object"));
        }
        serde_json::from_slice(&bytes)
            .map(Self)
            .map_err(|error| ApiError::bad_request(format!("invalid body: {error}")))
    }
}

async fn read_body(request: Request, max_megabytes: usize) -> Result<Vec<u8>, ApiError> {
    let check = |length: usize| {
        let too_large =
            || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {max_megabytes} MB"));
        if length > max_megabytes * MEGABYTE { Err(too_large()) } else { Ok(()) }
    };
    let announced = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    check(announced.unwrap_or(0))?;
    let (mut chunks, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
    let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
    while let Some(chunk) = tokio::time::timeout(BODY_PAUSE, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(|_| ApiError::bad_request("the body is incomplete"))?;
        check(bytes.len() + chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
