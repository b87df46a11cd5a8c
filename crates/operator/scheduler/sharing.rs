//! Following the work in a store that other gateways share. They add turns to the conversations that this one holds,
//! take conversations over from it, and leave theirs behind when they die.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::{Instant, timeout};

use super::Scheduler;
use crate::store::{self, ConversationId, LeaseVersion, Queue, Store, StoreError};

/// What the last look at the store found. Waking only for a change leaves alone the conversations that wait for an
/// approval or for a reply window.
type Seen = HashMap<ConversationId, LeaseVersion>;

/// Never returns. Notifications only make it quicker.
pub(super) async fn follow(scheduler: Arc<Scheduler>, store: Store) {
    let (mut seen, mut next_upkeep) = (Seen::new(), Instant::now());
    loop {
        if next_upkeep <= Instant::now() {
            next_upkeep = Instant::now() + store::renewal_interval();
            // The store has logged its failure, and the next round tries again.
            let _ = drop_lost_work(&scheduler, &store).await;
            let _ = store.end_abandoned_processes(scheduler.channels.names()).await;
        }
        let _ = wake_changed(&scheduler, &store, &mut seen).await;
        let _ = timeout(store::renewal_interval(), store.news()).await;
    }
}

async fn wake_changed(scheduler: &Arc<Scheduler>, store: &Store, seen: &mut Seen) -> Result<(), StoreError> {
    let leases = store.leases_with_work().await?;
    for lease in &leases {
        if seen.get(&lease.conversation).is_none_or(|&before| lease.version.is_newer_than(before)) {
            // The urgent queue wakes the other one.
            scheduler.wake(lease.conversation, &lease.channel, Queue::Urgent);
        }
    }
    *seen = leases.into_iter().map(|lease| (lease.conversation, lease.version)).collect();
    Ok(())
}

/// The fence keeps such a turn from committing. This also ends its request to the model, or its command.
async fn drop_lost_work(scheduler: &Scheduler, store: &Store) -> Result<(), StoreError> {
    for (id, number) in store.lease_numbers(scheduler.tasks.busy_ids()).await? {
        scheduler.tasks.conversation(id).inspect(|conversation| conversation.note_lease(number));
    }
    Ok(())
}
