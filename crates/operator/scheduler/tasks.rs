//! Keeps at most one task for each kind of work in a conversation. An idle conversation has no entry here.

use std::sync::Arc;

use dashmap::{DashMap, Entry};
use tokio::sync::Notify;

use crate::store::{ConversationId, Queue};
use crate::turn::Conversation;

/// Each kind goes through its own rows in order, side by side with the others.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Turns(Queue),
    Outbox,
}

impl Work {
    fn index(self) -> usize {
        match self {
            Self::Turns(Queue::Ordinary) => 0,
            Self::Turns(Queue::Urgent) => 1,
            Self::Outbox => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Running,
    /// It was woken while it ran, so it has to look at the store again before it ends.
    Woken,
}

#[derive(Default)]
pub(super) struct Tasks {
    conversations: DashMap<ConversationId, (Arc<Conversation>, [State; 3])>,
    became_idle: Notify,
}

impl Tasks {
    pub(super) fn busy_conversations(&self) -> usize {
        self.conversations.len()
    }

    pub(super) fn busy_ids(&self) -> Vec<ConversationId> {
        self.conversations.iter().map(|entry| *entry.key()).collect()
    }

    pub(super) fn conversation(&self, id: ConversationId) -> Option<Arc<Conversation>> {
        self.conversations.get(&id).map(|entry| Arc::clone(&entry.0))
    }

    pub(super) async fn all_idle(&self) {
        loop {
            let changed = self.became_idle.notified();
            if self.conversations.is_empty() {
                return;
            }
            changed.await;
        }
    }

    /// Returns the conversation, and whether the caller has to start a task for `work`.
    pub(super) fn claim(&self, id: ConversationId, channel: &str, work: Work) -> (Arc<Conversation>, bool) {
        let idle = || (Arc::new(Conversation::new(id, channel.into())), [State::Idle; 3]);
        let mut entry = self.conversations.entry(id).or_insert_with(idle);
        let (conversation, states) = entry.value_mut();
        let was_idle = states[work.index()] == State::Idle;
        states[work.index()] = if was_idle { State::Running } else { State::Woken };
        (Arc::clone(conversation), was_idle)
    }

    /// Returns whether the task may end.
    pub(super) fn release(&self, id: ConversationId, work: Work) -> bool {
        let Entry::Occupied(mut entry) = self.conversations.entry(id) else { return true };
        let states = &mut entry.get_mut().1;
        let was_woken = states[work.index()] == State::Woken;
        states[work.index()] = if was_woken { State::Running } else { State::Idle };
        if *states == [State::Idle; 3] {
            entry.remove();
            self.became_idle.notify_waiters();
        }
        !was_woken
    }
}
