//! Reading requests, and the one shape of an error.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Api;
use crate::budget::Reservation;
use crate::http::body::{self, BodyError};
use crate::text::clip;
use crate::tools::{Failure, FailureKind};

pub(super) const ID_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$";
const MEGABYTE: usize = 1 << 20;
/// A parsed value takes many times the bytes of its JSON, so their number has a limit of its own.
const MAX_VALUES: usize = 20_000;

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

impl From<BodyError> for ApiError {
    fn from(error: BodyError) -> Self {
        let status = match error {
            BodyError::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            BodyError::TooSlow => StatusCode::REQUEST_TIMEOUT,
            BodyError::Incomplete => StatusCode::BAD_REQUEST,
            BodyError::Disk(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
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

/// A JSON object, whatever the content type says, and its share of the memory budget.
pub(super) struct Body<T, const MAX_MEGABYTES: usize = 10>(pub(super) T, pub(super) Reservation);

impl<T: DeserializeOwned + Send + 'static, const MAX_MEGABYTES: usize> FromRequest<Api>
    for Body<T, MAX_MEGABYTES>
{
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let folder = &api.config().gateway.state_dir;
        let (parsed, reservation) =
            body::receive(request.into_body(), MAX_MEGABYTES * MEGABYTE, folder, parse).await?;
        Ok(Self(parsed?, reservation))
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, ApiError> {
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::bad_request("the body must be a JSON object"));
    }
    if count_values(json) > MAX_VALUES {
        return Err(ApiError::bad_request(format!("the body has more than {MAX_VALUES} JSON values")));
    }
    serde_json::from_slice(json).map_err(|error| ApiError::bad_request(format!("invalid body: {error}")))
}

/// Counts without parsing: outside strings, a comma or an opening bracket comes before each nested value.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_strings_is_not_counted() {
        let mut random = fastrand::Rng::with_seed(7);
        for count in 1..100 {
            let mut text = || (0..9).filter_map(|_| random.choice(['"', '\\', ',', '[', '{', 'é'])).collect();
            let texts: Vec<String> = (0..count).map(|_| text()).collect();
            assert_eq!(count_values(&serde_json::to_vec(&texts).unwrap()), count, "{texts:?}");
        }
    }
}
