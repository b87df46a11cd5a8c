//! What people do, in one shape for every platform. Bots, webhooks and edits never get this far.

use std::time::SystemTime;

use crate::Error;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Message(Message),
    Press(Press),
    /// A chat got a new id, as when a group is upgraded to a larger kind.
    ChatMoved {
        from: String,
        to: String,
    },
    /// The platform accepted the send with this `key`, and then failed to deliver it.
    #[non_exhaustive]
    Undelivered {
        key: String,
        error: Error,
        /// Replaces the chat's reply token, unless someone has written since the send.
        reply_token: Option<String>,
    },
}

/// Where an answer goes. On some platforms a thread is a chat of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Chat {
    pub id: String,
    /// A thread or a topic within the chat.
    pub thread: Option<String>,
    /// Whatever the adapter needs from a message in order to answer it. The caller stores it unread, and passes it
    /// back with each reply to that message. Other replies get the chat's latest.
    pub reply_token: Option<String>,
}

impl Chat {
    pub fn new(id: String, thread: Option<String>) -> Self {
        Self { id, thread, reply_token: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    Direct,
    Group,
    /// Inside a thread of a group, where follow-ups need no mention.
    Thread,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sender {
    pub id: String,
    /// Unique on the platform. One without usernames may put a second id of the same person here.
    pub username: Option<String>,
    /// Chosen freely, so never a ground for trust.
    pub display_name: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// Unique within the chat, and the same on a redelivery.
    pub id: String,
    pub chat: Chat,
    pub place: Place,
    pub sender: Sender,
    /// As typed, less the bot's mention; `/cmd@bot` becomes `/cmd`.
    pub text: String,
    /// It mentions the bot, replies to it or picks one of its commands.
    pub addressed: bool,
    /// Other people's words that it replies to or forwards. They are never in `text`.
    pub quotes: Vec<Quote>,
    pub attachments: Vec<Attachment>,
    /// To be stored with the message, on platforms that are read back after a gap.
    pub cursor: Option<String>,
    /// When it was written, on platforms that may deliver it days later.
    pub sent_at: Option<SystemTime>,
    /// The adapter's note of what [`crate::Channel::look_up_details`] has to fetch. It is never stored.
    pub(crate) to_look_up: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quote {
    pub forwarded: bool,
    pub author: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attachment {
    pub kind: AttachmentKind,
    /// Untrusted: it may hold slashes or be empty.
    pub name: String,
    pub size: Option<u64>,
    /// What [`crate::Channel::download`] takes. It holds no token, so it can be stored.
    pub reference: String,
    /// It belongs to a message that this one replies to or forwards, so it may be somebody else's.
    pub quoted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttachmentKind {
    File,
    Voice,
    Sticker,
    /// A poll, a location, a contact or anything else with nothing to download.
    Other,
}

/// A button was pressed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Press {
    /// Unique within the chat, and never a message's id.
    pub id: String,
    pub chat: Chat,
    pub place: Place,
    pub sender: Sender,
    /// A [`crate::Button::payload`], or anything that a modified client made up.
    pub payload: String,
}
