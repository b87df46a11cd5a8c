//! What a chat service holds, whatever its protocol.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Frame;

/// How long [`Fault::RateLimit`] asks the bot to wait.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Chat {
    pub(crate) id: String,
    /// A Slack thread or a Telegram topic. A Discord thread has an `id` of its own.
    pub(crate) thread: Option<String>,
    pub(crate) group: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) mime: String,
    pub(crate) bytes: Vec<u8>,
}

impl File {
    pub(crate) fn new(name: &str, mime: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), mime: mime.into(), bytes: bytes.into() }
    }
}

/// A message by a person or by the bot; the latter is called a post.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub(crate) id: u64,
    pub(crate) chat: Chat,
    /// `None` for the bot.
    pub(crate) author: Option<String>,
    /// As a reader sees it.
    pub(crate) text: String,
    /// As the bot sent it.
    pub(crate) markup: String,
    pub(crate) file: Option<File>,
    /// Label and payload.
    pub(crate) buttons: Vec<(String, String)>,
    pub(crate) link_previews: bool,
    pub(crate) edits: Vec<Instant>,
    /// The bot's name goes before the text.
    pub(crate) mention: bool,
    pub(crate) from_another_bot: bool,
    pub(crate) reply_to: Option<u64>,
    /// Fields to lay over the platform's own object, for what only one platform has. `null` removes one.
    pub(crate) extra: Value,
}

impl Message {
    pub(crate) fn new(author: &str, chat: &Chat, text: &str) -> Self {
        Self { author: Some(author.into()), chat: chat.clone(), text: text.into(), ..Self::default() }
    }

    /// The file alone and the text alone, for platforms on which only a picture can come with text.
    pub(super) fn split_at_document(&self) -> Option<(Self, Self)> {
        self.file.as_ref().filter(|file| !file.mime.starts_with("image/") && !self.text.is_empty())?;
        Some((Self { text: String::new(), ..self.clone() }, Self { file: None, ..self.clone() }))
    }

    pub(crate) fn button(&self, label: &str) -> Option<&str> {
        self.buttons.iter().find(|(text, _)| text == label).map(|(_, payload)| payload.as_str())
    }
}

/// What becomes of one attempt by the bot to post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    RateLimit,
    ServerError,
    HangUp,
    /// The post appears, but the bot never hears of it.
    AnswerLost,
    /// Refused if it has markup, on a platform that ever does so.
    BadMarkup,
    /// The bot may not write to that chat.
    Blocked,
}

#[derive(Default)]
pub(crate) struct Scene {
    pub(crate) messages: BTreeMap<u64, Message>,
    /// How many posts were ever made.
    pub(crate) posted: usize,
    pub(crate) typing: Vec<Chat>,
    /// The messages that the bot reacted to.
    pub(crate) reactions: Vec<u64>,
    /// The bot lacks the permissions to react and, on Discord, to reply.
    pub(crate) few_permissions: bool,
    pub(crate) menu: Vec<String>,
    pub(crate) downloads: usize,
    /// Button presses and menu commands that the bot has yet to acknowledge.
    pub(crate) spinners: usize,
    pub(crate) violations: Vec<String>,
    /// Whether events can reach the bot.
    pub(crate) connected: bool,
    /// When each socket or long poll began.
    pub(crate) connections: Vec<Instant>,
    /// Requests that were turned away for their token or by `hang_up_on`.
    pub(crate) turned_away: usize,
    pub(crate) open_sockets: usize,
    /// The intents of each fresh login to Discord's gateway.
    pub(crate) logins: Vec<u64>,
    pub(crate) resumes: usize,
    /// How often earlier messages were asked for.
    pub(crate) thread_reads: usize,

    /// One is used up by each attempt to post.
    pub(crate) faults: VecDeque<Fault>,
    /// Requests whose path holds this, in lower case, get no answer. `"/"` is a full outage.
    pub(crate) hang_up_on: Option<&'static str>,
    pub(crate) token_revoked: bool,
    /// Raising it makes the access tokens that were given out stale.
    pub(crate) access_token_number: usize,
    /// Calls that count against a monthly quota.
    pub(crate) metered_calls: usize,
    /// The bot lacks DingTalk's permission for cards.
    pub(crate) refuse_cards: bool,
    /// The current socket or long poll stays open and never carries anything again. Resets itself.
    pub(crate) go_silent: bool,
    /// Discord closes the socket on every attempt to resume.
    pub(crate) refuse_resume: bool,
    /// Discord's, in place of the usual 41 s.
    pub(crate) heartbeat: Option<Duration>,
    /// Discord refuses a login that asks for the Message Content intent.
    pub(crate) content_intent_off: bool,
    /// Discord reports that only one of the day's logins is left.
    pub(crate) logins_run_low: bool,
    /// Discord says after each post that the chat's bucket is empty.
    pub(crate) one_post_per_bucket: bool,
    /// HTTP works, but no WebSocket is accepted.
    pub(crate) refuse_sockets: bool,
    /// The user whom Slack fails to look up.
    pub(crate) failing_look_up: Option<String>,
    /// While it is set, Slack refuses each edit for an hour and counts it here.
    pub(crate) refused_edits: Option<usize>,
    /// No message can be answered any more: its reply token has expired, or its window has closed.
    pub(crate) reply_tokens_expired: bool,
    /// WhatsApp keeps its reports of deliveries and failures back while this is set.
    pub(crate) statuses_delayed: bool,
    /// What is left of a quota of messages that are sent without a reply token.
    pub(crate) pushes_left: Option<usize>,

