//! The [`Channel`] for Telegram.

mod api;
mod content;
mod failure;
mod limits;
mod pieces;
mod poll;
mod rich;
mod update;
mod window;

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use teloxide::requests::Requester;
use teloxide::types::{
    BotCommand, ChatAction, ChatId, FileId, InlineKeyboardButton, InlineKeyboardMarkup, InputFile,
    LinkPreviewOptions, MessageId, ParseMode, ReactionType, ReplyParameters, ThreadId, User,
};
use tokio_util::io::StreamReader;

use self::api::Api;
use self::limits::Cost;
use crate::translate::parse_id;
use crate::{
    Abilities, Button, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, MenuEntry, Outbound,
    Platform, Tone, Upload,
};

const MAX_PHOTO_BYTES: u64 = 10_000_000;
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

#[derive(Deserialize)]
struct Webhook {
    url: Option<String>,
}

#[derive(Deserialize)]
struct Located {
    file_path: String,
}

#[async_trait]
impl Channel for Telegram {
    fn platform(&self) -> Platform {
        Platform::Telegram
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_captions: true,
            edit_interval: Duration::from_secs(1),
            typing_interval: Duration::from_secs(4),
            max_upload_bytes: 50_000_000,
            can_edit: true,
            has_buttons: true,
            ..Abilities::TEXT_ONLY
        }
    }

    fn edit_interval(&self, chat: &Chat) -> Duration {
        chat_id(chat).map_or(self.abilities().edit_interval, limits::edit_interval)
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let Me { user, .. } = self.api.call(self.api.bot.get_me()).await?;
        let invite_url = user.username.as_ref().map(|name| format!("https://t.me/{name}"));
        Ok(Identity { id: user.id.to_string(), name: user.username.unwrap_or(user.first_name), invite_url })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let me: Me = self.api.call(self.api.bot.get_me()).await?;
        let webhook: Webhook = self.api.call(self.api.bot.get_webhook_info()).await?;
        let webhook = webhook.url.filter(|url| !url.is_empty()).map(|_| Finding {
            fatal: true,
            problem: "a webhook is set, so Telegram hands out no messages".into(),
            remedy: failure::WEBHOOK_REMEDY.into(),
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
        let request = self.api.bot.set_my_commands(commands);
        self.api.call(request).await.map(|IgnoredAny| ())
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, _key: &str) -> Result<String, Error> {
        let (to, (text, parse_mode)) = (chat_id(chat)?, text(message));
        let mut request = self.api.bot.send_message(to, text);
        request.message_thread_id = topic(chat)?;
        request.parse_mode = parse_mode;
        request.link_preview_options = Some(NO_PREVIEW);
        request.reply_markup = keyboard(message.buttons).map(Into::into);
        if let Some(id) = message.reply_to {
            let asked = MessageId(parse_id(id)?);
            request.reply_parameters = Some(ReplyParameters::new(asked).allow_sending_without_reply());
        }
        let Sent { message_id } = self.api.call_in(to, cost(message), request).await?;
        Ok(message_id.to_string())
    }

    async fn edit(&self, chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        let (to, (text, parse_mode)) = (chat_id(chat)?, text(message));
        let mut request = self.api.bot.edit_message_text(to, MessageId(parse_id(id)?), text);
        request.parse_mode = parse_mode;
        request.link_preview_options = Some(NO_PREVIEW);
        request.reply_markup = keyboard(message.buttons);
        match self.api.call_in(to, cost(message), request).await {
            Err(Error::Refused(why)) if why.contains("message is not modified") => Ok(()),
            other => other.map(|IgnoredAny| ()),
        }
    }

    async fn delete(&self, chat: &Chat, id: &str) -> Result<(), Error> {
        let to = chat_id(chat)?;
        let request = self.api.bot.delete_message(to, MessageId(parse_id(id)?));
        self.api.call_in(to, Cost::Free, request).await.map(|IgnoredAny| ())
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        let to = chat_id(chat)?;
        let mut request = self.api.bot.send_chat_action(to, ChatAction::Typing);
        request.message_thread_id = topic(chat)?;
        self.api.call_in(to, Cost::Free, request).await.map(|IgnoredAny| ())
    }

    async fn react(&self, chat: &Chat, message_id: &str) -> Result<(), Error> {
        let to = chat_id(chat)?;
        let mut request = self.api.bot.set_message_reaction(to, MessageId(parse_id(message_id)?));
        request.reaction = Some(vec![ReactionType::Emoji { emoji: "👀".into() }]);
        self.api.call_in(to, Cost::Free, request).await.map(|IgnoredAny| ())
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        file.refuse_if_empty("Telegram")?;
        let (to, topic, caption) = (chat_id(chat)?, topic(chat)?, file.caption.map(str::to_owned));
        let content = || {
            InputFile::read(StreamReader::new(file.chunks().map_ok(Cursor::new)))
                .file_name(file.name.to_owned())
        };
        if is_photo(file) {
            let mut request = self.api.bot.send_photo(to, content());
            (request.message_thread_id, request.caption) = (topic, caption.clone());
            match self.api.upload(to, request).await {
                // Telegram refuses a photo that is damaged, very large or very narrow, but takes it as a document.
                Err(Error::Refused(_) | Error::TooLarge) => {}
                result => return result,
            }
        }
        let mut request = self.api.bot.send_document(to, content());
        (request.message_thread_id, request.caption) = (topic, caption);
        self.api.upload(to, request).await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let Located { file_path } =
            self.api.call(self.api.bot.get_file(FileId(reference.to_owned()))).await?;
        self.api.download(&file_path, max_bytes).await
    }
}

fn cost(message: &Outbound<'_>) -> Cost {
    if message.tone == Tone::Preview { Cost::Preview } else { Cost::Message }
}

fn is_photo(file: &Upload<'_>) -> bool {
    file.size() <= MAX_PHOTO_BYTES && matches!(file.extension().as_str(), "png" | "jpg" | "jpeg" | "webp")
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
