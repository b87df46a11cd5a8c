//! Everything that must survive a crash, in SQLite or PostgreSQL. Each method is one transaction; SQL stays in here.

mod admission;
mod audit;
mod audit_search;
mod audit_trail;
mod backup;
mod bots;
mod clock;
mod conversations;
mod damage;
mod entries;
mod error;
mod facts;
mod files;
mod format;
mod holder;
mod ids;
mod jobs;
mod lease;
mod location;
mod locks;
mod members;
mod membership;
mod origin;
mod outbox;
mod owner;
mod places;
mod postgres;
mod processes;
mod records;
mod restore;
mod sent;
mod sessions;
mod spending;
mod sql;
mod sqlite;
mod steps;
mod tables;
mod transcript;
mod turns;
mod under_way;
mod upkeep;
mod usage;
mod usage_shares;
mod waiting;
mod window;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};

pub(crate) use self::admission::{Admitted, Arrival};
pub(crate) use self::audit_search::AuditSearch;
pub(crate) use self::audit_trail::{AuditFilter, AuditRow};
pub(crate) use self::backup::back_up;
pub(crate) use self::conversations::{ConversationSummary, Found};
pub(crate) use self::entries::{CallDetail, EntryKind, Note, Span, TranscriptEntry};
pub(crate) use self::error::StoreError;
use self::error::{Damaged, Result};
use self::holder::Holder;
pub(crate) use self::holder::renewal_interval;
pub(crate) use self::ids::*;
pub(crate) use self::lease::LeaseVersion;
pub(crate) use self::location::{Condition, check};
use self::location::{Location, on_own_thread};
pub(crate) use self::locks::lock;
pub(crate) use self::members::{GatewayStatus, MemberKind, Profile};
use self::membership::Membership;
pub(crate) use self::origin::Origin;
pub(crate) use self::outbox::{EntrySender, OutboxEntry};
pub(crate) use self::owner::UndoTarget;
pub(crate) use self::places::{PlaceState, WorkspacePlace};
pub(crate) use self::processes::{Ending, ProcessEnd, ProcessRecord};
pub(crate) use self::records::*;
pub(crate) use self::restore::restore;
pub(crate) use self::transcript::Collector;
pub(crate) use self::under_way::{OpenTurn, PendingApproval};
pub(crate) use self::usage::{Totals, Used};
pub(crate) use self::waiting::WaitingTurn;
use crate::config::Database;

/// The pause before work that the store failed is tried again.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Store {
    work: std::sync::mpsc::Sender<writer::Work>,
    shared: Arc<Shared>,
}

/// What the clones of a store and its thread share.
struct Shared {
    location: Location,
    holder: Holder,
    membership: Membership,
    writable: AtomicBool,
    changes: Changes,
    copying: Mutex<()>,
    aside: Arc<Mutex<Option<sql::Db>>>,
}

/// What this process has changed, for its own tasks that wait for it.
#[derive(Default)]
struct Changes {
    timers: Notify,
    damage_reported: Notify,
    process_closed: Notify,
    process_reported: Notify,
}

impl Store {
    /// Creates or migrates the store, in `database` or else in `state_dir`. Several processes may have it open.
    pub(crate) fn open(state_dir: &Path, database: Option<&Database>) -> anyhow::Result<Self> {
        let (holder, membership, changes, copying, aside) = Default::default();
        let (location, writable) = (Location::new(state_dir, database), true.into());
        let shared = Arc::new(Shared { location, holder, membership, writable, changes, copying, aside });
        Ok(Self { work: writer::start(Arc::clone(&shared))?, shared })
    }

    /// For commands that only look: run as another user, they must not create files that the daemon cannot use.
    pub(crate) fn open_existing(
        state_dir: &Path,
        database: Option<&Database>,
    ) -> anyhow::Result<Option<Self>> {
        let location = Location::new(state_dir, database);
        let exists = on_own_thread(|| location.connect_if_created().map(|db| db.is_some()))?;
        exists.then(|| Self::open(state_dir, database)).transpose()
    }

    /// Whether other gateways may be using the store.
    pub(crate) fn is_shared(&self) -> bool {
        self.shared.location.database.is_some()
    }

    /// Whether the last commit and the last renewal of leases worked.
    pub(crate) fn is_writable(&self) -> bool {
        self.shared.writable.load(Ordering::Relaxed) && !self.shared.membership.is_failing()
    }

    /// Returns once this process has added a job or an approval.
    pub(crate) async fn timers_changed(&self) {
        self.shared.changes.timers.notified().await;
    }
}

pub(crate) fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}
