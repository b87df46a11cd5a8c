//! Telegram's updates as events: who wrote, where, and in reply to what.
//!
//! Only the fields in use are read. teloxide's own `Message` loses its text to any unknown entity.

use serde::Deserialize;
use serde_json::Value;
use teloxide::types::{CallbackQueryId, User};

use super::content::Content;
use crate::registry::telegram::SHARED_IDS;
use crate::translate::{items, parse, quoted_file, text_of};
use crate::{AttachmentKind, Chat, Event, Identity, Message, Place, Press, Quote, Sender};

const MAX_TEXT_UNITS: usize = 4_096;
/// Clients cut a long paste at a break in the second half of a message.
const SHORTEST_CUT_UNITS: usize = MAX_TEXT_UNITS / 2;
/// The most by which the dates of two parts of a paste differ.
pub(super) const MAX_PASTE_GAP_SECONDS: u64 = 1;

#[derive(Deserialize)]
pub(super) struct Update {
    pub(super) update_id: i32,
    message: Option<Box<Post>>,
    callback_query: Option<Box<Query>>,
}

#[derive(Deserialize)]
struct Query {
    id: CallbackQueryId,
    from: User,
    message: Option<Post>,
    data: Option<String>,
}

#[derive(Deserialize)]
struct Post {
    message_id: i64,
    #[serde(default)]
    date: u64,
    chat: Room,
    from: Option<User>,
    sender_chat: Option<Room>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
    reply_to_message: Option<Box<Post>>,
    /// A message of another chat that this one replies to. Its words come only as `quote`.
    external_reply: Option<Value>,
    /// The passage that the sender picked from the message replied to.
    quote: Option<Value>,
    forward_origin: Option<Origin>,
    media_group_id: Option<String>,
    /// All other fields, as an object.
    #[serde(flatten)]
    content: Value,
}

#[derive(Deserialize)]
struct Room {
    id: i64,
    #[serde(default, rename = "type")]
    kind: String,
    title: Option<String>,
}

#[derive(Deserialize)]
struct Origin {
    sender_user: Option<User>,
    sender_user_name: Option<String>,
    #[serde(alias = "sender_chat")]
    chat: Option<Room>,
}

impl Update {
    /// An unreadable update is kept as its bare id, so that the offset moves past it.
    pub(super) fn parse(json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Bare {
            update_id: i32,
        }
        parse("telegram", json).or_else(|| {
            let Bare { update_id } = serde_json::from_str(json).ok()?;
            Some(Self { update_id, message: None, callback_query: None })
        })
    }

    pub(super) fn chat(&self) -> Option<i64> {
        Some(self.message.as_ref()?.chat.id)
    }

    pub(super) fn album(&self) -> Option<&str> {
        self.message.as_ref()?.media_group_id.as_deref()
    }

    pub(super) fn press_id(&self) -> Option<CallbackQueryId> {
        Some(self.callback_query.as_ref()?.id.clone())
    }

    /// Whether it is long enough to be a part of a paste, with more to follow.
    pub(super) fn may_be_cut(&self) -> bool {
        self.message
            .as_ref()
            .and_then(|post| post.typed())
            .is_some_and(|text| units(text) >= SHORTEST_CUT_UNITS)
    }

    /// Whether both are messages by the same person in the same chat and topic.
    pub(super) fn has_source_of(&self, other: &Self) -> bool {
        let source = |update: &Self| {
            let post = update.message.as_ref()?;
            Some((post.chat.id, post.topic(), post.from.as_ref()?.id))
        };
        source(self).is_some_and(|own| Some(own) == source(other))
    }

    /// Whether it is the next part of a paste, given the message before it from the same source.
    pub(super) fn continues(&self, previous: &Self) -> bool {
        let (Some(post), Some(before)) = (&self.message, &previous.message) else { return false };
        let is_lone_command =
            |text: &str| text.strip_prefix('/').is_some_and(|rest| rest.split('@').all(is_name));
        let replied = |post: &Post| post.replied().map(|replied| replied.message_id);
        previous.may_be_cut()
            && post.typed().is_some_and(|text| !is_lone_command(text))
            && post.message_id > before.message_id
            && post.date.abs_diff(before.date) <= MAX_PASTE_GAP_SECONDS
            && replied(post).is_none_or(|id| Some(id) == replied(before))
    }
}

/// The parts of an album or a paste become one message, under the id of the first.
pub(super) fn event(parts: Vec<Update>, bot: &Identity) -> Option<Event> {
    let mut parts = parts.into_iter();
    let first = parts.next()?;
    if let Some(query) = first.callback_query {
        return query.press().map(Event::Press);
    }
    let post = first.message?;
    let moved = |from: i64, to: i64| Some(Event::ChatMoved { from: from.to_string(), to: to.to_string() });
    match (post.migrate_from_chat_id, post.migrate_to_chat_id) {
        (Some(from), _) => moved(from, post.chat.id),
        (_, Some(to)) => moved(post.chat.id, to),
        _ => {
            let later: Vec<_> = parts.filter_map(|part| Some(*part.message?)).collect();
            post.message(&later, bot).map(Event::Message)
        }
    }
}

impl Query {
    fn press(self) -> Option<Press> {
        let (chat, place) = self.message?.whereabouts();
        let id = format!("press:{}", self.id.0);
        Some(Press { id, chat, place, sender: person(self.from)?, payload: self.data? })
    }
}

