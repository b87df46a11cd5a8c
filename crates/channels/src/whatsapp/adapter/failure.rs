//! Meta's errors. Only their code tells them apart, since even a rate limit comes with HTTP 400.

use std::time::Duration;

use serde_json::Value;

use crate::Error;

pub(super) struct Failure {
    pub(super) code: u64,
    pub(super) reason: String,
}

impl Failure {
    /// Reads the `error` of an answer, or one of the `errors` of a status.
    pub(super) fn read(error: &Value) -> Self {
        let reasons = [&error["error_data"]["details"], &error["message"], &error["title"]];
        Self {
            code: error["code"].as_u64().unwrap_or(u64::MAX),
            reason: reasons.into_iter().find_map(Value::as_str).unwrap_or("no reason was given").into(),
        }
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, reason }: Failure) -> Self {
        let why = format!("WhatsApp said {reason:.300} (error {code})");
        let limited =
            |seconds, all_chats| Self::RateLimited { wait: Duration::from_secs(seconds), all_chats };
        match code {
            0 | 10 | 190 | 200..=299 | 368 | 131_031 | 131_042 | 133_010 => Self::TokenRejected(why),
            4 | 80_007 => limited(60, true),
            130_429 => limited(2, true),
            // One person may get a message every six seconds.
            131_056 => limited(6, false),
            1 | 2 | 131_000 | 131_016 | 131_057 => Self::Outage(why),
            131_047 => Self::ReplyWindowClosed(why),
            _ => Self::Refused(why),
        }
    }
}
