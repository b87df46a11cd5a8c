//! The one shape of an error response.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::http::body::BodyError;
use crate::text::clip;
use crate::workspace::{Failure, FailureKind};

#[derive(Serialize, JsonSchema)]
pub(crate) struct ApiError {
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

impl From<BodyError> for ApiError {
    fn from(error: BodyError) -> Self {
        Self::new(error.status(), error.to_string())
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
