//! Calls to the Bot API, each within a deadline and the rate limits.
//!
//! teloxide's `Bot` makes every call except the long poll and downloads, whose size must be capped.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use teloxide::net::TELEGRAM_API_URL;
use teloxide::payloads::GetUpdates;
use teloxide::requests::{HasPayload, JsonRequest, MultipartPayload, MultipartRequest, Payload, Request};
use teloxide::types::{ChatId, InputFile};
use teloxide::{Bot, RequestError};
use tokio::time::timeout;

use super::failure::{Failure, rate_limit};
use super::limits::{Cost, Limits};
use crate::transport::http::{CALL_DEADLINE, Http, Reply, TRANSFER_DEADLINE, checked_token};
use crate::{Endpoint, Error};

/// How much longer than a long poll its answer may take.
const POLL_GRACE: Duration = Duration::from_secs(7);

pub(super) struct Api {
    /// Its `Debug` output shows the token.
    pub(super) bot: Bot,
    http: Http,
    limits: Mutex<Limits>,
}

#[derive(Deserialize)]
struct Success<T> {
    result: T,
}

/// A call whose result is read as `T`. teloxide's own types fail on anything that Telegram has added since,
/// and a message that was sent would then be sent again.
#[derive(Serialize)]
#[serde(transparent)]
struct Lenient<P, T> {
    payload: P,
    #[serde(skip)]
    output: PhantomData<fn() -> T>,
}

impl<P: Clone, T> Lenient<P, T> {
    /// It consumes the request, because teloxide reads a file into memory if two requests share it.
    fn new(request: impl HasPayload<Payload = P>) -> Self
    where
        P: Payload,
    {
        Self { payload: request.payload_ref().clone(), output: PhantomData }
    }
}

impl<P: Payload, T> Payload for Lenient<P, T> {
    type Output = T;
    const NAME: &'static str = P::NAME;
}

impl<P: MultipartPayload, T> MultipartPayload for Lenient<P, T> {
    fn copy_files(&self, into: &mut dyn FnMut(InputFile)) {
        self.payload.copy_files(into);
    }

    fn move_files(&mut self, into: &mut dyn FnMut(InputFile)) {
        self.payload.move_files(into);
    }
}

impl Api {
    pub(super) fn new(token: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let http = Http::new("Telegram", TELEGRAM_API_URL, endpoint)?;
        let bot = Bot::with_client(checked_token("token", token)?, http.client.clone());
        Ok(Self { bot: bot.set_api_url(http.origin.clone()), http, limits: Mutex::default() })
    }

    /// A call that concerns no chat.
    pub(super) async fn call<P, T>(&self, request: JsonRequest<P>) -> Result<T, Error>
    where
        P: Payload + Serialize + Clone + 'static,
        T: DeserializeOwned + 'static,
    {
        let _slot = self.http.call_slot().await;
        self.exchange(JsonRequest::new(self.bot.clone(), Lenient::new(request)), CALL_DEADLINE).await
    }

    pub(super) async fn call_in<P, T>(
        &self,
        chat: ChatId,
        cost: Cost,
        request: JsonRequest<P>,
    ) -> Result<T, Error>
    where
        P: Payload + Serialize + Clone + 'static,
        T: DeserializeOwned + 'static,
    {
        let _slot = self.http.call_slot().await;
        let request = JsonRequest::new(self.bot.clone(), Lenient::new(request));
        self.within_limits(chat, cost, self.exchange(request, CALL_DEADLINE)).await
    }

    pub(super) async fn upload<P>(&self, chat: ChatId, request: MultipartRequest<P>) -> Result<(), Error>
    where
        P: MultipartPayload + Serialize + Clone + Send + 'static,
    {
        let _slot = self.http.transfer_slot().await;
        let request = MultipartRequest::new(self.bot.clone(), Lenient::<_, IgnoredAny>::new(request));
        self.within_limits(chat, Cost::Message, self.exchange(request, TRANSFER_DEADLINE)).await.map(drop)
    }

    pub(super) async fn poll(&self, poll: &GetUpdates) -> Result<Reply, Error> {
        let deadline = Duration::from_secs(poll.timeout.unwrap_or(0).into()) + POLL_GRACE;
        let url = format!("{}bot{}/getUpdates", self.http.origin, self.bot.token());
        self.http.fetch_now(self.http.client.post(url).json(poll), deadline).await
    }

    pub(super) async fn download(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let url = format!("{}file/bot{}/{path}", self.http.origin, self.bot.token());
        Ok(self.http.download(self.http.client.get(url), max_bytes).await?.body)
    }

