//! The [`Channel`] for Discord.

mod api;
mod backlog;
mod content;
mod event;
mod gateway;
mod interaction;
mod limits;
mod thread;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::multipart::Form;
use serde::Deserialize;
use serenity::all::{
    ApplicationFlags, ApplicationId, ButtonStyle, CommandOptionType, CreateActionRow, CreateAllowedMentions,
    CreateAttachment, CreateButton, CreateCommand, CreateCommandOption, CreateMessage, EditMessage,
    MessageFlags, MessageId, MessageReference, Nonce, Permissions,
};
use serenity::http::{LightMethod, Request, Route};

use self::api::{Api, with_json};
use self::backlog::Backlog;
use self::event::User;
use self::gateway::{Gateway, NO_CONTENT, NO_CONTENT_REMEDY};
use crate::translate::parse_id;
use crate::transport::http::file_part;
use crate::{
    Abilities, Button, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, MenuEntry, Outbound,
    Platform, Thread, Upload,
};

const MAX_CHARS: usize = 2000;
const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::SEND_MESSAGES_IN_THREADS)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::ADD_REACTIONS)
    .union(Permissions::READ_MESSAGE_HISTORY);
/// The emoji 👀, as it is written in a URL.
const EYES: &str = "%F0%9F%91%80";

/// A Discord bot. Nothing is sent until it is used.
pub fn discord(token: &str, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    let api = Arc::new(Api::new(token, endpoint)?);
    Ok(Box::new(Discord { api, gateway: Default::default(), backlog: Backlog::default() }))
}

struct Discord {
    api: Arc<Api>,
    gateway: tokio::sync::Mutex<Gateway>,
    backlog: Backlog,
}

#[derive(Deserialize)]
struct Application {
    id: ApplicationId,
    #[serde(default)]
    flags: ApplicationFlags,
    interactions_endpoint_url: Option<String>,
}

#[derive(Deserialize)]
struct Posted {
    id: MessageId,
}

impl Discord {
    async fn application(&self) -> Result<Application, Error> {
        self.api.get(Route::Oauth2ApplicationCurrent).await
    }
}

#[async_trait]
impl Channel for Discord {
    fn platform(&self) -> Platform {
        Platform::Discord
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_captions: true,
            edit_interval: Duration::from_secs(1),
            typing_interval: Duration::from_secs(8),
            max_upload_bytes: 10 << 20,
            can_edit: true,
            has_buttons: true,
            can_read_threads: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let user: User = self.api.get(Route::UserMe).await?;
        let invite_url = format!(
            "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands&permissions={}",
            self.application().await?.id,
            PERMISSIONS.bits()
        );
        Ok(Identity { invite_url: Some(invite_url), ..user.identity() })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let application = self.application().await?;
        let content =
            ApplicationFlags::GATEWAY_MESSAGE_CONTENT | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        let intent = (!application.flags.intersects(content)).then(|| Finding {
            fatal: false,
            problem: NO_CONTENT.into(),
            remedy: NO_CONTENT_REMEDY.into(),
        });
        let diverted = application.interactions_endpoint_url.filter(|url| !url.is_empty()).map(|_| Finding {
            fatal: false,
            problem: "buttons and slash commands go to an Interactions Endpoint URL instead of the bot"
                .into(),
            remedy: "clear it in the Developer Portal, under General Information".into(),
        });
        Ok(gateway::probe(&self.api).await?.into_iter().chain(intent).chain(diverted).collect())
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        self.gateway.lock().await.listen(&self.api, &self.backlog, &*inbox).await
    }

    async fn register_menu(&self, commands: &[MenuEntry]) -> Result<(), Error> {
        let route = Route::Commands { application_id: self.application().await?.id };
        let commands: Vec<_> = commands.iter().map(command).collect();
        self.api.call(with_json(route, LightMethod::Put, &commands)).await.map(drop)
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        let channel_id = parse_id(&chat.id)?;
        let route = Route::ChannelMessages { channel_id };
        let mut body = new_message(key).content(content(message)).components(rows(message.buttons));
        if let Some(id) = message.reply_to {
            let asked = MessageReference::from((channel_id, parse_id::<MessageId>(id)?));
            body = body.reference_message(asked.fail_if_not_exists(false));
        }
        let Posted { id } = self.api.call(with_json(route, LightMethod::Post, &body)).await?.json()?;
        Ok(id.to_string())
    }

