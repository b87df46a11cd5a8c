//! The [`Channel`] for DingTalk.

mod address;
mod api;
mod card;
mod event;
mod listener;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use self::address::{Target, open_webhook};
use self::api::{Api, TOO_FAST};
use super::markup::with_line_breaks;
use crate::description::Values;
use crate::translate::{items, text_of};
use crate::transport::opus;
use crate::transport::socket::Socket;
use crate::{
    Abilities, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, Outbound, Platform, Tone, Upload,
};

/// The title shows only in notifications and in the list of chats.
const TITLE_CHARS: usize = 40;
const MAX_VOICE_BYTES: u64 = 2_000_000;

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(DingTalk { api: Api::new(values, endpoint)? }))
}

struct DingTalk {
    api: Api,
}

impl DingTalk {
    /// DingTalk tells a robot neither its name nor an id other than its app's.
    fn bot(&self) -> Identity {
        Identity { id: self.api.client_id.clone(), name: self.api.client_id.clone(), invite_url: None }
    }

    /// Tries the webhook first, since it needs no permission. Such a message has no id.
    async fn send_markdown(&self, chat: &Chat, text: &str, plain: &str) -> Result<(), Error> {
        let title: String = plain.trim().chars().take(TITLE_CHARS).collect();
        let content = json!({"title": title, "text": text});
        if let Some(webhook) = open_webhook(chat) {
            match self.api.call_webhook(webhook, &json!({"msgtype": "markdown", "markdown": content})).await {
                result @ (Ok(()) | Err(Error::Outage(_))) => return result,
                Err(error) => tracing::info!("dingtalk: using the API, since the webhook failed: {error}"),
            }
        }
        self.send_by_api(chat, "sampleMarkdown", &content).await
    }

    /// Uploads a picture or a voice note, and returns the template and the content that show it. None for other files.
    async fn upload_media(&self, file: &Upload<'_>) -> Result<Option<(&'static str, Value)>, Error> {
        if matches!(file.extension().as_str(), "png" | "jpg" | "jpeg" | "gif" | "bmp") {
            return Ok(Some(("sampleImageMsg", json!({"photoURL": self.api.upload(file, "image").await?}))));
        }
        let Some(duration) = opus::duration(file, MAX_VOICE_BYTES).await else { return Ok(None) };
        let media_id = self.api.upload(file, "voice").await?;
        Ok(Some(("sampleAudio", json!({"mediaId": media_id, "duration": duration.as_millis().to_string()}))))
    }

    async fn send_by_api(&self, chat: &Chat, template: &str, content: &Value) -> Result<(), Error> {
        let (route, mut body) = match Target::of(&chat.id) {
            Target::Person(id) => ("robot/oToMessages/batchSend", json!({"userIds": [id]})),
            Target::Group(id) => ("robot/groupMessages/send", json!({"openConversationId": id})),
        };
        body["robotCode"] = json!(self.api.client_id);
        (body["msgKey"], body["msgParam"]) = (json!(template), json!(content.to_string()));
        let answer = self.api.call(Method::POST, route, &body).await?;
        if !items(&answer["invalidStaffIdList"]).is_empty() {
            return Err(Error::Refused("the person has left the organisation, or cannot use the app".into()));
        }
        if items(&answer["flowControlledStaffIdList"]).is_empty() { Ok(()) } else { Err(TOO_FAST) }
    }
}

#[async_trait]
impl Channel for DingTalk {
    fn platform(&self) -> Platform {
        Platform::DingTalk
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            // Each edit counts against a monthly quota.
            edit_interval: Duration::from_secs(2),
            max_upload_bytes: 20_000_000,
            can_edit: true,
            has_buttons: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        self.api.check_secret().await.map(|()| self.bot())
    }

    /// This socket subscribes to no messages, so it takes none from a running gateway.
    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let url = self.api.socket_url(&[("SYSTEM", "ping")]).await?;
        Ok(Vec::from_iter(Socket::probe(&self.api.http, &url).await))
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        listener::listen(&self.api, &self.bot(), &*inbox).await
    }

    /// DingTalk never refuses markup, so the plain form is never asked for.
    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        let mut text = with_line_breaks(&message.part.markup);
        if message.tone == Tone::Preview || !message.buttons.is_empty() {
            match card::send(&self.api, chat, &text, message.buttons, key).await {
                Err(Error::Refused(why)) if !message.buttons.is_empty() => {
                    tracing::warn!("dingtalk: buttons need the permission Card.Instance.Write: {why}");
                }
                result => return result,
            }
            // Each button has a chat command of the same name.
            let commands: Vec<_> = message.buttons.iter().map(|button| button.label.to_lowercase()).collect();
            text.push_str(&format!("\n\nAnswer with `/{}`.", commands.join("` or `/")));
        }
        self.send_markdown(chat, &text, &message.part.plain).await.map(|()| String::new())
    }

    async fn edit(&self, _chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        card::update(&self.api, id, &with_line_breaks(&message.part.markup), message.buttons).await
    }

    /// A card cannot be recalled, so it is emptied.
    async fn delete(&self, _chat: &Chat, id: &str) -> Result<(), Error> {
        card::update(&self.api, id, "…", &[]).await
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        file.refuse_if_empty("DingTalk")?;
        match self.upload_media(file).await {
            Ok(Some((template, content))) => return self.send_by_api(chat, template, &content).await,
            // What is refused as a picture or a voice note may still go as a file.
            Ok(None) | Err(Error::Refused(_) | Error::TooLarge) => {}
            Err(error) => return Err(error),
        }
        let (media_id, extension) = (self.api.upload(file, "file").await?, file.extension());
        let file_type = if extension.is_empty() { "bin" } else { &extension };
        let content = json!({"mediaId": media_id, "fileName": file.name, "fileType": file_type});
        self.send_by_api(chat, "sampleFile", &content).await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let body = json!({"robotCode": self.api.client_id, "downloadCode": reference});
        let answer = self.api.call(Method::POST, "robot/messageFiles/download", &body).await?;
        let http = &self.api.http;
        Ok(http.download(http.client.get(text_of(&answer["downloadUrl"])), max_bytes).await?.body)
    }
}
