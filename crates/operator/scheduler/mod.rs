//! Decides which conversations are worked on, and when. The store is the queue; a wake-up only says where to look.

mod sharing;
mod tasks;
mod timers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;

use self::tasks::{Tasks, Work};
use crate::store::{self, ConversationId, Queue, StoreError};
use crate::turn::{self, Chat, Conversation, CurrentAgent};

/// Bounds the histories in memory and the connections to models. Further conversations wait.
const MAX_RUNNING_TURNS: usize = 256;

/// The channels that this process serves. `chat` implements it, so that nothing here knows a platform.
#[async_trait]
pub(crate) trait Channels: Send + Sync {
    fn names(&self) -> Vec<String>;

    fn chat(&self, channel: &str) -> Option<Arc<dyn Chat>>;

    /// Sends the conversation's outbox, and shows its progress for as long as it is busy.
    async fn deliver(&self, conversation: &Conversation) -> Result<(), StoreError>;
}

pub(crate) struct Scheduler {
    agent: CurrentAgent,
    channels: Box<dyn Channels>,
    tasks: Tasks,
    turn_slots: Semaphore,
    closing: AtomicBool,
}

impl Scheduler {
    pub(crate) fn new(agent: CurrentAgent, channels: Box<dyn Channels>) -> Arc<Self> {
        let (tasks, closing) = Default::default();
        Arc::new(Self { agent, channels, tasks, turn_slots: Semaphore::new(MAX_RUNNING_TURNS), closing })
    }

    /// Has a conversation look at a queue. Call it after the commit that put a turn there.
    pub(crate) fn wake(self: &Arc<Self>, id: ConversationId, channel: &str, queue: Queue) {
        self.start(id, channel, Work::Turns(queue));
    }

    /// Takes up whatever an earlier process, or an outage, left of a channel's work.
    pub(crate) async fn resume(self: Arc<Self>, channel: String) {
        let conversations = loop {
            let store = self.agent.get().store.clone();
            let with_work = async {
                store.end_abandoned_processes(vec![channel.clone()]).await?;
                store.conversations_with_work(channel.clone()).await
            };
            match with_work.await {
                Ok(conversations) => break conversations,
                Err(_) => tokio::time::sleep(store::RETRY_INTERVAL).await,
            }
        };
        // The urgent queue wakes the other one.
        conversations.into_iter().for_each(|id| self.wake(id, &channel, Queue::Urgent));
    }

    /// Starts the turns of due jobs, expired approvals and ended processes, until the scheduler closes.
    pub(crate) async fn run_timers(self: Arc<Self>) {
        while !self.is_closing() {
            let agent = self.agent.get();
            let wake = |id, channel: &str, queue| self.wake(id, channel, queue);
            let rest = timers::fire_due(&agent, self.channels.names(), wake).await;
            let store = agent.store.clone();
            drop(agent);
            tokio::select! {
                () = tokio::time::sleep(rest.unwrap_or(store::RETRY_INTERVAL)) => {}
                () = store.timers_changed() => {}
                () = store.damage_reported() => self.resume_all(),
                () = store.process_reported() => self.resume_all(),
            }
        }
    }

    /// Starts to follow what other gateways do, if the store is shared.
    pub(crate) fn follow_other_gateways(self: &Arc<Self>) {
        let store = self.agent.get().store.clone();
        if store.is_shared() {
            tokio::spawn(sharing::follow(Arc::clone(self), store));
        }
    }

    /// What the conversation's turn is doing, if this process runs it.
    pub(crate) fn activity(&self, id: ConversationId) -> Option<turn::Snapshot> {
        self.tasks.conversation(id)?.activity.snapshot()
    }

    pub(crate) fn busy_conversations(&self) -> usize {
        self.tasks.busy_conversations()
    }

    pub(crate) async fn all_idle(&self) {
        self.tasks.all_idle().await;
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    /// Starts no more turns, and gives the running ones `grace`.
    pub(crate) async fn close(&self, grace: Duration) {
        self.closing.store(true, Ordering::Relaxed);
        if tokio::time::timeout(grace, self.all_idle()).await.is_err() {
            tracing::warn!("stopping with work under way; another gateway or the next start resumes it");
        }
    }

    fn resume_all(self: &Arc<Self>) {
        for channel in self.channels.names() {
            tokio::spawn(Arc::clone(self).resume(channel));
        }
    }

    fn start(self: &Arc<Self>, id: ConversationId, channel: &str, work: Work) {
        match self.tasks.claim(id, channel, work) {
            (conversation, true) => drop(tokio::spawn(Arc::clone(self).run_task(conversation, work))),
            (conversation, false) => match work {
                Work::Outbox => conversation.notify_outbox(),
                Work::Turns(_) => conversation.notify_turn(),
            },
        }
    }

    async fn run_task(self: Arc<Self>, conversation: Arc<Conversation>, work: Work) {
        loop {
            let worked = match work {
                Work::Turns(queue) => conversation.while_busy(self.run_turns(&conversation, queue)).await,
                Work::Outbox => self.channels.deliver(&conversation).await,
            };
            match worked {
                Ok(()) if self.tasks.release(conversation.id, work) => return,
                Ok(()) => {}
                Err(error) if error.is_outdated() => {
                    tracing::info!(conversation = %conversation.id, "a turn is loaded again, since it has changed or another process has taken it over")
                }
                Err(error) => {
                    tracing::warn!(conversation = %conversation.id, "{error}; trying again");
                    tokio::time::sleep(store::RETRY_INTERVAL).await;
                }
            }
        }
    }

    async fn run_turns(
        self: &Arc<Self>,
        conversation: &Conversation,
        queue: Queue,
    ) -> Result<(), StoreError> {
        let Conversation { id, channel, .. } = conversation;
        self.start(*id, channel, Work::Outbox);
        while let Some(chat) = self.channels.chat(channel) {
            let _slot = if queue == Queue::Ordinary { self.turn_slots.acquire().await.ok() } else { None };
            if queue == Queue::Ordinary && self.is_closing() {
                break;
            }
            // A turn's state is large, so a conversation that waits for a slot does not hold it.
            let has_more = Box::pin(turn::run_first(&self.agent, conversation, &*chat, queue)).await?;
            if queue == Queue::Urgent {
                // The command may have stopped the waiting turn, or answered its approval.
                self.wake(*id, channel, Queue::Ordinary);
            }
            if !has_more {
                break;
            }
        }
        Ok(())
    }
}
