//! Deciding which bots this gateway listens for, when other gateways share its store.

use std::sync::Arc;

use tokio::time::sleep;

use super::connection::Connections;
use crate::store::{self, Store};

/// Never returns.
pub(crate) async fn keep_holding_bots(store: Store, connections: Arc<Connections>) {
    loop {
        tokio::select! {
            biased;
            () = store.leases_lapsed() => {}
            () = keep_claiming(&store, &connections) => {}
        }
        // Another gateway may connect now, and a platform allows only one.
        apply(&store, &connections, &[]);
        store.leases_renewed().await;
    }
}

async fn keep_claiming(store: &Store, connections: &Connections) {
    loop {
        let wanted = connections.all().into_iter().filter(|connection| connection.wants_to_be_held());
        // The store has logged a failure, and the leases still hold for a while.
        if let Ok(held) = store.hold_bots(wanted.map(|connection| connection.name.clone()).collect()).await {
            apply(store, connections, &held);
        }
        sleep(store::renewal_interval() / 2).await;
    }
}

fn apply(store: &Store, connections: &Connections, held: &[String]) {
    let connections = connections.all();
    connections.iter().for_each(|connection| connection.set_held(held.contains(&connection.name)));
    let served = connections.iter().filter(|connection| connection.can_send());
    store.update_profile(|profile| {
        profile.channels = served.map(|connection| connection.name.clone()).collect()
    });
}
