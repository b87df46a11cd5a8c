//! Providers' failures, sorted by what can be done about them.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::config::redact;
use crate::text::clip;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "maximum prompt length",
    "input is too long",
    "request_too_large",
    "input token count",
    "too many tokens",
    "reduce the length",
];
/// Waiting does not cure these, though they may come as 429.
const EXHAUSTED: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "spend limit",
    "spend_limit",
    "usage limits",
    "key limit exceeded",
];
/// Gemini says so with 400.
const BAD_KEY: &[&str] = &["api key not valid", "api_key_invalid", "valid api key", "api key expired"];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub(crate) kind: FaultKind,
    message: String,
    pub(super) status: Option<u16>,
    /// The whole error in lower case, to search in.
    pub(super) detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    Passing {
        retry_after: Option<Duration>,
    },
    /// The account is out of money or quota.
    Exhausted,
    BadKey,
    /// The request does not fit the model's window.
    Overflow,
    /// The same request would fail again.
    Rejected,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message, status: None, detail: String::new() }
    }

    pub(super) fn passing(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Passing { retry_after: None }, message.into())
    }

    /// `status` is None for an error inside a stream, which may name one itself.
    pub(super) fn reported(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let status = status
            .or_else(|| error["code"].as_u64()?.try_into().ok().filter(|code| (400..600).contains(code)));
        let detail = body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
        let kind = match status {
            Some(401) => FaultKind::BadKey,
            Some(400 | 403) if says(BAD_KEY) => FaultKind::BadKey,
            Some(402) => FaultKind::Exhausted,
            _ if says(EXHAUSTED) => FaultKind::Exhausted,
            Some(429) => FaultKind::Passing { retry_after },
            Some(413) => FaultKind::Overflow,
            _ if says(OVERFLOW) => FaultKind::Overflow,
            None | Some(408 | 409 | 500..) => FaultKind::Passing { retry_after },
            Some(403) if says(&["key", "auth"]) => FaultKind::BadKey,
            Some(_) => FaultKind::Rejected,
        };
        let words =
            [&error["message"], &json["message"], error, &json["detail"]].into_iter().find_map(Value::as_str);
        let words = clip(redact(words.unwrap_or(body)).trim(), 400).into_owned();
        let message = status.map_or_else(|| words.clone(), |status| format!("HTTP {status}: {words}"));
        Self { kind, message, status, detail }
    }
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = value.parse::<f64>().ok().or_else(until_date)?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, 86_400.0)).ok()
}
