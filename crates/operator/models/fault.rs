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
    "insufficient balance",
];
/// A day's allowance, as Gemini's `quotaId` and as Groq and OpenRouter name it.
const DAILY_QUOTA: &[&str] = &["perday", "per day", "per-day"];
/// The server checks the model's calls itself, and the request was fine.
const BAD_CALL: &[&str] =
    &["tool_use_failed", "output_parse_failed", "error parsing tool call", "malformed_function_call"];
/// Refusals that a setting cures, each with what to change.
const BAD_SETTINGS: &[(&[&str], &str)] = &[
    (&["anthropic-workspace-id"], "set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use"),
    (&["--jinja"], "start llama-server with --jinja, so that it takes tools"),
    (&["--enable-auto-tool-choice"], "start vLLM with --enable-auto-tool-choice and a --tool-call-parser"),
    (
        &[
            "not support tools",
            "support tool use",
            "tool calling` is not supported",
            "not support function calling",
        ],
        "choose a model that supports tools",
    ),
    (
        &["model_not_found", "model_decommissioned", "not a valid model", "invalid model"],
        "check the model's name in model_list",
    ),
];
const CONTENT_FILTER: &[&str] =
    &["content_filter", "content_policy", "content exists risk", "data_inspection_failed"];
/// In an overflow, the words before the number of tokens that the server takes.
const BEFORE_WINDOW: &[&str] = &["\"n_ctx\":", "maximum context length is ", "tokens > ", ": limit "];
/// A smaller number in an error is no limit that a turn could keep to.
const MIN_NAMED_LIMIT: u32 = 1000;
/// Gemini says so with 400.
const BAD_KEY: &[&str] = &["api key not valid", "api_key_invalid", "valid api key", "api key expired"];

#[derive(Debug, thiserror::Error)]
#[error("{message}{}", proxy.as_ref().map(|proxy| format!(" (through the proxy {proxy})")).unwrap_or_default())]
pub(crate) struct Fault {
    pub(crate) kind: FaultKind,
    message: String,
    proxy: Option<String>,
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
    /// It holds what the operator must change.
    BadSetting(&'static str),
    /// The model's tool calls were not valid, and another try may do better.
    BadCall,
    /// The request does not fit the model's window.
    Overflow,
    /// The same request would fail again.
    Rejected,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message, proxy: None, status: None, detail: String::new() }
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
        let status = status.or_else(|| status_in(error));
        let detail = body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
        let retry_after = retry_after.or_else(|| retry_delay(error));
        let bad_setting = BAD_SETTINGS.iter().find(|(phrases, _)| says(phrases));
        let kind = match status {
            Some(401) => FaultKind::BadKey,
            Some(400 | 403) if says(BAD_KEY) => FaultKind::BadKey,
            Some(402) => FaultKind::Exhausted,
            Some(407) => FaultKind::BadSetting("put the proxy's user name and password in its URL"),
            Some(300..400) => FaultKind::BadSetting("set api_base to the address that it redirects to"),
            // This error quotes what the model wrote, which may hold any of the other phrases.
            _ if says(BAD_CALL) => FaultKind::BadCall,
            _ if says(EXHAUSTED) => FaultKind::Exhausted,
            // The request alone is over a minute's allowance, so no wait helps.
            _ if says(&["request too large"]) => FaultKind::Overflow,
            Some(429) if says(DAILY_QUOTA) => FaultKind::Exhausted,
            Some(429) => FaultKind::Passing { retry_after },
            Some(413) => FaultKind::Overflow,
            _ if let Some((_, remedy)) = bad_setting => FaultKind::BadSetting(remedy),
            _ if says(OVERFLOW) => FaultKind::Overflow,
            None | Some(408 | 409 | 500..) => FaultKind::Passing { retry_after },
            Some(403) if says(&["key", "auth"]) => FaultKind::BadKey,
            Some(404) if !says(&["image"]) => {
                FaultKind::BadSetting("check the model's name and api_base in model_list")
            }
            Some(_) => FaultKind::Rejected,
        };
        let mut words = message_in(json).unwrap_or(body).to_owned();
        // OpenRouter passes on the error of the provider behind it, often as JSON inside a string.
        let raw = &error["metadata"]["raw"];
        let inner = raw.as_str().and_then(|raw| serde_json::from_str::<Value>(raw).ok());
        if let Some(cause) = inner.as_ref().and_then(message_in).or(message_in(raw)) {
            words = format!("{words}: {cause}");
        }
        let words = clip(redact(&words).trim(), 400).into_owned();
        let message = status.map_or_else(|| words.clone(), |status| format!("HTTP {status}: {words}"));
        Self { kind, message, proxy: None, status, detail }
    }

    /// Over plain HTTP, an error status may be the proxy's own.
    pub(super) fn through(self, proxy: Option<String>) -> Self {
        Self { proxy, ..self }
    }

    /// Whether this is a refusal for no reason that we know, as an overflow in unfamiliar words would be.
    pub(crate) fn may_be_overflow(&self) -> bool {
        self.kind == FaultKind::Rejected
            && matches!(self.status, Some(400 | 422))
            && !self.says(CONTENT_FILTER)
    }

    /// The most tokens that the server takes, if this is an overflow that says so.
    pub(super) fn named_window(&self) -> Option<u32> {
        let named = |words| {
            numbers(self.detail.split_once(words)?.1).next().filter(|&limit| limit >= MIN_NAMED_LIMIT)
        };
        BEFORE_WINDOW.iter().copied().find_map(named).filter(|_| self.kind == FaultKind::Overflow)
    }

    /// The largest output cap that the server takes, if it refuses the one that was `sent` as too large.
    pub(super) fn named_output_cap(&self, sent: u32) -> Option<u32> {
        let is_about_cap = self.kind == FaultKind::Rejected
            && self.says(&["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"])
            && self.says(&["too large", "at most", "maximum", "less than", "range", "exceed"]);
        let limit = numbers(&self.message).filter(|limit| (MIN_NAMED_LIMIT..sent).contains(limit)).max()?;
        is_about_cap.then(|| limit - u32::from(self.says(&["exclusive"])))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.detail.contains(phrase))
    }
}

/// The status that an error inside a stream stands for.
fn status_in(error: &Value) -> Option<u16> {
    let code = error["code"].as_u64().and_then(|code| code.try_into().ok());
    code.filter(|code| (400..600).contains(code))
        .or((error["type"] == "invalid_request_error").then_some(400))
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

fn message_in(json: &Value) -> Option<&str> {
    let error = json.get("error").unwrap_or(json);
    [&error["message"], &json["message"], error, &json["detail"]].into_iter().find_map(Value::as_str)
}

/// Gemini names its wait in the body, as in `"retryDelay": "7.5s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    wait(delay.strip_suffix('s')?.parse().ok()?)
}

fn wait(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds.clamp(0.0, 86_400.0)).ok()
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(value).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    wait(value.parse().ok().or_else(until_date)?)
}
