//! The [`Channel`] for Feishu and Lark.

mod api;
mod card;
mod content;
mod event;
mod history;
mod listener;
mod origin;
mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::api::Api;
use self::card::card;
use self::content::FORWARDED;
use self::history::History;
use self::origin::Origin;
use super::markup::without_mentions;
use crate::description::Values;
use crate::translate::{quoted_file, text_of, unreadable_quote};
use crate::transport::socket::Socket;
use crate::{
    Abilities, Attachment, AttachmentKind, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, Message,
    Outbound, Platform, Quote, Thread, Upload,
};

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(Feishu { api: Api::new(values, endpoint)?, bot: OnceCell::new() }))
}

struct Feishu {
    api: Api,
    /// Kept across connections, since each call counts against a monthly quota.
    bot: OnceCell<Identity>,
}

impl Feishu {
    async fn post(&self, chat: &Chat, kind: &str, content: &Value, key: &str) -> Result<String, Error> {
        let mut body = json!({"msg_type": kind, "content": content.to_string(), "uuid": key});
        let id_of = |answer: Value| text_of(&answer["data"]["message_id"]).to_owned();
        if chat.thread.is_some() {
            // Only a reply gets into a thread. If nothing is left to reply to, the message goes to the chat.
            let Origin { message, root, .. } = Origin::of(chat);
            for target in [message].into_iter().chain(root).filter(|id| !id.is_empty()) {
                let route = ["im", "v1", "messages", target.as_str(), "reply"];
                match self.api.call(|| self.api.request(Method::POST, &route).json(&body)).await {
                    Err(Error::MessageGone) => {}
                    result => return result.map(id_of),
                }
            }
        }
        body["receive_id"] = json!(chat.id);
        let request = || self.api.request(Method::POST, &["im", "v1", "messages"]);
        self.api.call(|| request().query(&[("receive_id_type", "chat_id")]).json(&body)).await.map(id_of)
    }

    async fn bot(&self) -> Result<&Identity, Error> {
        self.bot.get_or_try_init(|| self.identify()).await
    }

    async fn history(&self) -> Result<History<'_>, Error> {
        Ok(History { api: &self.api, bot_id: &self.bot().await?.id })
    }
}

#[async_trait]
impl Channel for Feishu {
    fn platform(&self) -> Platform {
        Platform::Feishu
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            max_upload_bytes: upload::MAX_BYTES,
            can_edit: true,
            has_buttons: true,
            can_read_threads: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let answer = self.api.call(|| self.api.request(Method::GET, &["bot", "v3", "info"])).await?;
        match ["open_id", "app_name"].map(|field| text_of(&answer["bot"][field])) {
            ["", _] => {
                Err(Error::Refused("the app has no bot; add the Bot feature and publish a version".into()))
            }
            [id, name] => Ok(Identity { id: id.into(), name: name.into(), invite_url: None }),
        }
    }

    /// Feishu sends an event that nobody acknowledges again, so a running gateway still gets it.
    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let (url, _) = self.api.socket_address().await?;
        Ok(Vec::from_iter(Socket::probe(&self.api.http, &url).await))
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        listener::listen(&self.api, self.bot().await?, &*inbox).await
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        if message.plain && message.buttons.is_empty() {
            return self
                .post(chat, "text", &json!({"text": without_mentions(&message.part.plain)}), key)
                .await;
        }
        self.post(chat, "interactive", &card(chat, message), key).await
    }

    async fn edit(&self, chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        let body = json!({"content": card(chat, message).to_string()});
        self.api
            .call(|| self.api.request(Method::PATCH, &["im", "v1", "messages", id]).json(&body))
            .await
            .map(drop)
    }

    async fn delete(&self, _chat: &Chat, id: &str) -> Result<(), Error> {
        self.api.call(|| self.api.request(Method::DELETE, &["im", "v1", "messages", id])).await.map(drop)
    }

    fn shows_typing(&self, _chat: &Chat) -> bool {
        false
    }

    async fn react(&self, _chat: &Chat, message_id: &str) -> Result<(), Error> {
        let route = ["im", "v1", "messages", message_id, "reactions"];
        let body = json!({"reaction_type": {"emoji_type": "OnIt"}});
        self.api.call(|| self.api.request(Method::POST, &route).json(&body)).await.map(drop)
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, key: &str) -> Result<(), Error> {
        let (kind, content) = upload::upload(&self.api, file).await?;
        self.post(chat, kind, &content, key).await.map(drop)
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let [message, key, kind] = reference.split('/').collect::<Vec<_>>()[..] else {
            return Err(Error::Refused("Feishu has no such file".into()));
        };
        let route = ["im", "v1", "messages", message, "resources", key];
        self.api.download(|| self.api.request(Method::GET, &route).query(&[("type", kind)]), max_bytes).await
    }

    async fn read_thread(&self, chat: &Chat, after: Option<&str>, before: &str) -> Result<Thread, Error> {
        let Some(thread) = &chat.thread else { return Ok(Thread::default()) };
        self.history().await?.thread(thread, after, before).await
    }

    fn may_be_addressed(&self, message: &Message) -> bool {
        message.to_look_up.is_some()
    }

    /// An event only names the messages that it forwards or replies to.
    async fn look_up_details(&self, message: &mut Message) -> Result<(), Error> {
        let is_bundle = |file: &Attachment| file.kind == AttachmentKind::Other && file.name == FORWARDED;
        let forwarded = message.attachments.iter().any(is_bundle);
        let quoted = if forwarded { Some(message.id.clone()) } else { message.to_look_up.clone() };
        let Some(id) = quoted else { return Ok(()) };
        // It stays if the look-up fails, is given up, or finds no words.
        message.quotes.push(unreadable_quote(forwarded));
        let history = self.history().await?;
        let found = history.message(&id).await?;
        if found.iter().any(|earlier| !earlier.text.is_empty()) {
            message.quotes.pop();
        }
        message.addressed |=
            !forwarded && found.first().is_some_and(|parent| parent.sender.id == history.bot_id);
        for earlier in found.into_iter().filter(|earlier| !earlier.text.is_empty()) {
            message.attachments.retain(|file| !is_bundle(file));
            message.attachments.extend(earlier.attachments.into_iter().map(quoted_file));
            message.quotes.push(Quote { forwarded, author: None, text: earlier.text });
        }
        Ok(())
    }
}
