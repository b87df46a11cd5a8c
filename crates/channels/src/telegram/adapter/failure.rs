//! The Bot API's refusals, sorted by what to do next.

use std::time::Duration;

use serde::Deserialize;
use teloxide::ApiError;

use crate::Error;

pub(super) const WEBHOOK_REMEDY: &str =
    "remove it with the Bot API's deleteWebhook, or give this program a bot of its own";

#[derive(Deserialize)]
pub(super) struct Failure {
    error_code: u16,
    description: String,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

impl From<ApiError> for Failure {
    /// teloxide keeps only the description, which begins with the name of the status.
    fn from(error: ApiError) -> Self {
        const STATUSES: [(&str, u16); 6] = [
            ("Bad Request", 400),
            ("Unauthorized", 401),
            ("Forbidden", 403),
            ("Not Found", 404),
            ("Conflict", 409),
            ("Too Many Requests", 429),
        ];
        let (error_code, description) = match error {
            ApiError::InvalidToken => (401, "Unauthorized".into()),
            ApiError::RequestEntityTooLarge => (413, error.to_string()),
            ApiError::Unknown(description) => {
                let status = STATUSES.iter().find(|(name, _)| description.starts_with(name));
                (status.map_or(500, |&(_, code)| code), description)
            }
            known => (400, known.to_string()),
        };
        Self { error_code, description, parameters: Parameters::default() }
    }
}

impl Failure {
    pub(super) fn sort(self, token: &str) -> Error {
        if let Some(id) = self.parameters.migrate_to_chat_id {
            return Error::ChatMoved(id.to_string());
        }
        let description = self.description.replace(token, "[token]");
        let why = format!("Telegram answered: {description}");
        match self.error_code {
            401 | 404 => Error::TokenRejected(format!("{why}; ask @BotFather for the bot's current token")),
            409 if why.contains("webhook") => Error::Outage(format!("a webhook is set; {WEBHOOK_REMEDY}")),
            409 => Error::Outage(format!("{why}; stop the other program that uses this token")),
            413 => Error::TooLarge,
            429 => rate_limit(self.parameters.retry_after.unwrap_or(1.0)),
            400..=499 => refusal(description, why),
            _ => Error::Outage(why),
        }
    }
}

pub(super) fn rate_limit(seconds: f64) -> Error {
    Error::RateLimited { wait: Duration::from_secs_f64(seconds.clamp(0.05, 86_400.0)), all_chats: false }
}

fn refusal(description: String, why: String) -> Error {
    let mentions = |word| why.to_lowercase().contains(word);
    match serde_json::from_value(description.into()) {
        Ok(
            ApiError::MessageToEditNotFound | ApiError::MessageToDeleteNotFound | ApiError::MessageIdInvalid,
        ) => Error::MessageGone,
        _ if mentions("entit") || mentions("url") => Error::BadMarkup(why),
        _ if mentions("file is too big") => Error::TooLarge,
        _ => Error::Refused(why),
    }
}