    pub(super) fn result<'a, T: Deserialize<'a>>(&self, reply: &'a Reply) -> Result<T, Error> {
        reply.json().map(|Success { result }| result).map_err(|unreadable| match reply.json::<Failure>() {
            Ok(failure) => failure.sort(self.bot.token()),
            Err(_) if reply.status.is_success() => unreadable,
            Err(_) => reply.status_error(),
        })
    }

    /// The caller has its slot by now, so a limit that began while it waited counts too.
    async fn within_limits<T>(
        &self,
        chat: ChatId,
        cost: Cost,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.limits().admit(chat, cost, Instant::now())?;
        call.await.map_err(|error| match error {
            Error::RateLimited { wait, .. } if cost != Cost::Free => {
                self.limits().refused(chat, wait, Instant::now())
            }
            other => other,
        })
    }

    async fn exchange<R, T>(&self, request: R, deadline: Duration) -> Result<T, Error>
    where
        R: Request<Err = RequestError, Payload: Payload<Output = T>>,
    {
        // Boxed, so that the many callers who wait for a slot do not each hold room for an exchange.
        let answer = timeout(deadline, Box::pin(request.send())).await;
        answer.map_err(|_| self.http.no_answer())?.map_err(|error| self.sort(error))
    }

    /// teloxide's own messages are not used, since they may quote the request.
    fn sort(&self, error: RequestError) -> Error {
        match error {
            RequestError::Api(error) => Failure::from(error).sort(self.bot.token()),
            RequestError::MigrateToChatId(id) => Error::ChatMoved(id.to_string()),
            RequestError::RetryAfter(wait) => rate_limit(wait.seconds().into()),
            RequestError::Network(error) => {
                Arc::into_inner(error).map_or_else(|| self.http.no_answer(), |error| self.http.failure(error))
            }
            RequestError::InvalidJson { raw, .. } => match serde_json::from_str::<Failure>(&raw) {
                Ok(failure) => failure.sort(self.bot.token()),
                // The page of a web server in front of the API. Sending the file again would never end.
                Err(_) if raw.contains("Too Large") => Error::TooLarge,
                Err(_) => Error::Outage("Telegram sent an answer that cannot be read".into()),
            },
            RequestError::Io(error) => Error::Refused(format!("no request to Telegram can be made: {error}")),
        }
    }

    fn limits(&self) -> MutexGuard<'_, Limits> {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::transport::http::tests::reply;

    fn api() -> Api {
        Api::new("1:CANARY", Endpoint::default()).unwrap()
    }

    fn error(code: u16, description: &str, parameters: Value) -> Error {
        let body =
            json!({"ok": false, "error_code": code, "description": description, "parameters": parameters});
        api().result::<bool>(&reply(code, &body.to_string())).unwrap_err()
    }

    /// Also checks that teloxide's error, which lacks the code, is sorted the same way.
    fn plain(code: u16, description: &str) -> Error {
        let sorted = error(code, description, json!({}));
        assert_eq!(
            api().sort(RequestError::Api(serde_json::from_value(description.into()).unwrap())),
            sorted
        );
        sorted
    }

    #[test]
    fn failures_are_sorted_by_what_to_do_next() {
        assert!(matches!(plain(401, "Unauthorized"), Error::TokenRejected(_)));
        assert!(matches!(plain(409, "Conflict: terminated by other getUpdates request"), Error::Outage(_)));
        assert!(matches!(plain(502, "Bad Gateway"), Error::Outage(_)));
        assert!(matches!(plain(403, "Forbidden: bot was blocked by the user"), Error::Refused(_)));
        assert!(matches!(plain(400, "Bad Request: can't parse entities: no end"), Error::BadMarkup(_)));
        assert_eq!(plain(400, "Bad Request: message to edit not found"), Error::MessageGone);
        assert_eq!(plain(400, "Bad Request: file is too big"), Error::TooLarge);
        assert_eq!(plain(413, "Request Entity Too Large"), Error::TooLarge);
        assert_eq!(error(400, "moved", json!({"migrate_to_chat_id": -100})), Error::ChatMoved("-100".into()));
        let wait = Duration::from_secs(3);
        assert_eq!(
            error(429, "slow", json!({"retry_after": 3})),
            Error::RateLimited { wait, all_chats: false }
        );
    }

    #[test]
    fn an_echoed_token_is_removed() {
        assert!(!plain(400, "Bad Request: no route /bot1:CANARY/getMe").to_string().contains("CANARY"));
    }
}
