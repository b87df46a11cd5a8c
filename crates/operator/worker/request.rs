//! Reading requests.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::api::Api;
use super::error::ApiError;
use crate::budget::Reservation;
use crate::http::body;
use crate::workspace::WorkspaceId;

const MEGABYTE: usize = 1 << 20;
/// A parsed value takes many times the bytes of its JSON, so their number has a limit of its own.
const MAX_VALUES: usize = 20_000;

impl<S: Send + Sync> FromRequestParts<S> for WorkspaceId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let text = Path::<String>::from_request_parts(parts, state).await.ok();
        text.and_then(|Path(text)| Self::parse(&text))
            .ok_or_else(|| ApiError::bad_request(format!("a workspace id must match {}", Self::PATTERN)))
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
