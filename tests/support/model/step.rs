//! What a script is made of.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Json, Response};
use serde_json::{Value, json};

use super::Api;

/// One answer from the model, or one failure to give it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub(super) text: String,
    /// Name and arguments.
    pub(super) calls: Vec<(String, String)>,
    pub(super) reasoning: Option<String>,
    pub(super) held: bool,
    pub(super) pace: Option<Duration>,
    pub(super) ending: Ending,
    pub(super) verbatim: bool,
    status: Option<u16>,
    retry_after: Option<u64>,
    body: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Ending {
    #[default]
    Whole,
    LengthLimit,
    Broken,
    Overloaded,
}

pub(crate) fn say(text: &str) -> Step {
    Step::default().saying(text)
}

/// `arguments` is JSON, or a string to send as it is.
pub(crate) fn call(name: &str, arguments: impl ToString) -> Step {
    Step { calls: vec![(name.into(), arguments.to_string())], ..Step::default() }
}

pub(crate) fn exec(command: &str) -> Step {
    call("exec", json!({"command": command}))
}

/// An HTTP error. Like every failure, it happens once and the next request gets the next step.
pub(crate) fn fail(status: u16) -> Step {
    Step { status: Some(status), ..say("scripted failure") }
}

/// A stream to send as it is, once. If it is held, keep-alive comments follow it.
pub(crate) fn verbatim(stream: &str) -> Step {
    Step { verbatim: true, ..say(stream) }
}

pub(super) fn overflow(api: Api) -> Step {
    match api {
        Api::Anthropic => fail(400).saying("prompt is too long"),
        Api::Chat | Api::Responses => fail(400).with_body(json!({"error": {
            "code": "context_length_exceeded", "message": "This exceeds the model's maximum context length.",
        }})),
    }
}

impl Step {
    pub(crate) fn saying(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Adds the calls of `other` to the same answer.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    /// Reasons first, in each format's opaque fields. Each signature holds the word `sealed`.
    pub(crate) fn reasoning(self, thought: &str) -> Self {
        Self { reasoning: Some(thought.into()), ..self }
    }

    /// Sends nothing until [`super::Model::release`].
    pub(crate) fn held(self) -> Self {
        Self { held: true, ..self }
    }

    /// Pauses after each word. If it is also held, that happens before the last word instead.
    pub(crate) fn paced(self, pause: Duration) -> Self {
        Self { pace: Some(pause), ..self }
    }

    pub(crate) fn cut_off_at_length_limit(self) -> Self {
        Self { ending: Ending::LengthLimit, ..self }
    }

    /// A failure: the connection breaks before the answer's end.
    pub(crate) fn broken_off(self) -> Self {
        Self { ending: Ending::Broken, ..self }
    }

    /// A failure: an error event takes the place of the answer's end.
    pub(crate) fn overloaded_midway(self) -> Self {
        Self { ending: Ending::Overloaded, ..self }
    }

    pub(crate) fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// The whole body of an HTTP error.
    pub(crate) fn with_body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub(super) fn happens_once(&self) -> bool {
        self.status.is_some() || self.verbatim || matches!(self.ending, Ending::Broken | Ending::Overloaded)
    }

    pub(super) fn refusal(&self, api: Api) -> Option<Response> {
        let status = StatusCode::from_u16(self.status?).unwrap();
        let kind = match status.as_u16() {
            400 => "invalid_request_error",
            401 => "authentication_error",
            429 => "rate_limit_error",
            _ => "api_error",
        };
        let mut body = json!({"error": {"type": kind, "message": self.text}});
        if api == Api::Anthropic {
            body["type"] = json!("error");
        }
        let wait = self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        Some((status, wait, Json(self.body.clone().unwrap_or(body))).into_response())
    }
}
