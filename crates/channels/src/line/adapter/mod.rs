//! An answer uses the free reply token of its message. Without a usable one it is pushed, which costs quota.

mod api;
mod event;
mod message;
mod recent;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::{Api, Quota};
use self::recent::Recent;
use crate::description::Values;
use crate::translate::items;
use crate::transport::signature;
use crate::{
    Abilities, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, Outbound, Platform, Webhook,
    WebhookRequest,
};

const LOADING_SECONDS: u64 = 20;

struct Line {
    api: Api,
    channel_secret: String,
    spent_tokens: Recent,
    /// A quote names only a message's id, so these tell whether it replies to the bot.
    own_messages: Recent,
}

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(Line {
        api: Api::new(values.get("channel_access_token"), endpoint)?,
        channel_secret: values.get("channel_secret").trim().into(),
        spent_tokens: Recent::default(),
        own_messages: Recent::default(),
    }))
}

impl Line {
    /// Returns the id of the first message.
    async fn post(&self, chat: &Chat, messages: &[Outbound<'_>], key: &str) -> Result<String, Error> {
        let messages: Vec<_> = messages.iter().map(|each| message::object(each, is_direct(chat))).collect();
        let sent = match self.reply(chat, &messages).await? {
            Some(sent) => sent,
            None => self.api.push(chat, &messages, key).await?,
        };
        let ids: Vec<_> =
            items(&sent["sentMessages"]).iter().filter_map(|each| each["id"].as_str()).collect();
        ids.iter().for_each(|id| self.own_messages.add(id));
        Ok(ids.first().copied().unwrap_or_default().into())
    }

    /// None if the chat has no reply token that still works.
    async fn reply(&self, chat: &Chat, messages: &[Value]) -> Result<Option<Value>, Error> {
        let Some(token) = chat.reply_token.as_deref().filter(|token| !self.spent_tokens.contains(token))
        else {
            return Ok(None);
        };
        let sent = self.api.reply(token, messages).await?;
        self.spent_tokens.add(token);
        Ok(sent)
    }
}

fn is_direct(chat: &Chat) -> bool {
    chat.id.starts_with('U')
}

#[async_trait]
impl Channel for Line {
    fn platform(&self) -> Platform {
        Platform::Line
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            typing_interval: Duration::from_secs(LOADING_SECONDS - 2),
            has_buttons: true,
            messages_per_send: 5,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let bot = self.api.get("info").await?;
        let id = bot["userId"].as_str().ok_or_else(|| Error::Outage("LINE did not name the bot".into()))?;
        Ok(Identity {
            id: id.into(),
            name: bot["displayName"].as_str().unwrap_or(id).into(),
            invite_url: bot["basicId"]
                .as_str()
                .map(|basic_id| format!("https://line.me/R/ti/p/{}", basic_id.replace('@', "%40"))),
        })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::new();
        let is_webhook_on = match self.api.get("channel/webhook/endpoint").await {
            Ok(webhook) => webhook["active"] == true,
            // LINE answers 404 until a URL is saved.
            Err(Error::Refused(_)) => false,
            Err(error) => return Err(error),
        };
        if !is_webhook_on {
            findings.push(Finding {
                // The set-up has to go on, since it opens the port with which LINE verifies the URL.
                fatal: false,
                problem: "the webhook is not set or is off, so no message will arrive".into(),
                remedy: "under Messaging API in the LINE Developers Console, enter its URL and turn on Use webhook"
                    .into(),
            });
        }
        if self.api.quota().await? == Quota::Spent {
            findings.push(Finding {
                fatal: false,
                problem:
                    "this month's push messages are used up, so late answers wait until the person writes"
                        .into(),
                remedy: "wait for the next month, or change the account's plan".into(),
            });
        }
        Ok(findings)
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        inbox.connected(&self.identify().await?);
        std::future::pending().await
    }

    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Webhook {
        if !signature::is_base64_hmac(&self.channel_secret, request.body, request.header("x-line-signature"))
        {
            return Webhook::Unauthorized;
        }
        let body: Value = serde_json::from_slice(request.body).unwrap_or_default();
        let Some(events) = body["events"].as_array() else { return Webhook::Malformed };
        Webhook::Events(events.iter().filter_map(|each| event::translate(each, &self.own_messages)).collect())
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        self.post(chat, &[*message], key).await
    }

    async fn send_together(&self, chat: &Chat, messages: &[Outbound<'_>], key: &str) -> Result<(), Error> {
        self.post(chat, messages, key).await.map(drop)
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        let body = json!({"chatId": chat.id, "loadingSeconds": LOADING_SECONDS});
        self.api.post("chat/loading/start", &body).await.map(drop)
    }

    fn shows_typing(&self, chat: &Chat) -> bool {
        is_direct(chat)
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        self.api.content(reference, max_bytes).await
    }
}