    /// The numbers of the connections that can be sent events. The last one gets them.
    pub(super) receivers: Vec<usize>,
    pub(super) interjections: VecDeque<Frame>,
    /// The origin of the sockets and files that it names.
    pub(crate) url: String,
    posts_by_chat: HashMap<String, Vec<u64>>,
    limited: HashMap<String, Instant>,
    clock: Option<fn() -> u64>,
    last_id: u64,
}

impl Scene {
    /// `clock` gives the lowest id that a new message may have.
    pub(super) fn new(clock: fn() -> u64) -> Self {
        Self { clock: Some(clock), ..Self::default() }
    }

    pub(crate) fn posts(&self, chat: &Chat) -> impl DoubleEndedIterator<Item = &Message> {
        let ids = self.posts_by_chat.get(&chat.id).into_iter().flatten();
        let posts = ids.filter_map(|id| self.messages.get(id));
        posts.filter(|post| chat.thread.is_none() || chat.thread == post.chat.thread)
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id = (self.last_id + 1).max(self.clock.map_or(0, |now| now()));
        self.last_id
    }

    pub(super) fn keep(&mut self, message: Message) -> u64 {
        let id = message.id;
        self.messages.insert(id, message);
        id
    }

    pub(super) fn post(&mut self, chat: Chat, content: Message) -> u64 {
        let id = self.next_id();
        self.posted += 1;
        self.posts_by_chat.entry(chat.id.clone()).or_default().push(id);
        self.keep(Message { id, chat, ..content })
    }

    /// Returns whether the bot may react.
    pub(super) fn react(&mut self, id: u64) -> bool {
        self.reactions.extend((!self.few_permissions).then_some(id));
        !self.few_permissions
    }

    /// The bot's own message with this id, if it is in this chat.
    pub(super) fn own(&self, chat: &Chat, id: u64) -> Option<&Message> {
        self.messages.get(&id).filter(|message| message.author.is_none() && message.chat.id == chat.id)
    }

    pub(super) fn rewrite(&mut self, id: u64, content: Message) {
        let message = self.messages.get_mut(&id).expect("the caller looked it up");
        (message.text, message.markup, message.buttons) = (content.text, content.markup, content.buttons);
        message.link_previews |= content.link_previews;
        message.edits.push(Instant::now());
    }

    /// What happens to this attempt to post.
    pub(super) fn fault(&mut self, chat: &Chat) -> Option<Fault> {
        if self.limited.get(&chat.id).is_some_and(|since| since.elapsed() < RETRY_AFTER) {
            self.violations.push("posted before the rate limit was over".into());
            return Some(Fault::RateLimit);
        }
        let fault = self.faults.pop_front();
        if fault == Some(Fault::RateLimit) || self.one_post_per_bucket {
            self.limited.insert(chat.id.clone(), Instant::now());
        }
        fault
    }

    /// Whether a request with this token may pass.
    pub(super) fn admits(&mut self, given: &str, token: &str) -> bool {
        let admitted = given == token && !self.token_revoked;
        self.turned_away += usize::from(!admitted);
        admitted
    }

    /// The file of the message whose id ends `path`.
    pub(super) fn download(&mut self, path: &str) -> Option<Vec<u8>> {
        self.downloads += 1;
        let id = path.rsplit('/').next()?.parse().ok()?;
        Some(self.messages.get(&id)?.file.as_ref()?.bytes.clone())
    }
}

/// The `n` from which an id was made: its last six digits.
pub(super) fn number(id: &str) -> u64 {
    id[id.len() - 6..].parse().unwrap()
}

/// Lays the fields of `extra` over `object`.
pub(super) fn merged(mut object: Value, extra: &Value) -> Value {
    let fields = object.as_object_mut().unwrap();
    for (key, value) in extra.as_object().into_iter().flatten() {
        match value {
            Value::Null => fields.remove(key),
            _ => fields.insert(key.clone(), value.clone()),
        };
    }
    object
}

/// The items of a list that may be missing.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string or a number as text; empty if it is missing.
pub(super) fn string(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// `Err` is the rule that the bot broke.
pub(super) fn require(holds: bool, rule: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(rule.into()) }
}
