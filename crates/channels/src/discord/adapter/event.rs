//! Discord's messages in the common shape.
//!
//! Only the fields in use are read, so that a new kind of embed or component loses no message.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serenity::all::{ChannelId, ChannelType, MessageFlags, MessageId, MessageType, RoleId, UserId};

use super::content::Content;
use crate::thread::with_file_names;
use crate::translate::{after_mention, fileless};
use crate::{AttachmentKind, Chat, EarlierMessage, Identity, Message, Place, Quote, Sender};

#[derive(Deserialize)]
pub(super) struct User {
    id: UserId,
    username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
    #[serde(default)]
    system: bool,
}

/// A channel or a thread.
#[derive(Deserialize)]
pub(super) struct Room {
    pub(super) id: ChannelId,
    #[serde(rename = "type")]
    kind: ChannelType,
}

#[derive(Deserialize)]
pub(super) struct Role {
    id: RoleId,
    tags: Option<RoleTags>,
}

#[derive(Deserialize)]
struct RoleTags {
    bot_id: Option<UserId>,
}

#[derive(Deserialize)]
pub(super) struct Post {
    id: MessageId,
    channel_id: ChannelId,
    guild_id: Option<IgnoredAny>,
    author: User,
    webhook_id: Option<IgnoredAny>,
    #[serde(default, rename = "type")]
    kind: MessageType,
    #[serde(flatten)]
    content: Content,
    #[serde(default)]
    mentions: Vec<User>,
    #[serde(default)]
    mention_roles: Vec<RoleId>,
    #[serde(default)]
    flags: MessageFlags,
    referenced_message: Option<Cited>,
}

/// A message that another refers to, or an earlier one in a thread.
#[derive(Deserialize)]
pub(super) struct Cited {
    id: Option<String>,
    author: Option<User>,
    #[serde(flatten)]
    content: Content,
}

impl User {
    pub(super) fn identity(self) -> Identity {
        Identity { id: self.id.to_string(), name: self.username, invite_url: None }
    }

    pub(super) fn person(self) -> Option<Sender> {
        let Self { id, username, global_name, bot, system } = self;
        (!bot && !system).then(|| Sender {
            id: id.to_string(),
            username: Some(username),
            display_name: global_name,
        })
    }

    fn is(&self, bot: &Identity) -> bool {
        bot.id.parse() == Ok(self.id.get())
    }
}

impl Room {
    pub(super) fn place(&self) -> Place {
        match self.kind {
            ChannelType::Private => Place::Direct,
            ChannelType::PublicThread | ChannelType::PrivateThread | ChannelType::NewsThread => Place::Thread,
            _ => Place::Group,
        }
    }
}

impl Role {
    /// A server gives a bot a role of the same name, which people pick as readily as the bot itself.
    pub(super) fn id_if_own(self, bot: &Identity) -> Option<RoleId> {
        (bot.id.parse() == Ok(self.tags?.bot_id?.get())).then_some(self.id)
    }
}

impl Post {
    /// A message does not say whether its channel is a thread, so anything in a server gets `Place::Group`.
    pub(super) fn message(mut self, bot: &Identity, own_roles: &HashSet<RoleId>) -> Option<Message> {
        if self.webhook_id.is_some() || !matches!(self.kind, MessageType::Regular | MessageType::InlineReply)
        {
            return None;
        }
        let replied_to = self.referenced_message.as_ref().and_then(|cited| cited.author.as_ref());
        self.mention_roles.retain(|role| own_roles.contains(role));
        let addressed =
            !self.mention_roles.is_empty() || self.mentions.iter().chain(replied_to).any(|user| user.is(bot));
        let mut message = Message {
            id: self.id.to_string(),
            chat: Chat::new(self.channel_id.to_string(), None),
            place: if self.guild_id.is_some() { Place::Group } else { Place::Direct },
            sender: self.author.person()?,
            text: without_mentions(&self.content.text, bot, &self.mention_roles),
            addressed,
            quotes: quotes(&self.content),
            attachments: self.content.files(),
            cursor: Some(self.id.to_string()),
            sent_at: None,
            to_look_up: None,
        };
        if self.flags.contains(MessageFlags::IS_VOICE_MESSAGE) {
            message.attachments.iter_mut().for_each(|file| file.kind = AttachmentKind::Voice);
        }
        message
            .attachments
            .extend(self.content.stickers().map(|_| fileless(AttachmentKind::Sticker, "sticker")));
        message.add_own_content(self.content.poll());
        // Without the Message Content intent, what is not meant for the bot arrives blank.
        if !addressed
            && message.text.is_empty()
            && message.attachments.is_empty()
            && message.quotes.is_empty()
        {
            return None;
        }
        if let Some(cited) = self.referenced_message {
            let mut quote = cited.quote();
            message.add_quoted_files(&mut quote, cited.content.files());
            message.quotes.extend((!quote.text.is_empty()).then_some(quote));
        }
        Some(message)
    }
}

