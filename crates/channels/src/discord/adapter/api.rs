//! Carries serenity's requests to the REST API and sorts the failures.
//!
//! `serenity::http::Http` either waits out a 429 itself or forgets how long the wait was.

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, USER_AGENT};
use reqwest::multipart::Form;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serenity::http::{LightMethod, Request, Route};

use super::limits::{Limits, Permit};
use crate::transport::http::{CALL_DEADLINE, Http, Reply, TRANSFER_DEADLINE, checked_token};
use crate::{Endpoint, Error};

const URGENT_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Api {
    pub(super) http: Http,
    limits: Limits,
    /// With `Bot ` in front, as both the API and the gateway take it.
    pub(super) token: String,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
    #[serde(default)]
    code: u32,
    retry_after: Option<f64>,
    #[serde(default)]
    global: bool,
}

impl Api {
    pub(super) fn new(token: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let token = checked_token("token", token.strip_prefix("Bot ").unwrap_or(token))?;
        Ok(Self {
            http: Http::new("Discord", "https://discord.com", endpoint)?,
            limits: Limits::default(),
            token: format!("Bot {token}"),
        })
    }

    pub(super) async fn call(&self, request: Request<'_>) -> Result<Reply, Error> {
        let permit = self.limits.permit(&request).await?;
        let _slot = self.http.call_slot().await;
        self.send(permit, self.build(request.clone())?, CALL_DEADLINE).await
    }

    /// Answers an interaction, which has limits of its own and cannot wait.
    pub(super) async fn call_now(&self, request: Request<'_>) -> Result<Reply, Error> {
        checked(self.http.fetch_now(self.build(request)?, URGENT_DEADLINE).await?)
    }

    /// Takes no slot, since incoming events wait for it.
    pub(super) async fn get<T: DeserializeOwned>(&self, route: Route<'_>) -> Result<T, Error> {
        let request = Request::new(route, LightMethod::Get);
        let permit = self.limits.permit(&request).await?;
        self.send(permit, self.build(request.clone())?, URGENT_DEADLINE).await?.json()
    }

    /// serenity's own forms hold the whole file in memory, so it supplies only the address.
    pub(super) async fn upload(&self, route: Route<'_>, form: Form) -> Result<(), Error> {
        let request = Request::new(route, LightMethod::Post);
        let url =
            self.build(request.clone())?.build().map_err(|error| self.http.failure(error))?.url().clone();
        let post = self.http.client.post(url).header(AUTHORIZATION, &self.token);
        let post = post.header(USER_AGENT, serenity::constants::USER_AGENT).multipart(form);
        let permit = self.limits.permit(&request).await?;
        let _slot = self.http.transfer_slot().await;
        self.send(permit, post, TRANSFER_DEADLINE).await.map(drop)
    }

    async fn send(
        &self,
        permit: Permit<'_>,
        request: RequestBuilder,
        deadline: Duration,
    ) -> Result<Reply, Error> {
        permit.check_global()?;
        let outcome = self.http.fetch_now(request, deadline).await.and_then(checked);
        permit.record(&outcome).await;
        outcome
    }

    /// The URL is signed, so it is fetched without the token.
    pub(super) async fn download(&self, url: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        Ok(self.http.download(self.http.client.get(url), max_bytes).await?.body)
    }

    fn build(&self, request: Request<'_>) -> Result<RequestBuilder, Error> {
        let built = request.build(&self.http.client, &self.token, Some(self.http.origin.as_str()));
        built.map_err(|error| Error::Refused(format!("no request to Discord can be made: {error}")))
    }
}

pub(super) fn with_json<'a>(route: Route<'a>, method: LightMethod, body: &impl Serialize) -> Request<'a> {
    Request::new(route, method).body(serde_json::to_vec(body).ok())
}

pub(super) fn token_rejected() -> Error {
    Error::TokenRejected("Discord does not know it; get a new one in the Developer Portal, under Bot".into())
}

fn checked(reply: Reply) -> Result<Reply, Error> {
    if reply.status.is_success() {
        return Ok(reply);
    }
    let Ok(Failure { message, code, retry_after, global }) = reply.json() else {
        return Err(reply.status_error());
    };
    Err(match (reply.status.as_u16(), code) {
        (401, _) => token_rejected(),
        (429, _) => reply.rate_limit(retry_after, global),
        (_, 10008) => Error::MessageGone,
        (_, 40005) | (413, _) => Error::TooLarge,
        (400..=499, _) => Error::Refused(format!("Discord answered: {message} (code {code})")),
        _ => reply.status_error(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::http::tests::reply;

    #[test]
    fn failures_are_sorted_by_what_to_do_next() {
        let error = |status, body| checked(reply(status, body)).err().unwrap();
        let limited = error(429, r#"{"message": "slow", "retry_after": 0.25, "global": true}"#);
        assert_eq!(limited, Error::RateLimited { wait: Duration::from_millis(250), all_chats: true });
        assert_eq!(error(401, r#"{"message": "401: Unauthorized", "code": 0}"#), token_rejected());
        assert_eq!(error(404, r#"{"message": "Unknown Message", "code": 10008}"#), Error::MessageGone);
        assert!(matches!(error(403, r#"{"message": "Missing Access", "code": 50001}"#), Error::Refused(_)));
        assert!(matches!(error(502, "<html>"), Error::Outage(_)));
    }
}
