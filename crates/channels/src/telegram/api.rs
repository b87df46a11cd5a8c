//! Carries teloxide's requests to the Bot API and sorts the failures.
//!
//! `teloxide::Bot` would sleep for ten seconds on every 5xx, and forgets the status of a refusal.

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::multipart::Form;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use teloxide::ApiError;
use teloxide::net::TELEGRAM_API_URL;
use teloxide::payloads::{GetUpdates, SendDocument};
use teloxide::requests::Payload;

use crate::transport::http::{CALL_DEADLINE, Http, Reply, checked_token};
use crate::{Endpoint, Error};

pub(super) const WEBHOOK_REMEDY: &str =
    "remove it with the Bot API's deleteWebhook, or give this program a bot of its own";
/// How much longer than a long poll its answer may take.
const POLL_GRACE: Duration = Duration::from_secs(7);

pub(super) struct Api {
    http: Http,
    token: String,
}

#[derive(Deserialize)]
struct Success<T> {
    result: T,
}

#[derive(Deserialize)]
struct Failure {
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

impl Api {
    pub(super) fn new(token: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let http = Http::new("Telegram", TELEGRAM_API_URL, endpoint)?;
        Ok(Self { http, token: checked_token("token", token)? })
    }

    pub(super) async fn call<P: Payload + Serialize, T: DeserializeOwned>(
        &self,
        call: &P,
    ) -> Result<T, Error> {
        self.result(&self.http.fetch(self.post(P::NAME).json(call), CALL_DEADLINE).await?)
    }

    /// A call whose result is of no interest.
    pub(super) async fn run(&self, call: &(impl Payload + Serialize)) -> Result<(), Error> {
        self.call::<_, IgnoredAny>(call).await.map(drop)
    }

    pub(super) async fn poll(&self, poll: &GetUpdates) -> Result<Reply, Error> {
        let deadline = Duration::from_secs(poll.timeout.unwrap_or(0).into()) + POLL_GRACE;
        self.http.fetch_now(self.post(GetUpdates::NAME).json(poll), deadline).await
    }

    pub(super) async fn send_document(&self, form: Form) -> Result<(), Error> {
        let request = self.post(SendDocument::NAME).multipart(form);
        self.result::<IgnoredAny>(&self.http.upload(request).await?).map(drop)
    }

    pub(super) async fn download(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let url = format!("{}file/bot{}/{path}", self.http.origin, self.token);
        Ok(self.http.download(self.http.client.get(url), max_bytes).await?.body)
    }

    pub(super) fn result<'a, T: Deserialize<'a>>(&self, reply: &'a Reply) -> Result<T, Error> {
        reply.json().map(|Success { result }| result).map_err(|unreadable| match reply.json() {
            Ok(failure) => self.sort(reply, failure),
            Err(_) if reply.status.is_success() => unreadable,
            Err(_) => reply.status_error(),
        })
    }

    fn post(&self, method: &str) -> RequestBuilder {
        // teloxide capitalises the names, Telegram's documentation does not.
        let (first, rest) = method.split_at(1);
        let url = format!("{}bot{}/{}{rest}", self.http.origin, self.token, first.to_ascii_lowercase());
        self.http.client.post(url)
    }

    fn sort(&self, reply: &Reply, failure: Failure) -> Error {
        if let Some(id) = failure.parameters.migrate_to_chat_id {
            return Error::ChatMoved(id.to_string());
        }
        let description = failure.description.replace(&self.token, "[token]");
        let why = format!("Telegram answered: {description}");
        match failure.error_code {
            401 | 404 => Error::TokenRejected(format!("{why}; ask @BotFather for the bot's current token")),
            409 if why.contains("webhook") => Error::Outage(format!("a webhook is set; {WEBHOOK_REMEDY}")),
            409 => Error::Outage(format!("{why}; stop the other program that uses this token")),
            413 => Error::TooLarge,
            429 => reply.rate_limit(failure.parameters.retry_after, false),
            400..=499 => refusal(description, why),
            _ => Error::Outage(why),
        }
    }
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::transport::http::tests::reply;

    fn error(code: u16, description: &str, parameters: Value) -> Error {
        let body =
            json!({"ok": false, "error_code": code, "description": description, "parameters": parameters});
        let api = Api::new("1:CANARY", Endpoint::default()).unwrap();
        api.result::<bool>(&reply(code, &body.to_string())).unwrap_err()
    }

    #[test]
    fn failures_are_sorted_by_what_to_do_next() {
        let plain = |code, description| error(code, description, json!({}));
        assert!(matches!(plain(401, "Unauthorized"), Error::TokenRejected(_)));
        assert!(matches!(plain(409, "Conflict: terminated by other getUpdates request"), Error::Outage(_)));
        assert!(matches!(plain(502, "Bad Gateway"), Error::Outage(_)));
        assert!(matches!(plain(403, "Forbidden: bot was blocked by the user"), Error::Refused(_)));
        assert!(matches!(plain(400, "Bad Request: can't parse entities: no end"), Error::BadMarkup(_)));
        assert_eq!(plain(400, "Bad Request: message to edit not found"), Error::MessageGone);
        assert_eq!(plain(400, "Bad Request: file is too big"), Error::TooLarge);
        assert_eq!(error(400, "moved", json!({"migrate_to_chat_id": -100})), Error::ChatMoved("-100".into()));
        let wait = Duration::from_secs(3);
        assert_eq!(
            error(429, "slow", json!({"retry_after": 3})),
            Error::RateLimited { wait, all_chats: false }
        );
    }

    #[test]
    fn an_echoed_token_is_removed() {
        assert!(!error(400, "no route /bot1:CANARY/getMe", json!({})).to_string().contains("CANARY"));
    }
}
