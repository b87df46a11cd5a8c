//! Joins channels to turns. This is the only module that sees channels.

mod admission;
mod attachments;
mod clock;
mod commands;
mod control;
mod daemon;
mod health;
mod lanes;
mod link;
mod outbox;
mod preview;
pub(crate) mod setup;
mod terminal;
mod turns;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{Notify, Semaphore};

pub(crate) use self::control::{Request, Status, ask_daemon};
pub(crate) use self::daemon::serve;
use self::lanes::Lanes;
use self::link::Link;
pub(crate) use self::terminal::serve_terminal;
use crate::config::{Config, Role};
use crate::store::Store;
use crate::turn::Agent;

/// Bounds the histories in memory and the connections to models. Further conversations wait their turn.
const MAX_RUNNING_TURNS: usize = 256;
/// The pause before work that the store failed is tried again.
const STORE_RETRY: Duration = Duration::from_secs(1);

struct Gateway {
    agent: RwLock<Arc<Agent>>,
    store: Store,
    /// By the channel's name in the store.
    links: DashMap<String, Arc<Link>>,
    links_changed: Notify,
    lanes: Lanes,
    turn_slots: Semaphore,
    closing: AtomicBool,
}

impl Gateway {
    fn new(config: Config, role: Role) -> anyhow::Result<Arc<Self>> {
        let store = Store::open(&config.gateway.state_dir)?;
        Ok(Arc::new(Self {
            agent: RwLock::new(Arc::new(Agent::new(config, role, store.clone(), None))),
            store,
            links: DashMap::new(),
            links_changed: Notify::new(),
            lanes: Lanes::default(),
            turn_slots: Semaphore::new(MAX_RUNNING_TURNS),
            closing: AtomicBool::new(false),
        }))
    }

    /// Under the settings in force now. Hold it for one step only, so that a reload reaches the next.
    fn agent(&self) -> Arc<Agent> {
        Arc::clone(&self.agent.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn link(&self, channel: &str) -> Option<Arc<Link>> {
        self.links.get(channel).map(|link| Arc::clone(&link))
    }

    fn all_links(&self) -> Vec<Arc<Link>> {
        let mut links: Vec<_> = self.links.iter().map(|link| Arc::clone(&link)).collect();
        links.sort_by(|a, b| a.name.cmp(&b.name));
        links
    }

    fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }
}

/// Waits that double, with some jitter so that many waiters spread out.
struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(250), longest }
    }

    fn next(&mut self) -> Duration {
        let wait = self.next.mul_f32(1.0 + fastrand::f32() / 4.0);
        self.next = (self.next * 2).min(self.longest);
        wait
    }
}
