//! The tasks of conversations that have work. An idle conversation has no task and no entry here.

use std::sync::Arc;

use dashmap::{DashMap, Entry};
use tokio::sync::{Mutex, Notify, watch};

use super::preview::Preview;
use super::{Gateway, STORE_RETRY};
use crate::store::{ConversationId, Queue, TurnId};
use crate::turn::Activity;

/// Each lane of a conversation works through its rows in order, side by side with the others.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Turns,
    UrgentCommands,
    Outbox,
}

impl From<Queue> for Lane {
    fn from(queue: Queue) -> Self {
        match queue {
            Queue::Ordinary => Self::Turns,
            Queue::Urgent => Self::UrgentCommands,
        }
    }
}

/// What a conversation's lanes share.
pub(super) struct Live {
    pub(super) id: ConversationId,
    pub(super) channel: String,
    pub(super) activity: Activity,
    /// The latest turn that was stopped. Turns are stopped in order, so it stands for the earlier ones too.
    pub(super) stopped: watch::Sender<TurnId>,
    pub(super) preview: Mutex<Preview>,
}

#[derive(Default)]
pub(super) struct Lanes {
    live: DashMap<ConversationId, (Arc<Live>, [State; 3])>,
    all_idle: Notify,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Working,
    /// Woken while at work, so it has to look again before it rests.
    Woken,
}

impl Lanes {
    pub(super) fn count(&self) -> usize {
        self.live.len()
    }

    pub(super) async fn idle(&self) {
        loop {
            let changed = self.all_idle.notified();
            if self.live.is_empty() {
                return;
            }
            changed.await;
        }
    }

    /// Returns the conversation if the lane needs a task.
    fn claim(&self, id: ConversationId, channel: &str, lane: Lane) -> Option<Arc<Live>> {
        let mut entry = self.live.entry(id).or_insert_with(|| {
            let (activity, stopped, preview) = Default::default();
            (Arc::new(Live { id, channel: channel.into(), activity, stopped, preview }), [State::Idle; 3])
        });
        let (live, states) = entry.value_mut();
        let was_idle = states[lane as usize] == State::Idle;
        states[lane as usize] = if was_idle { State::Working } else { State::Woken };
        was_idle.then(|| Arc::clone(live))
    }

    /// Returns whether the lane's task may end.
    fn release(&self, id: ConversationId, lane: Lane) -> bool {
        let Entry::Occupied(mut entry) = self.live.entry(id) else { return true };
        let states = &mut entry.get_mut().1;
        let was_woken = states[lane as usize] == State::Woken;
        states[lane as usize] = if was_woken { State::Working } else { State::Idle };
        if *states == [State::Idle; 3] {
            entry.remove();
            self.all_idle.notify_waiters();
        }
        !was_woken
    }
}

impl Gateway {
    /// Has a lane look at the store. Call it after the commit that gave it work.
    pub(super) fn wake(self: &Arc<Self>, id: ConversationId, channel: &str, lane: Lane) {
        if let Some(live) = self.lanes.claim(id, channel, lane) {
            self.spawn_lane(live, lane);
        }
    }

    fn spawn_lane(self: &Arc<Self>, live: Arc<Live>, lane: Lane) {
        let gateway = Arc::clone(self);
        tokio::spawn(async move {
            loop {
                let worked = match lane {
                    Lane::Turns => Box::pin(gateway.run_turns(&live)).await,
                    Lane::UrgentCommands => Box::pin(gateway.run_urgent_commands(&live)).await,
                    Lane::Outbox => Box::pin(gateway.empty_outbox(&live)).await,
                };
                match worked {
                    Ok(()) if gateway.lanes.release(live.id, lane) => return,
                    Ok(()) => {}
                    Err(error) => {
                        tracing::warn!(conversation = live.id, "{error}; trying again");
                        tokio::time::sleep(STORE_RETRY).await;
                    }
                }
            }
        });
    }

    /// Takes up whatever an earlier process, or an outage, left of a channel's work.
    pub(super) async fn resume(self: Arc<Self>, channel: String) {
        let conversations = loop {
            match self.store.conversations_with_work(channel.clone()).await {
                Ok(conversations) => break conversations,
                Err(_) => tokio::time::sleep(STORE_RETRY).await,
            }
        };
        for id in conversations {
            for lane in [Lane::UrgentCommands, Lane::Turns, Lane::Outbox] {
                self.wake(id, &channel, lane);
            }
        }
    }
}