impl Post {
    fn message(&self, later_parts: &[Self], bot: &Identity) -> Option<Message> {
        let sender = person(self.from.clone().filter(|_| self.sender_chat.is_none())?)?;
        let is_forward = self.forward_origin.is_some();
        let Content { text, mut attachments, mentions_bot } =
            self.content_with(later_parts, (!is_forward).then_some(bot));
        if text.is_empty() && attachments.is_empty() && !mentions_bot {
            return None;
        }
        let mut quotes = Vec::new();
        if let Some((author, quoted)) = self.quoted() {
            quotes.push(Quote { forwarded: false, author, text: quoted.text });
            attachments.extend(quoted.attachments.into_iter().map(quoted_file));
        }
        let (text, commands_bot) = if is_forward {
            attachments.iter_mut().for_each(|file| file.quoted = true);
            quotes.push(Quote { forwarded: true, author: self.author(), text });
            (String::new(), false)
        } else {
            own_words(&text, bot)?
        };
        let replies_to_bot = self
            .replied()
            .and_then(|post| post.from.as_ref())
            .is_some_and(|user| bot.id.parse() == Ok(user.id.0));
        let (id, addressed) = (self.message_id.to_string(), mentions_bot || commands_bot || replies_to_bot);
        let (chat, place) = self.whereabouts();
        Some(Message {
            id,
            chat,
            place,
            sender,
            text,
            addressed,
            quotes,
            attachments,
            cursor: None,
            sent_at: None,
            to_look_up: None,
        })
    }

    fn content_with(&self, later_parts: &[Self], bot: Option<&Identity>) -> Content {
        let mut whole = Content::of(&self.content, bot);
        for (before, part) in [self].into_iter().chain(later_parts).zip(later_parts) {
            let next = Content::of(&part.content, bot);
            // A full message was cut wherever the limit fell. A shorter one lost the break at which it ends.
            if before.typed().is_some_and(|text| units(text) >= MAX_TEXT_UNITS) {
                whole.text.push_str(&next.text);
            } else {
                whole.push_line(&next.text);
            }
            whole.attachments.extend(next.attachments);
            whole.mentions_bot |= next.mentions_bot;
        }
        whole
    }

    /// The author and the content of the message that this one replies to.
    fn quoted(&self) -> Option<(Option<String>, Content)> {
        let (author, message) = match (self.replied(), &self.external_reply) {
            (Some(post), _) => (post.author(), &post.content),
            (_, Some(reply)) => {
                (Origin::deserialize(&reply["origin"]).ok().and_then(|origin| origin.name()), reply)
            }
            _ => (None, self.quote.as_ref()?),
        };
        let mut content = Content::of(message, None);
        if let Some(passage) = &self.quote {
            content.text = Content::of(passage, None).text;
        }
        for file in std::mem::take(&mut content.attachments) {
            match file.kind {
                AttachmentKind::Other if self.quote.is_some() => {}
                AttachmentKind::Other => content.push_line("[A kind of message that cannot be read]"),
                AttachmentKind::Sticker => {
                    content.push_line(&format!("[Sticker {}]", text_of(&message["sticker"]["emoji"])))
                }
                _ => {
                    if items(&message["rich_message"]["blocks"]).is_empty() {
                        content.push_line(&format!("[File: {}]", file.name));
                    }
                    content.attachments.push(file);
                }
            }
        }
        (!content.text.is_empty()).then_some((author, content))
    }

    /// The sender's own text, if it is a plain text message.
    fn typed(&self) -> Option<&str> {
        self.content["text"].as_str().filter(|_| self.forward_origin.is_none())
    }

    fn topic(&self) -> Option<i64> {
        // Plain chains of replies have a thread id too, but nothing can be sent to it.
        self.message_thread_id.filter(|_| self.is_topic_message)
    }

    fn whereabouts(&self) -> (Chat, Place) {
        let chat = Chat::new(self.chat.id.to_string(), self.topic().map(|id| id.to_string()));
        (chat, if self.chat.kind == "private" { Place::Direct } else { Place::Group })
    }

    /// Every message in a topic looks like a reply to the one that opened it.
    fn replied(&self) -> Option<&Self> {
        let replied = self.reply_to_message.as_deref()?;
        (replied.content["forum_topic_created"].is_null() && self.topic() != Some(replied.message_id))
            .then_some(replied)
    }

    fn author(&self) -> Option<String> {
        self.forward_origin
            .as_ref()
            .map_or_else(|| name(self.sender_chat.as_ref(), self.from.as_ref()), Origin::name)
    }
}

impl Origin {
    fn name(&self) -> Option<String> {
        self.sender_user_name.clone().or_else(|| name(self.chat.as_ref(), self.sender_user.as_ref()))
    }
}

fn name(room: Option<&Room>, user: Option<&User>) -> Option<String> {
    room.and_then(|room| room.title.clone()).or_else(|| user.map(User::full_name))
}

fn person(user: User) -> Option<Sender> {
    (!user.is_bot && !SHARED_IDS.contains(&user.id.0)).then(|| Sender {
        id: user.id.to_string(),
        display_name: Some(user.full_name()),
        username: user.username,
    })
}

/// The text with `/cmd@bot` as `/cmd`, and whether it had that form. `None` for another bot's command.
fn own_words(text: &str, bot: &Identity) -> Option<(String, bool)> {
    let text = text.trim();
    let (first, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    match first.strip_prefix('/').and_then(|command| command.split_once('@')) {
        Some((command, target)) if is_name(command) && is_name(target) => {
            target.eq_ignore_ascii_case(&bot.name).then(|| (format!("/{command}{rest}"), true))
        }
        _ => Some((text.to_owned(), false)),
    }
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

#[cfg(test)]
mod tests;
