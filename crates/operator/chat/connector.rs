//! Opens the channels that the settings name, and keeps each one connected.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use operator_channels::{Channel, Error};
use tracing::Instrument;

use super::connection::{Connection, Connections};
use super::intake::Intake;
use super::open::open_channel;
use super::webhook::Webhooks;
use crate::backoff::Backoff;
use crate::config::{self, Config, ConfigError};
use crate::metrics;
use crate::scheduler::Scheduler;
use crate::turn::CurrentAgent;

const LONGEST_BACKOFF: Duration = Duration::from_secs(90);
/// The backoff is reset after a connection has lasted this long.
const STABLE: Duration = Duration::from_secs(30);
const TERMINAL_CHAT: &str = "local";

pub(crate) struct Connector {
    agent: CurrentAgent,
    connections: Arc<Connections>,
    scheduler: Arc<Scheduler>,
    webhooks: Arc<Webhooks>,
}

/// Channels that are ready to connect. Opening them first lets a reload fail before it has changed anything.
pub(crate) struct Opened(Vec<(config::Connection, Box<dyn Channel>)>);

impl Connector {
    pub(crate) fn new(agent: CurrentAgent, connections: Arc<Connections>, scheduler: Arc<Scheduler>) -> Self {
        let webhooks = Arc::new(Webhooks::new(&agent.get().config.gateway.state_dir));
        Self { agent, connections, scheduler, webhooks }
    }

    /// Opens the channels that are new in `config`, whose connection settings changed, or whose token was rejected.
    pub(crate) fn open_changed(&self, config: &Config) -> Result<Opened, ConfigError> {
        let mut opened = Vec::new();
        for settings in config.channels.iter().map(|channel| &channel.connection) {
            let name = settings.platform.name();
            let is_current =
                |old: Arc<Connection>| old.opened_with.as_ref() == Some(settings) && !old.is_rejected();
            if !self.connections.get(name).is_some_and(is_current) {
                let channel = open_channel(settings)
                    .map_err(|error| ConfigError::new(format!("channels.{name}: {error}")));
                opened.push((settings.clone(), channel?));
            }
        }
        Ok(Opened(opened))
    }

    /// Connects the opened channels, and drops those that the current settings lack.
    pub(crate) fn connect(&self, opened: Opened) {
        let config = &self.agent.get().config;
        for connection in self.connections.all().iter().filter(|each| config.channel(&each.name).is_none()) {
            self.connections.remove(&connection.name);
        }
        for (settings, channel) in opened.0 {
            let connection = self.connections.add(settings.platform.name(), channel, Some(settings));
            let span = tracing::info_span!("connection", channel = connection.name);
            let (intake, webhooks) = (self.intake(&connection), Arc::clone(&self.webhooks));
            let task = if self.agent.get().store.is_shared() && connection.has_one_listener() {
                tokio::spawn(listen_while_held(Arc::clone(&connection), intake, webhooks).instrument(span))
            } else {
                tokio::spawn(stay_connected(Arc::clone(&connection), intake, webhooks).instrument(span))
            };
            connection.set_listener(task.abort_handle());
        }
    }

    /// Adds the terminal as the channel `name`. The future answers `message`, or chats until the input ends, and
    /// returns whether it succeeded. A failure has already been printed in the chat.
    pub(crate) fn connect_terminal(
        &self,
        name: &str,
        message: Option<&str>,
        history_file: &Path,
    ) -> impl Future<Output = anyhow::Result<bool>> + use<> {
        let channel = match message {
            Some(text) => operator_channels::terminal_once(TERMINAL_CHAT, text),
            None => operator_channels::terminal(TERMINAL_CHAT, history_file),
        };
        let connection = self.connections.add(name, channel, None);
        let intake = self.intake(&connection);
        async move {
            match connection.channel.listen(intake).await {
                Err(Error::Refused(why)) if why.is_empty() => Ok(false),
                ended => Ok(ended.map(|()| true)?),
            }
        }
    }

    fn intake(&self, connection: &Arc<Connection>) -> Arc<Intake> {
        Arc::new(Intake::new(self.agent.clone(), Arc::clone(connection), Arc::clone(&self.scheduler)))
    }
}

async fn listen_while_held(connection: Arc<Connection>, intake: Arc<Intake>, webhooks: Arc<Webhooks>) {
    loop {
        tokio::select! {
            () = connection.until_held_is(true) => {}
            () = stand_by(&connection) => return,
        }
        tokio::select! {
            biased;
            () = connection.until_held_is(false) => {}
            () = stay_connected(Arc::clone(&connection), Arc::clone(&intake), Arc::clone(&webhooks)) => return,
        }
    }
}

/// Returns only if the token is rejected.
async fn stand_by(connection: &Connection) {
    connection.until_held_is(false).await;
    tracing::info!("{}: standing by, since this gateway does not hold the bot", connection.name);
    let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
    let bot = loop {
        if connection.sends_over_socket() || connection.bot().is_some() {
            break None;
        }
        match connection.channel.identify().await {
            Ok(bot) => break Some(bot),
            Err(Error::TokenRejected(why)) => return connection.mark_rejected(&why),
            Err(error) => drop(connection.mark_lost(&error)),
        }
        tokio::time::sleep(backoff.next()).await;
    };
    connection.mark_standing_by(bot);
    std::future::pending().await
}

async fn stay_connected(connection: Arc<Connection>, intake: Arc<Intake>, webhooks: Arc<Webhooks>) {
    let webhook_address = connection.opened_with.as_ref().and_then(|settings| settings.webhook_address);
    let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
    loop {
        let ended = webhooks.listen(webhook_address, &connection.channel, intake.clone()).await;
        let error = ended.err().unwrap_or(Error::Outage("it ended".into()));
        metrics::RECONNECTS.add(1);
        let named_wait = match &error {
            Error::TokenRejected(why) => return connection.mark_rejected(why),
            Error::RateLimited { wait, .. } => *wait,
            _ => Duration::ZERO,
        };
        if connection.mark_lost(&error) > STABLE {
            backoff.reset();
        }
        let wait = backoff.next().max(named_wait);
        tracing::warn!(
            "{}: no connection: {error}; reconnecting in {:.1} s",
            connection.name,
            wait.as_secs_f32()
        );
        tokio::time::sleep(wait).await;
    }
}