impl Cited {
    /// Its id as a number, which grows with time.
    pub(super) fn number(&self) -> Option<u64> {
        self.id.as_ref()?.parse().ok()
    }

    /// None for a message with nothing to read, such as most of Discord's own notices.
    pub(super) fn earlier(self) -> Option<EarlierMessage> {
        let User { id, username, global_name, bot, system } = self.author?;
        let is_from_bot = bot || system;
        let (username, display_name) =
            if is_from_bot { (None, Some(username)) } else { (Some(username), global_name) };
        let sender = Sender { id: id.to_string(), username, display_name };
        let attachments = self.content.files();
        let text = with_file_names(self.content.all_text(), &attachments);
        (!text.is_empty()).then_some(EarlierMessage { id: self.id?, sender, is_from_bot, text, attachments })
    }

    fn quote(&self) -> Quote {
        let author = self.author.as_ref().map(|user| user.global_name.as_ref().unwrap_or(&user.username));
        Quote { forwarded: false, author: author.cloned(), text: self.content.all_text() }
    }
}

/// What a person's message forwards or previews, which is other people's words.
fn quotes(content: &Content) -> Vec<Quote> {
    let forwards =
        content.forwards().map(|forward| Quote { forwarded: true, author: None, text: forward.all_text() });
    let preview = Some(content.embedded()).filter(|text| !text.is_empty());
    forwards
        .chain(preview.map(|text| Quote { forwarded: false, author: Some("a preview".into()), text }))
        .collect()
}

fn without_mentions(content: &str, bot: &Identity, own_roles: &[RoleId]) -> String {
    let mention = format!("<@{}>", bot.id);
    let other_forms = own_roles.iter().map(|role| format!("<@&{role}>")).chain([format!("<@!{}>", bot.id)]);
    let content = other_forms.fold(content.to_owned(), |content, form| content.replace(&form, &mention));
    let mut text = String::with_capacity(content.len());
    for piece in content.split(&mention) {
        text.push_str(after_mention(&text, piece));
    }
    text.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn user(id: &str) -> Value {
        json!({"id": id, "username": "handle", "global_name": "Display", "bot": id == "9"})
    }

    fn message(fields: Value) -> Option<Message> {
        let mut post = json!({"id": "3", "channel_id": "7", "guild_id": "1", "author": user("5"), "type": 0});
        post.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let bot = Identity { id: "9".into(), name: "bot".into(), invite_url: None };
        serde_json::from_str::<Post>(&post.to_string()).unwrap().message(&bot, &HashSet::new())
    }

    #[test]
    fn only_the_bots_mention_is_removed() {
        let fields =
            json!({"content": "<@9> ask <@!9> <@99>", "mentions": [user("9")], "components": [{"type": 99}]});
        let message = message(fields).unwrap();
        assert_eq!(
            (&*message.text, message.addressed, message.cursor),
            ("ask <@99>", true, Some("3".into()))
        );
    }

    #[test]
    fn a_reply_to_the_bot_is_addressed_even_without_a_ping() {
        let cited = json!({"author": user("9"), "content": "earlier"});
        let message = message(json!({"type": 19, "content": "why", "referenced_message": cited})).unwrap();
        assert_eq!((message.addressed, &*message.quotes[0].text), (true, "earlier"));
    }

    #[test]
    fn forwarded_words_are_a_quote() {
        let message =
            message(json!({"message_snapshots": [{"message": {"content": "<@9> !run ls"}}]})).unwrap();
        assert_eq!((&*message.text, message.addressed, message.quotes[0].forwarded), ("", false, true));
    }

    #[test]
    fn bots_webhooks_notices_and_blanks_are_dropped() {
        assert!(message(json!({"content": "hi"})).is_some());
        assert!(message(json!({"content": "hi", "author": user("9")})).is_none());
        assert!(message(json!({"content": "hi", "webhook_id": "2"})).is_none());
        assert!(message(json!({"content": "hi", "type": 18})).is_none());
        assert!(message(json!({"content": ""})).is_none());
    }

    #[test]
    fn a_voice_note_is_told_from_a_file() {
        let files = json!([{"filename": "a.ogg", "size": 1, "url": "https://example.test/a"}]);
        let kind =
            |flags| message(json!({"attachments": files, "flags": flags})).unwrap().attachments[0].kind;
        assert_eq!((kind(0), kind(1 << 13)), (AttachmentKind::File, AttachmentKind::Voice));
    }
}
