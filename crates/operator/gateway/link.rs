//! One channel, its connection's state, and the loop that keeps it connected.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use operator_channels::{Channel, Chat, Endpoint, Error, Identity, Platform, ProxyLookup};
use reqwest::redirect::Policy;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::admission::Door;
use super::{Backoff, Gateway, commands};
use crate::client::Route;
use crate::config::{ChannelSettings, Config, Connection, Secret, Tokens};
use crate::metrics;
use crate::store::Address;
use crate::turn::Voice;

const POOL_IDLE: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(90);
/// A connection that held this long starts the backoff afresh.
const STABLE: Duration = Duration::from_secs(30);

pub(super) struct Link {
    /// The channel's name in the store.
    pub(super) name: String,
    pub(super) channel: Box<dyn Channel>,
    pub(super) voice: Voice,
    /// None for the terminal.
    pub(super) connection: Option<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    health: Health,
    bot: Option<Identity>,
    connected_at: Option<Instant>,
    /// The end of a rate limit that covers all chats.
    paused_until: Option<Instant>,
    task: Option<AbortHandle>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Connecting,
    Connected,
    Reconnecting(String),
    TokenRejected(String),
}

impl Health {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Reconnecting(_) => "reconnecting",
            Self::TokenRejected(_) => "token_rejected",
        }
    }
}

pub(super) fn open_channel(connection: &Connection) -> Result<Box<dyn Channel>, Error> {
    let route = Route::configured(connection.proxy.as_ref().map(Secret::expose))
        .map_err(|why| Error::Refused(format!("proxy: {why}")))?;
    // Downloads are redirected, and a socket can be opened only over HTTP/1.
    let client =
        route.builder().redirect(Policy::default()).http1_only().pool_idle_timeout(POOL_IDLE).build();
    let client = client.map_err(|error| Error::Refused(route.describe(error)))?;
    let proxy_name: ProxyLookup = Arc::new(move |url| route.proxy_name(url));
    let endpoint = Endpoint::new(connection.base_url.as_deref(), None).with_client(&client, &proxy_name);
    match &connection.tokens {
        Tokens::Telegram(token) => operator_channels::telegram(token.expose(), endpoint),
        Tokens::Discord(token) => operator_channels::discord(token.expose(), endpoint),
        Tokens::Slack { bot, app } => operator_channels::slack(bot.expose(), app.expose(), endpoint),
    }
}

pub(super) fn chat(address: &Address) -> Chat {
    Chat::new(address.chat.clone(), address.thread.clone())
}

impl Link {
    pub(super) fn new(name: String, channel: Box<dyn Channel>, connection: Option<Connection>) -> Arc<Self> {
        let platform = channel.platform();
        let render = move |markdown: &str| {
            operator_channels::render(platform, markdown)
                .into_iter()
                .map(|part| (part.markup, part.plain))
                .collect()
        };
        // A file goes through memory and the store, whatever the platform would take.
        let voice = Voice {
            render: Box::new(render),
            max_upload: channel.abilities().max_upload_bytes.min(50 << 20),
            command_prefix: if platform == Platform::Slack { '!' } else { '/' },
        };
        Arc::new(Self { name, channel, voice, connection, state: Mutex::default() })
    }

    /// Whoever has the terminal is the owner, so it has no settings and no lists.
    pub(super) fn is_terminal(&self) -> bool {
        self.channel.platform() == Platform::Terminal
    }

    pub(super) fn settings<'a>(&self, config: &'a Config) -> Option<&'a ChannelSettings> {
        config.channels.iter().find(|settings| settings.connection.tokens.channel_name() == self.name)
    }

    pub(super) fn health(&self) -> Health {
        self.state().health.clone()
    }

    pub(super) fn is_rejected(&self) -> bool {
        matches!(self.state().health, Health::TokenRejected(_))
    }

    pub(super) fn bot(&self) -> Option<Identity> {
        self.state().bot.clone()
    }

    pub(super) fn pause(&self, wait: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
    }

    pub(super) fn pause_end(&self) -> Option<Instant> {
        self.state().paused_until.filter(|&end| end > Instant::now())
    }

    pub(super) async fn sit_out_pause(&self) {
        while let Some(end) = self.pause_end() {
            sleep_until(end).await;
        }
    }

    pub(super) fn disconnect(&self) {
        self.state().task.take().inspect(AbortHandle::abort);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Gateway {
    /// Connects a channel, in place of the one of the same name.
    pub(super) fn connect(self: &Arc<Self>, link: Arc<Link>) {
        if let Some(old) = self.links.insert(link.name.clone(), Arc::clone(&link)) {
            old.disconnect();
        }
        let task = tokio::spawn(Arc::clone(self).stay_connected(Arc::clone(&link)));
        link.state().task = Some(task.abort_handle());
    }

    async fn stay_connected(self: Arc<Self>, link: Arc<Link>) {
        let door = Arc::new(Door::new(Arc::clone(&self), Arc::clone(&link)));
        let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
        loop {
            let error =
                link.channel.listen(door.clone()).await.err().unwrap_or(Error::Outage("it ended".into()));
            metrics::RECONNECTS.add(1);
            if link.state().connected_at.take().is_some_and(|at| at.elapsed() > STABLE) {
                backoff = Backoff::up_to(LONGEST_BACKOFF);
            }
            let wait = match &error {
                Error::TokenRejected(why) => return self.reject_token(&link, why),
                Error::RateLimited { wait, .. } => backoff.next().max(*wait),
                _ => backoff.next(),
            };
            tracing::warn!(
                "{}: no connection: {error}; reconnecting in {:.1} s",
                link.name,
                wait.as_secs_f32()
            );
            self.set_health(&link, Health::Reconnecting(error.to_string()));
            sleep(wait).await;
        }
    }

    pub(super) fn on_connected(self: &Arc<Self>, link: &Arc<Link>, bot: &Identity) {
        link.state().connected_at = Some(Instant::now());
        let is_first = link.state().bot.replace(bot.clone()).is_none();
        if link.health() != Health::Connected {
            tracing::info!("{}: connected as {}", link.name, bot.name);
            self.set_health(link, Health::Connected);
            tokio::spawn(Arc::clone(self).resume(link.name.clone()));
        }
        if is_first {
            let link = Arc::clone(link);
            tokio::spawn(async move {
                if let Err(error) = link.channel.register_menu(commands::MENU).await {
                    tracing::warn!("{}: the command menu was not registered: {error}", link.name);
                }
            });
        }
    }

    pub(super) fn reject_token(&self, link: &Link, why: &str) {
        tracing::error!("{}: the token was rejected: {why}. It is not tried again until a reload", link.name);
        self.set_health(link, Health::TokenRejected(why.into()));
        link.disconnect();
    }

    fn set_health(&self, link: &Link, health: Health) {
        link.state().health = health;
        self.links_changed.notify_one();
    }
}
