//! Feishu's HTTP API: its access token, and what its error codes mean.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};

use crate::description::Values;
use crate::translate::text_of;
use crate::transport::access_token::AccessToken;
use crate::transport::http::{CALL_DEADLINE, Http, Reply, checked_token};
use crate::{Endpoint, Error};

pub(super) struct Api {
    pub(super) http: Http,
    pub(super) app_id: String,
    app_secret: String,
    token: AccessToken,
}

impl Api {
    pub(super) fn new(values: Values, endpoint: Endpoint) -> Result<Self, Error> {
        let http = match values.get("is_lark") {
            "true" => Http::new("Lark", "https://open.larksuite.com", endpoint),
            _ => Http::new("Feishu", "https://open.feishu.cn", endpoint),
        };
        Ok(Self {
            http: http?,
            app_id: checked_token("app_id", values.get("app_id"))?,
            app_secret: checked_token("app_secret", values.get("app_secret"))?,
            token: AccessToken::default(),
        })
    }

    /// `route` is the path's segments after `/open-apis`.
    pub(super) fn request(&self, method: Method, route: &[&str]) -> RequestBuilder {
        self.http.client.request(method, self.http.url(["open-apis"].iter().chain(route)))
    }

    /// `request` is called again if the access token turns out to be stale.
    pub(super) async fn call(&self, request: impl Fn() -> RequestBuilder) -> Result<Value, Error> {
        let request = &request;
        let call = |token: String| async move {
            answer(&self.http.fetch(request().bearer_auth(token), CALL_DEADLINE).await?)
        };
        self.token.call(|| self.new_token(), call).await
    }

    pub(super) async fn upload(&self, request: impl Fn() -> RequestBuilder) -> Result<Value, Error> {
        let request = &request;
        let call =
            |token: String| async move { answer(&self.http.upload(request().bearer_auth(token)).await?) };
        self.token.call(|| self.new_token(), call).await
    }

    pub(super) async fn download(
        &self,
        request: impl Fn() -> RequestBuilder,
        max_bytes: u64,
    ) -> Result<Vec<u8>, Error> {
        let request = &request;
        let call = |token: String| async move {
            let reply = self.http.transfer(request().bearer_auth(token), max_bytes).await?;
            if reply.status.is_success() {
                return Ok(reply.body);
            }
            Err(answer(&reply).err().unwrap_or_else(|| reply.status_error()))
        };
        self.token.call(|| self.new_token(), call).await
    }

    async fn new_token(&self) -> Result<(String, Duration), Error> {
        let request = self
            .request(Method::POST, &["auth", "v3", "tenant_access_token", "internal"])
            .json(&json!({"app_id": self.app_id, "app_secret": self.app_secret}));
        let reply = self.http.fetch_now(request, CALL_DEADLINE).await?;
        let body = login_answer(&reply, |code| matches!(code, 10003 | 10005 | 10014 | 10015))?;
        let lifetime = Duration::from_secs(body["expire"].as_u64().unwrap_or(0));
        Ok((text_of(&body["tenant_access_token"]).to_owned(), lifetime))
    }

    /// Returns an address that works once, and the settings for the socket there.
    pub(super) async fn socket_address(&self) -> Result<(Url, Value), Error> {
        let request = self.http.client.post(self.http.url(["callback", "ws", "endpoint"]));
        let request = request.json(&json!({"AppID": self.app_id, "AppSecret": self.app_secret}));
        let reply = self.http.fetch_now(request, CALL_DEADLINE).await?;
        // The exceptions are an internal error and too many open sockets.
        let is_final = |code: i64| code / 1000 == 1_000_040 && !matches!(code, 1_000_040_343 | 1_000_040_350);
        let data = login_answer(&reply, is_final)?["data"].take();
        let url = Url::parse(text_of(&data["URL"]));
        Ok((url.map_err(|_| Error::Outage("Feishu named no socket".into()))?, data["ClientConfig"].clone()))
    }
}

/// Reads the answer to a request that carried the app's secret. No failure of it may cost a reply.
fn login_answer(reply: &Reply, is_final: impl Fn(i64) -> bool) -> Result<Value, Error> {
    let code = reply.json::<Value>().ok().and_then(|body| body["code"].as_i64());
    answer(reply).map_err(|error| match error {
        Error::Refused(why) if code.is_some_and(is_final) => {
            Error::TokenRejected(format!("{why}; check app_id, app_secret and is_lark"))
        }
        Error::Refused(why) => Error::Outage(why),
        other => other,
    })
}

/// The code decides, whatever the HTTP status is.
fn answer(reply: &Reply) -> Result<Value, Error> {
    let body: Value = reply.json().unwrap_or_default();
    let Some(code) = body["code"].as_i64() else { return Err(reply.status_error()) };
    let why = format!("Feishu answered {code}: {:.300}", text_of(&body["msg"]));
    Err(match code {
        0 => return Ok(body),
        99_991_661 | 99_991_663 => Error::TokenRejected(why),
        99_991_400 => {
            reply.rate_limit(reply.header("x-ogw-ratelimit-reset").and_then(|s| s.parse().ok()), true)
        }
        99_991_403 => Error::Outage(format!("this month's quota of API calls is spent ({why})")),
        230_020 => reply.rate_limit(None, false),
        230_001 | 230_025 | 230_099 => Error::BadMarkup(why),
        230_011 | 230_110 => Error::MessageGone,
        234_006 => Error::TooLarge,
        _ if reply.status.as_u16() == 429 => reply.status_error(),
        _ if reply.status.is_server_error() => Error::Outage(why),
        _ => Error::Refused(why),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::http::tests::reply;

    #[test]
    fn a_spent_quota_is_named_and_keeps_the_reply() {
        let error = answer(&reply(429, r#"{"code": 99991403}"#)).unwrap_err();
        assert!(matches!(&error, Error::Outage(why) if why.contains("quota")), "{error}");
    }

    #[test]
    fn only_a_final_code_rejects_the_secret() {
        let read = |status, body| login_answer(&reply(status, body), |code| code == 7);
        assert!(matches!(read(200, r#"{"code": 7}"#), Err(Error::TokenRejected(_))));
        assert!(matches!(read(200, r#"{"code": 1}"#), Err(Error::Outage(_))));
        assert!(matches!(read(403, "<html>"), Err(Error::Outage(_))));
    }
}
