//! Telegram, by long polling.

mod api;
mod poll;
mod update;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use teloxide::payloads::{
    DeleteMessage, EditMessageText, GetFile, GetMe, GetWebhookInfo, SendChatAction, SendMessage,
    SetMyCommands,
};
use teloxide::types::{
    BotCommand, ChatAction, ChatId, File, FileId, InlineKeyboardButton, InlineKeyboardMarkup,
    LinkPreviewOptions, MessageId, ParseMode, ThreadId, User, WebhookInfo,
};

use self::api::Api;
use crate::translate::parse_id;
use crate::{
    Abilities, Button, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, MenuEntry, Outbound,
    Platform, Upload,
};

const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

/// A Telegram bot. Nothing is sent until it is used.
pub fn telegram(token: &str, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(Telegram { api: Arc::new(Api::new(token, endpoint)?) }))
}

struct Telegram {
    api: Arc<Api>,
}

#[derive(Deserialize)]
struct Me {
    #[serde(flatten)]
    user: User,
    #[serde(default)]
    can_read_all_group_messages: bool,
}

#[derive(Deserialize)]
struct Sent {
    message_id: i64,
}

#[async_trait]
impl Channel for Telegram {
    fn platform(&self) -> Platform {
        Platform::Telegram
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            edit_interval: Duration::from_secs(1),
            typing_interval: Duration::from_secs(4),
            max_upload_bytes: 50_000_000,
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let Me { user, .. } = self.api.call(&GetMe::new()).await?;
        let invite_url = user.username.as_ref().map(|name| format!("https://t.me/{name}"));
        Ok(Identity { id: user.id.to_string(), name: user.username.unwrap_or(user.first_name), invite_url })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let me: Me = self.api.call(&GetMe::new()).await?;
        let webhook: WebhookInfo = self.api.call(&GetWebhookInfo::new()).await?;
        let webhook = webhook.url.map(|_| Finding {
            fatal: true,
            problem: "a webhook is set, so Telegram hands out no messages".into(),
            remedy: api::WEBHOOK_REMEDY.into(),
        });
        let privacy = (!me.can_read_all_group_messages).then(|| Finding {
            fatal: false,
            problem: "privacy mode is on: in groups the bot gets commands and replies, but no mentions"
                .into(),
            remedy: "send /setprivacy to @BotFather, choose Disable, and add the bot to its groups again"
                .into(),
        });
        Ok(webhook.into_iter().chain(privacy).collect())
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        poll::listen(&self.api, &self.identify().await?, &*inbox).await
    }

    async fn register_menu(&self, commands: &[MenuEntry]) -> Result<(), Error> {
        let commands = commands.iter().map(|entry| BotCommand::new(entry.name, entry.description));
        self.api.run(&SetMyCommands::new(commands)).await
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, _key: &str) -> Result<String, Error> {
        let (text, parse_mode) = text(message);
        let request = SendMessage {
            message_thread_id: topic(chat)?,
            parse_mode,
            link_preview_options: Some(NO_PREVIEW),
            reply_markup: keyboard(message.buttons).map(Into::into),
            ..SendMessage::new(chat_id(chat)?, text)
        };
        Ok(self.api.call::<_, Sent>(&request).await?.message_id.to_string())
    }

    async fn edit(&self, chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        let (text, parse_mode) = text(message);
        let request = EditMessageText {
            parse_mode,
            link_preview_options: Some(NO_PREVIEW),
            reply_markup: keyboard(message.buttons),
            ..EditMessageText::new(chat_id(chat)?, MessageId(parse_id(id)?), text)
        };
        match self.api.run(&request).await {
            Err(Error::Refused(why)) if why.contains("message is not modified") => Ok(()),
            other => other,
        }
    }

    async fn delete(&self, chat: &Chat, id: &str) -> Result<(), Error> {
        self.api.run(&DeleteMessage::new(chat_id(chat)?, MessageId(parse_id(id)?))).await
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        let action = SendChatAction::new(chat_id(chat)?, ChatAction::Typing);
        self.api.run(&SendChatAction { message_thread_id: topic(chat)?, ..action }).await
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        if file.bytes.is_empty() {
            return Err(Error::Refused("Telegram takes no empty file".into()));
        }
        let mut form = Form::new().text("chat_id", chat.id.clone());
        if let Some(topic) = &chat.thread {
            form = form.text("message_thread_id", topic.clone());
        }
        // Images go as documents too, since a photo is compressed again.
        let document = Part::bytes(file.bytes.to_vec()).file_name(file.name.to_owned());
        self.api.send_document(form.part("document", document)).await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let file: File = self.api.call(&GetFile::new(FileId(reference.to_owned()))).await?;
        self.api.download(&file.path, max_bytes).await
    }
}

fn chat_id(chat: &Chat) -> Result<ChatId, Error> {
    parse_id(&chat.id).map(ChatId)
}

fn topic(chat: &Chat) -> Result<Option<ThreadId>, Error> {
    chat.thread.as_deref().map(|id| Ok(ThreadId(MessageId(parse_id(id)?)))).transpose()
}

fn text<'a>(message: &Outbound<'a>) -> (&'a str, Option<ParseMode>) {
    if message.plain { (&message.part.plain, None) } else { (&message.part.markup, Some(ParseMode::Html)) }
}

fn keyboard(buttons: &[Button]) -> Option<InlineKeyboardMarkup> {
    let row = buttons.iter().map(|button| InlineKeyboardButton::callback(button.label, &button.payload));
    (!buttons.is_empty()).then(|| InlineKeyboardMarkup::new([row]))
}
