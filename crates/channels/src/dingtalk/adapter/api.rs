//! DingTalk's HTTP APIs: the access token, and what their errors mean.

use std::time::Duration;

use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Value, json};

use crate::description::Values;
use crate::translate::text_of;
use crate::transport::access_token::AccessToken;
use crate::transport::http::{CALL_DEADLINE, Http, Reply, checked_token, file_part};
use crate::transport::socket::PATIENCE;
use crate::{Endpoint, Error, Upload};

/// DingTalk names no wait when it limits a robot's messages.
pub(super) const TOO_FAST: Error = Error::RateLimited { wait: Duration::from_secs(2), all_chats: false };

pub(super) struct Api {
    pub(super) http: Http,
    /// It is also the robot's code.
    pub(super) client_id: String,
    client_secret: String,
    token: AccessToken,
    upload_url: String,
}

impl Api {
    pub(super) fn new(values: Values, endpoint: Endpoint) -> Result<Self, Error> {
        Ok(Self {
            http: Http::new("DingTalk", "https://api.dingtalk.com", endpoint)?,
            client_id: checked_token("client_id", values.get("client_id"))?,
            client_secret: checked_token("client_secret", values.get("client_secret"))?,
            token: AccessToken::default(),
            upload_url: format!("{}/media/upload", endpoint.base_url.unwrap_or("https://oapi.dingtalk.com")),
        })
    }

    fn request(&self, method: Method, route: &str, body: &Value) -> RequestBuilder {
        self.http
            .client
            .request(method, self.http.url(["v1.0"].into_iter().chain(route.split('/'))))
            .json(body)
    }

    pub(super) async fn call(&self, method: Method, route: &str, body: &Value) -> Result<Value, Error> {
        let call = |token: String| {
            let request =
                self.request(method.clone(), route, body).header("x-acs-dingtalk-access-token", token);
            async move { answer(&self.http.fetch(request, CALL_DEADLINE).await?) }
        };
        self.token.call(|| self.new_token(), call).await
    }

    /// A session's webhook needs no token.
    pub(super) async fn call_webhook(&self, url: &str, body: &Value) -> Result<(), Error> {
        answer(&self.http.fetch(self.http.client.post(url).json(body), CALL_DEADLINE).await?).map(drop)
    }

    /// Returns the file's media id. `kind` is `image`, `voice` or `file`.
    pub(super) async fn upload(&self, file: &Upload<'_>, kind: &str) -> Result<Value, Error> {
        let call = |token: String| {
            let query = [("access_token", token.as_str()), ("type", kind)];
            let form = Form::new().part("media", file_part(file));
            let request = self.http.client.post(&self.upload_url).query(&query).multipart(form);
            async move { answer(&self.http.upload(request).await?) }
        };
        Ok(self.token.call(|| self.new_token(), call).await?["media_id"].clone())
    }

    pub(super) async fn check_secret(&self) -> Result<(), Error> {
        self.token.get(|| self.new_token()).await.map(drop)
    }

    async fn new_token(&self) -> Result<(String, Duration), Error> {
        let body = json!({"appKey": self.client_id, "appSecret": self.client_secret});
        let answer = self.log_in("oauth2/accessToken", &body).await?;
        let lifetime = Duration::from_secs(answer["expireIn"].as_u64().unwrap_or(0));
        Ok((text_of(&answer["accessToken"]).to_owned(), lifetime))
    }

    /// Returns an address that works once. Each subscription is a type and a topic.
    pub(super) async fn socket_url(&self, subscriptions: &[(&str, &str)]) -> Result<Url, Error> {
        let topics: Vec<_> =
            subscriptions.iter().map(|(kind, topic)| json!({"type": kind, "topic": topic})).collect();
        let body =
            json!({"clientId": self.client_id, "clientSecret": self.client_secret, "subscriptions": topics});
        let answer = self.log_in("gateway/connections/open", &body).await?;
        Url::parse_with_params(text_of(&answer["endpoint"]), [("ticket", text_of(&answer["ticket"]))])
            .map_err(|_| Error::Outage("DingTalk named no socket".into()))
    }

    /// Makes a request that carries the app's secret. No failure of it may cost a reply.
    async fn log_in(&self, route: &str, body: &Value) -> Result<Value, Error> {
        let reply = self.http.fetch_now(self.request(Method::POST, route, body), PATIENCE).await?;
        let refusal: Value = reply.json().unwrap_or_default();
        let is_final = matches!(text_of(&refusal["code"]), "authFailed" | "invalidClientIdOrSecret");
        answer(&reply).map_err(|error| match error {
            _ if is_final => Error::TokenRejected(format!("{error}; check client_id and client_secret")),
            Error::Refused(why) => Error::Outage(why),
            other => other,
        })
    }
}

/// The API fails with an HTTP status and a `code`. Webhooks and uploads fail with 200 and an `errcode`.
fn answer(reply: &Reply) -> Result<Value, Error> {
    let body: Value = reply.json().unwrap_or_default();
    let (code, message) = match body["errcode"].as_i64() {
        Some(0) | None if reply.status.is_success() && body.is_object() => return Ok(body),
        Some(code) => (code.to_string(), &body["errmsg"]),
        None => (text_of(&body["code"]).to_owned(), &body["message"]),
    };
    let why = format!("DingTalk answered {code:.100}: {:.400}", text_of(message));
    Err(match code.as_str() {
        "" => reply.status_error(),
        "InvalidAuthentication" | "40014" | "42001" => Error::TokenRejected(why),
        "send.too.fast" | "130101" => TOO_FAST,
        _ if code.contains("QpsLimit") || reply.status.as_u16() == 429 => reply.rate_limit(None, true),
        _ if code == "-1" || reply.status.is_server_error() => Error::Outage(why),
        _ => Error::Refused(why),
    })
}
