//! The form of answers and refusals, and the masking of the text in them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::PAGE;
use crate::config::redact;
use crate::gate::mask_secrets;
use crate::store::StoreError;
use crate::text::{clip, reveal};
use crate::turn::take_subject;

/// A secret that crosses a limit is recognised before it is cut, if it is no longer than this.
const MARGIN_BYTES: usize = 4000;

pub(super) type Answer = Result<Response, Refusal>;

pub(super) struct Refusal {
    status: StatusCode,
    /// The page shows it as it is.
    why: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub(super) fn unavailable(why: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("The gateway cannot answer: {why}."))
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": words(&self.why, 2000)}))).into_response()
    }
}

/// Where a list goes on.
#[derive(Deserialize)]
pub(super) struct Position<T> {
    pub(super) from: Option<T>,
}

pub(super) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body)
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, format!("The request is not valid: {error}.")))
}

/// Builds an answer off the thread that serves the chats. No secret of the settings gets past it.
pub(super) async fn respond(build: impl FnOnce() -> Value + Send + 'static) -> Answer {
    let response = tokio::task::spawn_blocking(move || {
        let mut value = build();
        redact_all(&mut value);
        Json(value).into_response()
    });
    response.await.map_err(Refusal::unavailable)
}

fn redact_all(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(redact_all),
        Value::Object(fields) => fields.values_mut().for_each(redact_all),
        _ => {}
    }
}

/// A full page goes on from its last item.
pub(super) fn page<T>(items: &[T], position: impl Fn(&T) -> String, show: impl Fn(&T) -> Value) -> Value {
    let next = items.get(PAGE as usize - 1).map(position);
    json!({"items": items.iter().map(show).collect::<Value>(), "next": next})
}

pub(super) fn words(text: &str, max_bytes: usize) -> String {
    clip(&mask_secrets(&clip(text, max_bytes + MARGIN_BYTES), false), max_bytes).into_owned()
}

/// Nothing in a command may be hidden, whether by masking or by invisible characters.
pub(super) fn command(text: &str) -> String {
    reveal(&mask_secrets(text, true))
}

/// What a call is about, from its arguments in the audit trail.
pub(super) fn subject(arguments: &str) -> String {
    let subject = take_subject(&mut serde_json::from_str(arguments).unwrap_or_default());
    clip(&command(&subject), 300).into_owned()
}
