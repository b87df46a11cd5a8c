//! Telegram's updates as events.
//!
//! Only the fields in use are read. teloxide's own `Message` loses its text to any unknown entity.

use serde::Deserialize;
use serde::de::IgnoredAny;
use teloxide::types::{CallbackQueryId, User};

use crate::translate::{after_mention, fileless, parse};
use crate::{Attachment, AttachmentKind, Chat, Event, Identity, Message, Place, Press, Quote, Sender};

/// Accounts that many share: anonymous admins, channels, and a group's linked channel.
const STAND_INS: [u64; 3] = [1_087_968_824, 136_817_688, 777_000];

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
    chat: Room,
    from: Option<User>,
    sender_chat: Option<Room>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    forum_topic_created: Option<IgnoredAny>,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Box<Post>>,
    quote: Option<Excerpt>,
    forward_origin: Option<Origin>,
    media_group_id: Option<String>,
    #[serde(default)]
    photo: Vec<File>,
    document: Option<File>,
    audio: Option<File>,
    #[serde(alias = "video_note")]
    video: Option<File>,
    voice: Option<File>,
    sticker: Option<File>,
    location: Option<IgnoredAny>,
    contact: Option<IgnoredAny>,
    poll: Option<IgnoredAny>,
    #[serde(alias = "dice", alias = "game", alias = "checklist", alias = "paid_media")]
    story: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Room {
    id: i64,
    #[serde(default, rename = "type")]
    kind: String,
    title: Option<String>,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    url: Option<String>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Excerpt {
    text: String,
}

#[derive(Deserialize)]
struct Origin {
    sender_user: Option<User>,
    sender_user_name: Option<String>,
    #[serde(alias = "sender_chat")]
    chat: Option<Room>,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    file_size: Option<u64>,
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

    fn event(self, bot: &Identity) -> Option<Event> {
        if let Some(query) = self.callback_query {
            return query.press().map(Event::Press);
        }
        let post = self.message?;
        let moved =
            |from: i64, to: i64| Some(Event::ChatMoved { from: from.to_string(), to: to.to_string() });
        match (post.migrate_from_chat_id, post.migrate_to_chat_id) {
            (Some(from), _) => moved(from, post.chat.id),
            (_, Some(to)) => moved(post.chat.id, to),
            _ => post.message(bot).map(Event::Message),
        }
    }
}

/// The parts of an album become one message, under the id of the first.
pub(super) fn events(updates: Vec<Update>, bot: &Identity) -> Vec<Event> {
    let mut events = Vec::with_capacity(updates.len());
    let mut albums = std::collections::HashMap::new();
    for update in updates {
        let album = update.chat().zip(update.album().map(str::to_owned));
        let Some(event) = update.event(bot) else { continue };
        let at = album.map_or(events.len(), |album| *albums.entry(album).or_insert(events.len()));
        match (events.get_mut(at), event) {
            (Some(Event::Message(first)), Event::Message(part)) => merge(first, part),
            (_, event) => events.push(event),
        }
    }
    events
}

fn merge(album: &mut Message, part: Message) {
    if !album.text.is_empty() && !part.text.is_empty() {
        album.text.push('\n');
    }
    album.text.push_str(&part.text);
    album.addressed |= part.addressed;
    album.attachments.extend(part.attachments);
    for quote in part.quotes {
        if album.quotes.iter().all(|known| known.text != quote.text) {
            album.quotes.push(quote);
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
    fn message(mut self: Box<Self>, bot: &Identity) -> Option<Message> {
        let sender = person(self.from.take().filter(|_| self.sender_chat.is_none())?)?;
        let attachments: Vec<_> = self.attachment().into_iter().collect();
        if self.text.is_empty() && attachments.is_empty() {
            return None;
        }
        let (chat, place) = self.whereabouts();
        let replied = self.replied();
        let replies_to_bot = replied.and_then(|post| post.from.as_ref()).is_some_and(|user| is(user, bot));
        let quoted = self.quote.as_ref().map(|excerpt| &excerpt.text).or(replied.map(|post| &post.text));
        let author = replied.and_then(Self::author);
        let mut quotes = Vec::from_iter(quoted.filter(|text| !text.is_empty()).map(|text| Quote {
            forwarded: false,
            author,
            text: text.clone(),
        }));
        let (text, addressed) = if self.forward_origin.is_some() {
            quotes.push(Quote { forwarded: true, author: self.author(), text: self.text });
            (String::new(), false)
        } else {
            own_words(&self.text, &self.entities, bot)?
        };
        let (id, addressed) = (self.message_id.to_string(), addressed || replies_to_bot);
        Some(Message { id, chat, place, sender, text, addressed, quotes, attachments, cursor: None })
    }

    fn topic(&self) -> Option<i64> {
        // Plain chains of replies have a thread id too, but nothing can be sent to it.
        self.message_thread_id.filter(|_| self.is_topic_message)
    }

    fn whereabouts(&self) -> (Chat, Place) {
        let chat = Chat { id: self.chat.id.to_string(), thread: self.topic().map(|id| id.to_string()) };
        (chat, if self.chat.kind == "private" { Place::Direct } else { Place::Group })
    }

    /// Every message in a topic looks like a reply to the one that opened it.
    fn replied(&self) -> Option<&Self> {
        let replied = self.reply_to_message.as_deref()?;
        (replied.forum_topic_created.is_none() && self.topic() != Some(replied.message_id)).then_some(replied)
    }

    fn author(&self) -> Option<String> {
        let (user, room, name) = match &self.forward_origin {
            Some(origin) => (&origin.sender_user, &origin.chat, origin.sender_user_name.clone()),
            None => (&self.from, &self.sender_chat, None),
        };
        name.or_else(|| room.as_ref()?.title.clone()).or_else(|| user.as_ref().map(User::full_name))
    }

    fn attachment(&mut self) -> Option<Attachment> {
        let files = [
            (self.photo.pop(), AttachmentKind::File, "photo.jpg"),
            (self.document.take(), AttachmentKind::File, "file"),
            (self.audio.take(), AttachmentKind::File, "audio.mp3"),
            (self.video.take(), AttachmentKind::File, "video.mp4"),
            (self.voice.take(), AttachmentKind::Voice, "voice.ogg"),
            (self.sticker.take(), AttachmentKind::Sticker, "sticker"),
        ];
        let file = files.into_iter().find_map(|(file, kind, unnamed)| {
            let File { file_id, file_name, file_size } = file?;
            let name = file_name.unwrap_or_else(|| unnamed.into());
            Some(Attachment { kind, name, size: file_size, reference: file_id })
        });
        let others = [
            (self.location, "location"),
            (self.contact, "contact"),
            (self.poll, "poll"),
            (self.story, "message"),
        ];
        file.or_else(|| {
            others.iter().find_map(|(sent, name)| sent.map(|_| fileless(AttachmentKind::Other, name)))
        })
    }
}

fn person(user: User) -> Option<Sender> {
    (!user.is_bot && !STAND_INS.contains(&user.id.0)).then(|| Sender {
        id: user.id.to_string(),
        display_name: Some(user.full_name()),
        username: user.username,
    })
}

fn is(user: &User, bot: &Identity) -> bool {
    bot.id.parse() == Ok(user.id.0)
}

/// The text without the bot's name, and whether it had it. `None` for another bot's command.
fn own_words(typed: &str, entities: &[Entity], bot: &Identity) -> Option<(String, bool)> {
    let (text, mentioned) = apply_entities(typed, entities, bot);
    let text = text.trim();
    let (first, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    let is_name =
        |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    match first.strip_prefix('/').and_then(|command| command.split_once('@')) {
        Some((command, target)) if is_name(command) && is_name(target) => {
            target.eq_ignore_ascii_case(&bot.name).then(|| (format!("/{command}{rest}"), true))
        }
        _ => Some((text.to_owned(), mentioned)),
    }
}

/// Removes mentions of the bot, and spells out addresses that hide behind a label.
fn apply_entities(typed: &str, entities: &[Entity], bot: &Identity) -> (String, bool) {
    let mut text = String::with_capacity(typed.len());
    let (mut copied, mut mentioned) = (0, false);
    for entity in entities.iter().filter(|entity| entity.kind.ends_with("mention") || entity.url.is_some()) {
        let start = byte_offset(typed, entity.offset);
        let end = byte_offset(typed, entity.offset.saturating_add(entity.length));
        let Some(before) = typed.get(copied..start) else { continue };
        let names_bot = match &entity.user {
            Some(user) => is(user, bot),
            None => {
                typed[start..end].strip_prefix('@').is_some_and(|name| name.eq_ignore_ascii_case(&bot.name))
            }
        };
        if let Some(url) = &entity.url {
            text.extend([&typed[copied..end], " (", url, ")"]);
            copied = end;
        } else if names_bot {
            text.push_str(before);
            copied = typed.len() - after_mention(&text, &typed[end..]).len();
            mentioned = true;
        }
    }
    text.push_str(&typed[copied..]);
    (text, mentioned)
}

/// Entities count UTF-16 units. The result is always a character boundary.
fn byte_offset(text: &str, units: usize) -> usize {
    let mut passed = 0;
    let reached = text.char_indices().find(|(_, character)| {
        passed += character.len_utf16();
        passed > units
    });
    reached.map_or(text.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests;
