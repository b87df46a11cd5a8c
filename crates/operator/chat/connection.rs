//! One channel with the state of its connection, and the set of them that a process serves.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dashmap::DashMap;
use operator_channels::{Channel, Error, Identity};
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use crate::config;
use crate::store::Address;
use crate::turn::Renderer;

/// Outgoing files are copied into the store, so this limit applies even where the platform allows more.
const MAX_UPLOAD_BYTES: u64 = 50 << 20;
const REACTIONS_REMEMBERED: usize = 64;

pub(crate) struct Connection {
    /// The channel's name in the store.
    pub(crate) name: String,
    pub(super) channel: Arc<dyn Channel>,
    pub(super) renderer: Renderer,
    /// What it was opened with. None for the terminal.
    pub(super) opened_with: Option<config::Connection>,
    /// Whether this gateway holds the bot. None until it has asked the store.
    held: watch::Sender<Option<bool>>,
    /// A reload opened it. Until it knows its bot, it keeps the conversations that the old connection served.
    replaces_another: bool,
    state: Mutex<State>,
    health_changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    health: Health,
    bot: Option<Identity>,
    connected_at: Option<Instant>,
    has_connected: bool,
    /// The end of a rate limit that covers all chats.
    paused_until: Option<Instant>,
    listener: Option<AbortHandle>,
    /// The chat and the id of the latest messages that got a reaction, newest first.
    reacted_to: VecDeque<(String, String)>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Health {
    #[default]
    Connecting,
    Connected,
    /// Another gateway holds the bot's socket or poll.
    StandingBy,
    Reconnecting(String),
    TokenRejected(String),
}

impl Health {
    pub(crate) fn is_ready(&self) -> bool {
        matches!(self, Self::Connected | Self::StandingBy)
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::StandingBy => "standing_by",
            Self::Reconnecting(_) => "reconnecting",
            Self::TokenRejected(_) => "token_rejected",
        }
    }
}

pub(super) fn platform_chat(address: &Address, reply_token: Option<String>) -> operator_channels::Chat {
    let mut chat = operator_channels::Chat::new(address.chat.clone(), address.thread.clone());
    chat.reply_token = reply_token;
    chat
}

impl Connection {
    pub(crate) fn health(&self) -> Health {
        self.state().health.clone()
    }

    pub(crate) fn is_rejected(&self) -> bool {
        matches!(self.state().health, Health::TokenRejected(_))
    }

    pub(crate) fn bot(&self) -> Option<Identity> {
        self.state().bot.clone()
    }

    /// Stops listening. Replies can still be sent.
    pub(crate) fn disconnect(&self) {
        self.state().listener.take().inspect(AbortHandle::abort);
    }

    /// Whoever has the terminal is the owner, so it has no settings and no access lists.
    pub(super) fn is_terminal(&self) -> bool {
        self.opened_with.is_none()
    }

    /// Webhooks may arrive at any gateway, but a socket or a poll belongs to one.
    pub(super) fn has_one_listener(&self) -> bool {
        self.opened_with.as_ref().is_some_and(|settings| settings.webhook_address.is_none())
    }

    pub(super) fn wants_to_be_held(&self) -> bool {
        self.has_one_listener() && self.state().listener.is_some()
    }

    pub(super) fn set_held(&self, is_held: bool) {
        self.held.send_if_modified(|known| known.replace(is_held) != Some(is_held));
    }

    pub(super) async fn until_held_is(&self, is_held: bool) {
        let _ = self.held.subscribe().wait_for(|&known| known == Some(is_held)).await;
    }

    pub(super) fn sends_over_socket(&self) -> bool {
        self.channel.abilities().sends_over_connection
    }

    pub(super) fn can_send(&self) -> bool {
        let knows_bot = self.bot().is_some() || self.replaces_another;
        !self.is_rejected() && knows_bot && (!self.sends_over_socket() || *self.held.borrow() == Some(true))
    }

    /// A gateway that stands by still works on the bot's conversations, and so has to know who the bot is.
    pub(super) fn mark_standing_by(&self, bot: Option<Identity>) {
        self.set_health(Health::StandingBy);
        let mut state = self.state();
        state.bot = bot.or(state.bot.take());
    }

