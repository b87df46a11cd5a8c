//! The Messaging API's routes, and what their failures mean.

use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::translate::parse_id;
use crate::transport::http::{CALL_DEADLINE, Http, Reply};
use crate::{Chat, Endpoint, Error};

const ORIGIN: &str = "https://api.line.me";
const CONTENT_ORIGIN: &str = "https://api-data.line.me";
/// How often a file is asked for, a second apart, while LINE is still converting it.
const CONTENT_ATTEMPTS: usize = 60;
/// LINE reserves quota for a broadcast that is under way, and refuses pushes meanwhile.
const RESERVED_QUOTA_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Api {
    http: Http,
    content_origin: String,
    token: String,
}

#[derive(PartialEq)]
pub(super) enum Quota {
    Left,
    Spent,
}

impl Api {
    pub(super) fn new(token: &str, endpoint: Endpoint) -> Result<Self, Error> {
        // The token is in base64, so unlike other platforms' it may hold a slash.
        let token = token.trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::TokenRejected(
                "channel_access_token holds a character that no token has; copy it again".into(),
            ));
        }
        Ok(Self {
            http: Http::new("LINE", ORIGIN, endpoint)?,
            content_origin: endpoint.base_url.unwrap_or(CONTENT_ORIGIN).into(),
            token: token.into(),
        })
    }

    pub(super) async fn get(&self, route: &str) -> Result<Value, Error> {
        self.result(&self.fetch(self.http.client.get(self.url(route))).await?)
    }

    pub(super) async fn post(&self, route: &str, body: &Value) -> Result<Value, Error> {
        self.result(&self.fetch(self.request(route, body)).await?)
    }

    /// None if the token is spent or too old. LINE does not say which.
    pub(super) async fn reply(&self, token: &str, messages: &[Value]) -> Result<Option<Value>, Error> {
        let body = json!({"replyToken": token, "messages": messages});
        let reply = self.fetch(self.request("message/reply", &body)).await?;
        if reply.status == StatusCode::BAD_REQUEST && reason(&reply).contains("Invalid reply token") {
            return Ok(None);
        }
        self.result(&reply).map(Some)
    }

    /// A repeat with the same key and messages sends nothing.
    pub(super) async fn push(&self, chat: &Chat, messages: &[Value], key: &str) -> Result<Value, Error> {
        let body = json!({"to": chat.id, "messages": messages});
        let request = self.request("message/push", &body).header("X-Line-Retry-Key", retry_key(key, &body));
        let reply = self.fetch(request).await?;
        match reply.status {
            StatusCode::CONFLICT => Ok(reply.json().unwrap_or_default()),
            StatusCode::TOO_MANY_REQUESTS if reason(&reply).contains("monthly limit") => {
                // A push to a group costs one for each member, so what is left may never be enough.
                if super::is_direct(chat) && self.quota().await == Ok(Quota::Left) {
                    return Err(Error::RateLimited { wait: RESERVED_QUOTA_WAIT, all_chats: false });
                }
                Err(Error::ReplyWindowClosed(
                    "there is no reply token left, and LINE's monthly quota of push messages is used up"
                        .into(),
                ))
            }
            _ => self.result(&reply),
        }
    }

    pub(super) async fn quota(&self) -> Result<Quota, Error> {
        let Some(limit) = self.get("message/quota").await?["value"].as_u64() else { return Ok(Quota::Left) };
        let used = self.get("message/quota/consumption").await?["totalUsage"].as_u64();
        Ok(if used.is_some_and(|used| used < limit) { Quota::Left } else { Quota::Spent })
    }

    pub(super) async fn content(&self, message_id: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let url = format!("{}/v2/bot/message/{}/content", self.content_origin, parse_id::<u128>(message_id)?);
        for _ in 0..CONTENT_ATTEMPTS {
            let request = self.http.client.get(&url).bearer_auth(&self.token);
            let reply = self.http.download(request, max_bytes).await?;
            if reply.status != StatusCode::ACCEPTED {
                return Ok(reply.body);
            }
            sleep(Duration::from_secs(1)).await;
        }
        Err(Error::Refused("LINE is still preparing the file after a minute".into()))
    }

    fn url(&self, route: &str) -> String {
        format!("{}v2/bot/{route}", self.http.origin)
    }

    fn request(&self, route: &str, body: &Value) -> RequestBuilder {
        self.http.client.post(self.url(route)).json(body)
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<Reply, Error> {
        self.http.fetch(request.bearer_auth(&self.token), CALL_DEADLINE).await
    }

    fn result(&self, reply: &Reply) -> Result<Value, Error> {
        if reply.status.is_success() {
            return reply.json();
        }
        let (reason, request) = (reason(reply), reply.header("x-line-request-id").unwrap_or("unknown"));
        let why = format!("LINE said {:.200} (request {request:.40})", reason.replace(&self.token, "..."));
        Err(match reply.status.as_u16() {
            // Without a reason, the answer is a proxy's.
            _ if reason.is_empty() => reply.status_error(),
            401 | 403 => Error::TokenRejected(why),
            400 => Error::Refused(why),
            429 => reply.rate_limit(None, false),
            _ => reply.status_error(),
        })
    }
}

fn reason(reply: &Reply) -> String {
    let body: Value = reply.json().unwrap_or_default();
    let parts = [&body["message"], &body["details"][0]["message"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ")
}

/// LINE wants a UUID, and a new one whenever the body differs.
fn retry_key(key: &str, body: &Value) -> String {
    let hash = digest(&SHA256, format!("{key}{body}").as_bytes());
    let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}
