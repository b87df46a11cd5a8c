//! The contract between an adapter and its caller.

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Chat, Error, Event, Message, Outbound, Place, Platform, Thread, Upload, Webhook, WebhookRequest,
};

/// What shared code needs to know about a platform.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Abilities {
    /// The shortest time between two edits of one message.
    pub edit_interval: Duration,
    /// How soon the typing signal must be repeated.
    pub typing_interval: Duration,
    /// Zero if the platform takes no files.
    pub max_upload_bytes: u64,
    /// Whether a message that was sent can be changed and deleted.
    pub can_edit: bool,
    pub has_buttons: bool,
    /// Whether an upload shows its caption.
    pub has_captions: bool,
    /// Whether [`Channel::read_thread`] works.
    pub can_read_threads: bool,
    /// A reply of more parts goes as a file, if the platform takes files.
    pub max_reply_parts: usize,
    /// How many messages [`Channel::send_together`] takes. Only a platform without edits may take several.
    pub messages_per_send: usize,
    /// Whether a send that succeeded can still be followed by [`Event::Undelivered`].
    pub reports_failures_later: bool,
    /// Whether every call uses the connection of [`Channel::listen`], so that only a process that listens may make one.
    pub sends_over_connection: bool,
}

impl Abilities {
    /// The least that a platform can do. An adapter starts from this, and names what it adds.
    pub(crate) const TEXT_ONLY: Self = Self {
        edit_interval: Duration::from_secs(1),
        typing_interval: Duration::from_secs(20),
        max_upload_bytes: 0,
        can_edit: false,
        has_buttons: false,
        has_captions: false,
        can_read_threads: false,
        max_reply_parts: 10,
        messages_per_send: 1,
        reports_failures_later: false,
        sends_over_connection: false,
    };
}

/// The bot's own account.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    pub id: String,
    pub name: String,
    /// Where the owner goes to meet the bot or to add it to a server.
    pub invite_url: Option<String>,
}

/// Something about the bot's set-up on the platform that its owner should change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// Whether the bot cannot work at all, rather than only in part.
    pub fatal: bool,
    pub problem: String,
    pub remedy: String,
}

/// A chat command, as a platform's menu lists it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MenuEntry {
    pub name: &'static str,
    pub description: &'static str,
    /// The name of its one optional argument.
    pub argument: Option<&'static str>,
}

impl MenuEntry {
    pub const fn new(name: &'static str, argument: Option<&'static str>, description: &'static str) -> Self {
        Self { name, description, argument }
    }
}

/// A chat to read back after a gap, from the last [`crate::Message::cursor`] that was stored for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KnownChat {
    pub id: String,
    pub place: Place,
    pub cursor: String,
}

impl KnownChat {
    pub fn new(id: String, place: Place, cursor: String) -> Self {
        Self { id, place, cursor }
    }
}

/// The store is not working. Nothing may be acknowledged; the same events are to be offered again.
#[derive(Clone, Copy, Debug)]
pub struct NotStored;

/// Where an adapter hands over what it hears.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Events can arrive from now on. Called on every connection, before its first `deliver`.
    fn connected(&self, bot: &Identity);

    /// Returns once the events are committed or ignored; only then may they be acknowledged.
    /// Offering an event twice is harmless.
    async fn deliver(&self, events: Vec<Event>) -> Result<(), NotStored>;

    /// Like `deliver`, but returns the positions of the events whose senders cannot be judged yet. Those are
    /// to be offered again, ahead of newer ones. All the others may be acknowledged.
    async fn offer(&self, events: Vec<Event>) -> Result<Vec<usize>, NotStored> {
        self.deliver(events).await.map(|()| Vec::new())
    }

    async fn known_chats(&self) -> Result<Vec<KnownChat>, NotStored>;

    /// Returns once the chat's messages are answered, or wait for an approval, and all replies are sent.
    async fn settled(&self, chat: &Chat);
}

/// One bot on one platform. Each call makes one attempt, within a deadline. No call needs [`Self::listen`] to have
/// run, but see [`Abilities::sends_over_connection`].
#[async_trait]
pub trait Channel: Send + Sync {
    fn platform(&self) -> Platform;

    fn abilities(&self) -> Abilities;

    /// The shortest time between two edits of a message in `chat`, where that depends on the chat.
    fn edit_interval(&self, _chat: &Chat) -> Duration {
        self.abilities().edit_interval
    }

    /// Checks the tokens.
    async fn identify(&self) -> Result<Identity, Error>;

    /// Checks scopes, intents, the socket and the like, without taking any event.
    async fn diagnose(&self) -> Result<Vec<Finding>, Error>;

    /// Serves one connection until it is lost or goes silent. Dropping the future closes it.
    /// `Ok` means that no more input will ever come.
    async fn listen(&self, inbox: std::sync::Arc<dyn Inbox>) -> Result<(), Error>;

    /// Checks and translates a request, on a platform that [uses a webhook](crate::Description::uses_webhook). Its
    /// `listen` only reports the bot's identity, and then waits.
    fn read_webhook(&self, _request: &WebhookRequest<'_>) -> Webhook {
        Webhook::Unauthorized
    }

    async fn register_menu(&self, _commands: &[MenuEntry]) -> Result<(), Error> {
        Ok(())
    }

    /// Returns the new message's id. Where the platform can, a repeat with the same `key` sends nothing.
    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error>;

    /// Sends up to [`Abilities::messages_per_send`] messages in one request.
    async fn send_together(&self, _chat: &Chat, _messages: &[Outbound<'_>], _key: &str) -> Result<(), Error> {
        Err(unable("send several messages at once"))
    }

    /// Replaces text and buttons. An edit that changes nothing succeeds.
    async fn edit(&self, _chat: &Chat, _id: &str, _message: &Outbound<'_>) -> Result<(), Error> {
        Err(unable("edit messages"))
    }

    async fn delete(&self, _chat: &Chat, _id: &str) -> Result<(), Error> {
        Err(unable("delete messages"))
    }

    async fn typing(&self, _chat: &Chat) -> Result<(), Error> {
        Ok(())
    }

    /// Whether people see [`Self::typing`] in this chat. Where they do not, the caller reacts to their message.
    fn shows_typing(&self, _chat: &Chat) -> bool {
        true
    }

    /// Puts a reaction on a person's message, which says that it was heard. It must use up no reply token or quota.
    async fn react(&self, _chat: &Chat, _message_id: &str) -> Result<(), Error> {
        Err(unable("react to messages"))
    }

    async fn upload(&self, _chat: &Chat, _file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        Err(unable("send files"))
    }

    /// Fetches the file that an [`crate::Attachment::reference`] stands for.
    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error>;

    /// Reads the messages of `chat`'s thread that lie between two ids, if [`Abilities::can_read_threads`].
    /// Without `after`, it also finds the thread's start.
    async fn read_thread(&self, _chat: &Chat, _after: Option<&str>, _before: &str) -> Result<Thread, Error> {
        Err(unable("read threads"))
    }

    /// Whether the message replies to one whose author only [`Self::look_up_details`] can tell.
    fn may_be_addressed(&self, _message: &Message) -> bool {
        false
    }

    /// Fills in what an event may leave out: the names and sizes of files, the words of a quoted message, and whether
    /// that message is the bot's. It is called only for senders who are admitted.
    async fn look_up_details(&self, _message: &mut Message) -> Result<(), Error> {
        Ok(())
    }

    /// A user's unique name, on platforms whose events leave it out.
    async fn username(&self, _user_id: &str) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

fn unable(what: &str) -> Error {
    Error::Refused(format!("a bot cannot {what} on this platform"))
}
