//! Events that a platform will not send again, kept in memory until they are stored.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::translate::STORE_RETRY;
use crate::{Event, Inbox};

const MAX_BYTES: usize = 4 << 20;
const MAX_BATCH: usize = 64;

/// It outlives a connection, and has one reader.
pub(crate) struct Pending<T> {
    queue: Mutex<Queue<T>>,
    arrived: Notify,
}

struct Queue<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self { queue: Mutex::new(Queue { items: VecDeque::new(), bytes: 0 }), arrived: Notify::new() }
    }
}

impl<T: Clone> Pending<T> {
    /// Returns whether there was room. `bytes` is the size of the frame that the item came in.
    pub(crate) fn push(&self, item: T, bytes: usize) -> bool {
        let mut queue = self.queue();
        let has_room = queue.items.is_empty() || queue.bytes + bytes <= MAX_BYTES;
        if has_room {
            queue.bytes += bytes;
            queue.items.push_back((item, bytes));
            self.arrived.notify_one();
        }
        has_room
    }

    /// Waits for items, and returns the oldest ones. They stay queued, so the reader may be cancelled.
    pub(crate) async fn oldest(&self) -> Vec<T> {
        loop {
            let batch: Vec<_> =
                self.queue().items.iter().take(MAX_BATCH).map(|(item, _)| item.clone()).collect();
            if !batch.is_empty() {
                return batch;
            }
            self.arrived.notified().await;
        }
    }

    /// Waits until `events` are stored, and then forgets the `count` oldest items, which they were made from.
    pub(crate) async fn store(&self, inbox: &dyn Inbox, events: Vec<Event>, count: usize) {
        while inbox.deliver(events.clone()).await.is_err() {
            sleep(STORE_RETRY).await;
        }
        let mut queue = self.queue();
        let freed: usize = queue.items.drain(..count).map(|(_, bytes)| bytes).sum();
        queue.bytes -= freed;
    }

    fn queue(&self) -> MutexGuard<'_, Queue<T>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_queue_is_bounded_in_bytes_and_reading_removes_nothing() {
        let pending = Pending::default();
        assert_eq!([1, 2, 3].map(|n| pending.push(n, MAX_BYTES / 2)), [true, true, false]);
        assert_eq!((pending.oldest().await, pending.oldest().await), (vec![1, 2], vec![1, 2]));
    }
}
