//! A channel outside the daemon: checking its tokens, and learning who owns it.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use operator_channels::{
    Channel, Chat, Error, Event, Inbox, KnownChat, Message, NotStored, Outbound, Part, Place, Tone,
};
pub(crate) use operator_channels::{Finding, Identity};
use tokio::sync::{Notify, SetOnce};
use tokio::time::sleep;

use super::open::open_channel;
use super::webhook::Webhooks;
use crate::backoff::Backoff;
use crate::config::{Connection, GatewaySettings};
use crate::store::{Person, Store};
use crate::text::random_id;

const WELCOME: &str = "You are my owner now. I will answer here once the set-up is finished";
/// Time for the adapter to acknowledge the code, which it does after handing it over.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Bot {
    pub(crate) identity: Identity,
    pub(crate) findings: Vec<Finding>,
    name: &'static str,
    channel: Arc<dyn Channel>,
    webhook_address: Option<SocketAddr>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BotError(#[from] Error);

impl BotError {
    /// Whether the tokens may well be right.
    pub(crate) fn is_outage(&self) -> bool {
        !matches!(self.0, Error::TokenRejected(_))
    }
}

impl Bot {
    /// Checks tokens and scopes. It takes no event, so a running gateway misses nothing.
    pub(crate) async fn examine(connection: &Connection) -> Result<Self, BotError> {
        let channel = open_channel(connection)?;
        let (identity, findings) = (channel.identify().await?, channel.diagnose().await?);
        Ok(Self {
            identity,
            findings,
            name: connection.platform.name(),
            channel: channel.into(),
            webhook_address: connection.webhook_address,
        })
    }

    /// Returns whoever first sends `code` in a direct chat. `show` is called once the bot listens, and
    /// `complain` for each failure to connect.
    pub(crate) async fn await_owner(
        &self,
        code: &str,
        gateway: &GatewaySettings,
        show: impl Fn(),
        complain: impl Fn(&str),
    ) -> anyhow::Result<Person> {
        let inbox =
            Arc::new(CodeInbox { code: code.into(), heard: SetOnce::new(), listening: Notify::new() });
        let welcome = async {
            inbox.listening.notified().await;
            show();
            let Message { id, chat, sender, .. } = inbox.heard.wait().await.clone();
            // Some platforms read a known chat back, so the gateway could get the code again.
            if let Some(store) = Store::open_existing(&gateway.state_dir, gateway.database.as_ref())? {
                store.mark_seen(self.name, &self.identity.id, chat.id.clone(), id).await?;
            }
            if let Err(error) = self.welcome(&chat).await {
                complain(&format!("the bot could not answer: {error}"));
            }
            sleep(LINGER).await;
            let platform = self.name.into();
            Ok(Person {
                platform,
                id: sender.id,
                username: sender.username,
                display_name: sender.display_name,
            })
        };
        tokio::select! {
            owner = welcome => owner,
            error = self.keep_listening(Arc::clone(&inbox), &gateway.state_dir, &complain) => Err(error.into()),
        }
    }

    async fn keep_listening(
        &self,
        inbox: Arc<CodeInbox>,
        state_dir: &Path,
        complain: impl Fn(&str),
    ) -> BotError {
        let webhooks = Webhooks::new(state_dir);
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        loop {
            let wait = match webhooks.listen(self.webhook_address, &self.channel, inbox.clone()).await {
                Err(error @ Error::TokenRejected(_)) => return error.into(),
                Err(Error::RateLimited { wait, .. }) => wait,
                Err(error) => {
                    complain(&format!("no connection: {error}; trying again"));
                    Duration::ZERO
                }
                Ok(()) => Duration::ZERO,
            };
            sleep(backoff.next().max(wait)).await;
        }
    }

    async fn welcome(&self, chat: &Chat) -> Result<String, Error> {
        let part = Part::new(WELCOME.into(), WELCOME.into());
        let mut message = Outbound::new(&part, Tone::Notice);
        message.plain = true;
        self.channel.send(chat, &message, &random_id(20)).await
    }
}

struct CodeInbox {
    code: String,
    heard: SetOnce<Message>,
    listening: Notify,
}

impl CodeInbox {
    fn has_code(&self, message: &Message) -> bool {
        // A link that carries the code sends `/start CODE`.
        let text = message.text.trim().trim_start_matches("/start");
        message.place == Place::Direct && text.split_whitespace().collect::<String>() == self.code
    }
}

#[async_trait]
impl Inbox for CodeInbox {
    fn connected(&self, _: &Identity) {
        self.listening.notify_one();
    }

    async fn deliver(&self, events: Vec<Event>) -> Result<(), NotStored> {
        let with_code = events.into_iter().find_map(|event| match event {
            Event::Message(message) if self.has_code(&message) => Some(message),
            _ => None,
        });
        match with_code {
            // What follows the code is left for the gateway.
            None if self.heard.initialized() => return Err(NotStored),
            None => {}
            Some(message) => drop(self.heard.set(message)),
        }
        Ok(())
    }

    async fn known_chats(&self) -> Result<Vec<KnownChat>, NotStored> {
        Ok(Vec::new())
    }

    async fn settled(&self, _: &Chat) {}
}