    pub(super) fn set_listener(&self, task: AbortHandle) {
        self.state().listener = Some(task);
    }

    /// Returns whether this is the first time.
    pub(super) fn mark_connected(&self, bot: &Identity) -> bool {
        self.set_health(Health::Connected);
        let mut state = self.state();
        (state.connected_at, state.bot) = (Some(Instant::now()), Some(bot.clone()));
        !std::mem::replace(&mut state.has_connected, true)
    }

    /// Returns how long it had been connected.
    pub(super) fn mark_lost(&self, why: &Error) -> Duration {
        self.set_health(Health::Reconnecting(why.to_string()));
        self.state().connected_at.take().map_or(Duration::ZERO, |at| at.elapsed())
    }

    pub(super) fn mark_rejected(&self, why: &str) {
        tracing::error!("{}: the token was rejected: {why}. It is not tried again until a reload", self.name);
        self.set_health(Health::TokenRejected(why.into()));
        self.disconnect();
    }

    /// Holds back what would be sent to any chat.
    pub(super) fn pause(&self, wait: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
    }

    pub(super) fn pause_end(&self) -> Option<Instant> {
        self.state().paused_until.filter(|&end| end > Instant::now())
    }

    pub(super) async fn wait_while_paused(&self) {
        while let Some(end) = self.pause_end() {
            sleep_until(end).await;
        }
    }

    /// Shows with a reaction that a message was heard. Returns whether the message has one.
    pub(super) async fn react(&self, chat: &operator_channels::Chat, message_id: &str) -> bool {
        let message = (chat.id.clone(), message_id.to_owned());
        if self.state().reacted_to.contains(&message) {
            return true;
        }
        if let Err(error) = self.channel.react(chat, message_id).await {
            tracing::debug!("{}: a message got no reaction: {error}", self.name);
            return false;
        }
        let mut state = self.state();
        state.reacted_to.push_front(message);
        state.reacted_to.truncate(REACTIONS_REMEMBERED);
        true
    }

    fn set_health(&self, health: Health) {
        self.state().health = health;
        self.health_changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The connections of this process, by name.
#[derive(Default)]
pub(crate) struct Connections {
    by_name: DashMap<String, Arc<Connection>>,
    changed: Arc<Notify>,
}

impl Connections {
    /// In the order of their names.
    pub(crate) fn all(&self) -> Vec<Arc<Connection>> {
        let mut all: Vec<_> = self.by_name.iter().map(|connection| Arc::clone(&connection)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Returns once a connection's health has changed, or a connection was removed.
    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Connection>> {
        self.by_name.get(name).map(|connection| Arc::clone(&connection))
    }

    /// Adds a channel, in place of the one of the same name.
    pub(super) fn add(
        &self,
        name: &str,
        channel: Box<dyn Channel>,
        opened_with: Option<config::Connection>,
    ) -> Arc<Connection> {
        let replaces_another = self.get(name).is_some_and(|old| old.can_send());
        self.remove(name);
        let (renderer, health_changed) = (renderer(&*channel), Arc::clone(&self.changed));
        let connection = Connection {
            name: name.into(),
            channel: channel.into(),
            renderer,
            opened_with,
            held: watch::Sender::default(),
            replaces_another,
            state: Mutex::default(),
            health_changed,
        };
        self.by_name.entry(name.into()).insert(Arc::new(connection)).clone()
    }

    pub(super) fn remove(&self, name: &str) {
        if let Some((_, connection)) = self.by_name.remove(name) {
            connection.disconnect();
            self.changed.notify_one();
        }
    }
}

fn renderer(channel: &dyn Channel) -> Renderer {
    let (platform, abilities) = (channel.platform(), channel.abilities());
    let render = move |markdown: &str| {
        operator_channels::render(platform, markdown)
            .into_iter()
            .map(|part| (part.markup, part.plain))
            .collect()
    };
    Renderer {
        render: Arc::new(render),
        max_upload: abilities.max_upload_bytes.min(MAX_UPLOAD_BYTES),
        max_parts: abilities.max_reply_parts,
        has_buttons: abilities.has_buttons,
        has_captions: abilities.has_captions,
        command_prefix: platform.description().command_prefix,
    }
}
