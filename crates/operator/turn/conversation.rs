//! What a conversation's turn, its urgent commands and its outbox share while they have work. None of it is stored.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, watch};

use super::activity::Activity;
use crate::store::{ConversationId, TurnId};

pub(crate) struct Conversation {
    pub(crate) id: ConversationId,
    pub(crate) channel: String,
    pub(crate) activity: Activity,
    /// The latest turn that was stopped. Turns are stopped in order, so it stands for the earlier ones too.
    stopped: watch::Sender<Option<TurnId>>,
    /// The latest number that its lease was seen to have.
    lease: watch::Sender<i64>,
    /// How many of its queues are being worked through.
    busy_queues: AtomicUsize,
    outbox_changed: Notify,
    message_arrived: Notify,
}

impl Conversation {
    pub(crate) fn new(id: ConversationId, channel: String) -> Self {
        let (activity, stopped, lease, busy_queues, outbox_changed, message_arrived) = Default::default();
        Self { id, channel, activity, stopped, lease, busy_queues, outbox_changed, message_arrived }
    }

    /// Marks the conversation as busy while `work` runs.
    pub(crate) async fn while_busy<T>(&self, work: impl Future<Output = T>) -> T {
        self.busy_queues.fetch_add(1, Ordering::Relaxed);
        let result = work.await;
        self.busy_queues.fetch_sub(1, Ordering::Relaxed);
        self.notify_outbox();
        result
    }

    /// Whether more replies may come without a new message.
    pub(crate) fn is_busy(&self) -> bool {
        self.busy_queues.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn notify_outbox(&self) {
        self.outbox_changed.notify_one();
    }

    pub(crate) async fn outbox_changed(&self) {
        self.outbox_changed.notified().await;
    }

    /// Tells the running turn that there may be a new one behind it.
    pub(crate) fn notify_turn(&self) {
        self.message_arrived.notify_one();
    }

    pub(super) async fn message_arrived(&self) {
        self.message_arrived.notified().await;
    }

    pub(crate) fn note_lease(&self, number: i64) {
        self.lease.send_if_modified(|known| std::mem::replace(known, number) != number);
    }

    /// Returns once the lease has changed hands since it had this number.
    pub(super) async fn lease_moved(&self, number: i64) {
        let _ = self.lease.subscribe().wait_for(|&latest| latest > number).await;
    }

    pub(super) fn stop(&self, turn: TurnId) {
        self.stopped.send_replace(Some(turn));
    }

    pub(super) async fn stopped(&self, turn: TurnId) {
        let _ = self.stopped.subscribe().wait_for(|&stopped| stopped >= Some(turn)).await;
    }
}
