//! Getting what a conversation has to say into its chat.

mod outbox;
mod preview;
mod send;
mod undelivered;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::timeout;

use self::preview::Preview;
use self::undelivered::HeldWarnings;
pub(super) use self::undelivered::failed_late;
use super::connection::Connections;
use crate::scheduler::Channels;
use crate::store::StoreError;
use crate::turn::{Chat, Conversation, CurrentAgent};

pub(crate) struct Delivery {
    agent: CurrentAgent,
    connections: Arc<Connections>,
    held_warnings: HeldWarnings,
}

impl Delivery {
    pub(crate) fn new(agent: CurrentAgent, connections: Arc<Connections>) -> Self {
        Self { agent, connections, held_warnings: HeldWarnings::default() }
    }
}

#[async_trait]
impl Channels for Delivery {
    fn names(&self) -> Vec<String> {
        self.connections.all().iter().map(|connection| connection.name.clone()).collect()
    }

    fn chat(&self, channel: &str) -> Option<Arc<dyn Chat>> {
        Some(self.connections.get(channel)?)
    }

    /// Replies and previews go out from this one task, so a preview can never overtake a reply.
    async fn deliver(&self, conversation: &Conversation) -> Result<(), StoreError> {
        let (store, mut preview) = (self.agent.get().store.clone(), Preview::default());
        'rounds: loop {
            let is_last_round = !conversation.is_busy();
            while let Some(entry) = store.next_outbox_entry(conversation.id).await? {
                if entry.message_in_slot.is_some() {
                    preview.wait_until_replaceable().await;
                }
                let sending = Box::pin(outbox::deliver(
                    &store,
                    &self.connections,
                    &self.held_warnings,
                    entry,
                    is_last_round,
                ));
                if sending.await? {
                    continue;
                }
                // The entry stays in the outbox until the channel connects again, or the person writes.
                if is_last_round {
                    return Ok(());
                }
                conversation.outbox_changed().await;
                continue 'rounds;
            }
            let Some(connection) = self.connections.get(&conversation.channel).filter(|_| !is_last_round)
            else {
                return Ok(());
            };
            let interval = connection.channel.abilities().edit_interval / 2;
            while timeout(interval, conversation.outbox_changed()).await.is_err() {
                if store.holds_lease(conversation.id).await? {
                    Box::pin(preview.show(&self.agent.get(), &connection, conversation)).await?;
                }
            }
        }
    }
}