    async fn edit(&self, chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        let body = EditMessage::new()
            .content(content(message))
            .components(rows(message.buttons))
            .allowed_mentions(CreateAllowedMentions::new())
            .flags(MessageFlags::SUPPRESS_EMBEDS);
        self.api.call(with_json(message_route(chat, id)?, LightMethod::Patch, &body)).await.map(drop)
    }

    async fn delete(&self, chat: &Chat, id: &str) -> Result<(), Error> {
        self.api.call(Request::new(message_route(chat, id)?, LightMethod::Delete)).await.map(drop)
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        let route = Route::ChannelTyping { channel_id: parse_id(&chat.id)? };
        self.api.call(Request::new(route, LightMethod::Post)).await.map(drop)
    }

    async fn react(&self, chat: &Chat, message_id: &str) -> Result<(), Error> {
        let (channel_id, message_id) = (parse_id(&chat.id)?, parse_id(message_id)?);
        let route = Route::ChannelMessageReactionMe { channel_id, message_id, reaction: EYES };
        self.api.call(Request::new(route, LightMethod::Put)).await.map(drop)
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, key: &str) -> Result<(), Error> {
        let route = Route::ChannelMessages { channel_id: parse_id(&chat.id)? };
        // The JSON only lists the file, so it needs none of the bytes.
        let mut listing = new_message(key).add_file(CreateAttachment::bytes([], file.name));
        if let Some(caption) = file.caption {
            listing = listing.content(escape(caption));
        }
        let listing = serde_json::to_string(&listing).unwrap_or_default();
        let form = Form::new().text("payload_json", listing).part("files[0]", file_part(file));
        self.api.upload(route, form).await
    }

    async fn read_thread(&self, chat: &Chat, after: Option<&str>, before: &str) -> Result<Thread, Error> {
        thread::read(&self.api, parse_id(&chat.id)?, after.map(parse_id).transpose()?, parse_id(before)?)
            .await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        self.api.download(reference, max_bytes).await
    }
}

fn message_route(chat: &Chat, id: &str) -> Result<Route<'static>, Error> {
    Ok(Route::ChannelMessage { channel_id: parse_id(&chat.id)?, message_id: parse_id(id)? })
}

/// A message that pings nobody, previews no link, and is posted once however often it is sent.
fn new_message(key: &str) -> CreateMessage {
    CreateMessage::new()
        .allowed_mentions(CreateAllowedMentions::new())
        .flags(MessageFlags::SUPPRESS_EMBEDS)
        .nonce(Nonce::String(key.to_owned()))
        .enforce_nonce(true)
}

/// Discord has no plain mode, so plain text is escaped. Where that is too long, the markup says the same.
fn content(message: &Outbound<'_>) -> String {
    let plain = message.plain.then(|| escape(&message.part.plain));
    plain.filter(|text| text.chars().count() <= MAX_CHARS).unwrap_or_else(|| message.part.markup.clone())
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let is_link = word.starts_with("https://") || word.starts_with("http://");
        for character in word.chars() {
            if !is_link && "\\*_~`|<>[#".contains(character) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
    }
    escaped
}

fn rows(buttons: &[Button]) -> Vec<CreateActionRow> {
    let row = buttons.iter().enumerate().map(|(at, button)| {
        let style = match at {
            0 => ButtonStyle::Success,
            _ if at + 1 == buttons.len() => ButtonStyle::Danger,
            _ => ButtonStyle::Secondary,
        };
        CreateButton::new(&button.payload).label(button.label).style(style)
    });
    Vec::from_iter((!buttons.is_empty()).then(|| CreateActionRow::Buttons(row.collect())))
}

fn command(entry: &MenuEntry) -> CreateCommand {
    let option = |name: &str| CreateCommandOption::new(CommandOptionType::String, name.to_lowercase(), name);
    CreateCommand::new(entry.name)
        .description(entry.description)
        .set_options(Vec::from_iter(entry.argument.map(option)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_message_pings_nobody_and_is_idempotent() {
        let body = serde_json::to_value(new_message("k1")).unwrap();
        assert_eq!(body["allowed_mentions"]["parse"], serde_json::json!([]));
        assert_eq!(
            (&body["nonce"], &body["enforce_nonce"], &body["flags"]),
            (&"k1".into(), &true.into(), &4.into())
        );
    }

    #[test]
    fn plain_text_is_escaped_except_in_links() {
        assert_eq!(escape("*a* https://example.test/a_b"), r"\*a\* https://example.test/a_b");
    }
}
