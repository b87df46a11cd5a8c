//! QQ's HTTP API: the access token, and what each error code means.

use std::time::Duration;

use reqwest::header::AUTHORIZATION;
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::description::Values;
use crate::translate::number_of;
use crate::transport::access_token::AccessToken;
use crate::transport::http::{CALL_DEADLINE, Http, Reply};
use crate::{Endpoint, Error, Identity};

const ORIGIN: &str = "https://api.sgroup.qq.com";
const TOKEN_ORIGIN: &str = "https://bots.qq.com";
const STALE_TOKEN: u64 = 11244;

pub(super) struct Api {
    pub(super) http: Http,
    pub(super) token: AccessToken,
    credentials: Value,
}

/// QQ reports a failure by a code in the body, whatever the HTTP status.
pub(super) struct Answer {
    /// Zero if the body has none.
    pub(super) code: u64,
    body: Value,
    reply: Reply,
}

impl Api {
    pub(super) fn new(values: Values, endpoint: Endpoint) -> Result<Self, Error> {
        let credentials =
            json!({"appId": values.get("app_id").trim(), "clientSecret": values.get("app_secret").trim()});
        Ok(Self { http: Http::new("QQ", ORIGIN, endpoint)?, token: AccessToken::default(), credentials })
    }

    pub(super) async fn identity(&self) -> Result<Identity, Error> {
        let user = self.call(Method::GET, "/users/@me", None).await?.into_body()?;
        Ok(Identity { id: field(&user, "id")?, name: field(&user, "username")?, invite_url: None })
    }

    pub(super) async fn gateway_url(&self) -> Result<Url, Error> {
        let url = field(&self.call(Method::GET, "/gateway", None).await?.into_body()?, "url")?;
        Url::parse(&url).map_err(|_| Error::Outage("QQ named no usable gateway".into()))
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Answer, Error> {
        let mut url = self.http.origin.clone();
        url.set_path(path);
        let attempt = |token: String| {
            let request = self.http.client.request(method.clone(), url.clone());
            let request = request.header(AUTHORIZATION, format!("QQBot {token}"));
            async move {
                let answer = Answer::from(match body {
                    Some(body) if path.ends_with("/files") => self.http.upload(request.json(body)).await?,
                    Some(body) => self.http.fetch(request.json(body), CALL_DEADLINE).await?,
                    None => self.http.fetch_now(request, CALL_DEADLINE).await?,
                });
                if answer.code == STALE_TOKEN { Err(Error::TokenRejected(answer.why())) } else { Ok(answer) }
            }
        };
        self.token.call(|| self.fetch_token(), attempt).await
    }

    pub(super) async fn fetch_token(&self) -> Result<(String, Duration), Error> {
        // Tencent's API hosts, the sandbox among them, give out no tokens.
        let is_tencent = self.http.origin.host_str().is_some_and(|host| host.ends_with(".sgroup.qq.com"));
        let origin = if is_tencent { TOKEN_ORIGIN } else { self.http.origin.as_str().trim_end_matches('/') };
        let request =
            self.http.client.post(format!("{origin}/app/getAppAccessToken")).json(&self.credentials);
        let answer = Answer::from(self.http.fetch_now(request, CALL_DEADLINE).await?);
        match (answer.body["access_token"].as_str(), answer.code) {
            (Some(token), _) => {
                let seconds = number_of(&answer.body["expires_in"]).unwrap_or(60);
                Ok((token.into(), Duration::from_secs(seconds)))
            }
            (None, 100016 | 100007 | 10004) => {
                Err(Error::TokenRejected(format!("check app_id and app_secret ({})", answer.why())))
            }
            (None, _) => Err(Error::Outage(format!("no access token was given: {}", answer.why()))),
        }
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        let body: Value = reply.json().unwrap_or_default();
        let code = number_of(&body["code"]).or(number_of(&body["err_code"])).unwrap_or(0);
        Self { code, body, reply }
    }
}

impl Answer {
    pub(super) fn into_body(self) -> Result<Value, Error> {
        Err(match self.code {
            0 if self.reply.status.is_success() => return Ok(self.body),
            0 => self.reply.status_error(),
            // QQ names no wait.
            22009 => self.reply.rate_limit(Some(3.0), false),
            40034100 => self.reply.rate_limit(Some(15.0), false),
            40034011 | 40034127 | 50056 => Error::BadMarkup(self.why()),
            40034102 | 40034105 => Error::ReplyWindowClosed(self.why()),
            850031 => Error::TooLarge,
            _ if self.reply.status == 429 => self.reply.rate_limit(None, false),
            // These blame the request, even with HTTP 500.
            40_000_000..50_000_000 => Error::Refused(self.why()),
            _ if self.reply.status.is_server_error() => Error::Outage(self.why()),
            _ => Error::Refused(self.why()),
        })
    }

    fn why(&self) -> String {
        let message = self.body["message"].as_str().unwrap_or("no reason was given");
        format!("QQ answered with HTTP {} and code {}: {message:.200}", self.reply.status.as_u16(), self.code)
    }
}

pub(super) fn field(body: &Value, name: &str) -> Result<String, Error> {
    body[name].as_str().map(str::to_owned).ok_or_else(|| Error::Outage(format!("QQ's answer has no {name}")))
}
