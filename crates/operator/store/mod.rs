//! Everything that must survive a crash, in SQLite. Each method is one transaction; SQL stays in here.

mod admission;
mod audit;
mod clock;
mod damage;
mod facts;
mod files;
mod ids;
mod jobs;
mod lease;
mod open;
mod origin;
mod outbox;
mod processes;
mod records;
mod sql;
mod steps;
mod transcript;
mod turns;
mod upkeep;
mod usage;
mod waiting;
mod writer;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use std::time::Duration;

use tokio::sync::{Mutex, Notify};

pub(crate) use self::admission::{Admitted, Arrival};
pub(crate) use self::audit::AuditFilter;
use self::damage::{Damaged, place};

pub(crate) use self::ids::*;
use self::lease::Holder;
pub(crate) use self::open::{Condition, back_up, check, lock};
pub(crate) use self::origin::Origin;
pub(crate) use self::outbox::OutboxEntry;
pub(crate) use self::processes::{Ending, ProcessEnd, ProcessRecord};
pub(crate) use self::records::*;
use self::sql::{Json, address, all, first, json, run, scalar};
pub(crate) use self::transcript::Collector;
pub(crate) use self::usage::{Totals, Used};
pub(crate) use self::waiting::WaitingTurn;

/// The pause before work that the store failed is tried again.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed: {cause}")]
pub(crate) struct StoreError {
    cause: String,
    damaged: Option<Damaged>,
    is_outdated: bool,
}

impl StoreError {
    fn new(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), damaged: None, is_outdated: false }
    }

    /// Whether the store works, and only the turn in memory has to be loaded again.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_outdated
    }
}

impl From<lease::Outdated> for StoreError {
    fn from(_: lease::Outdated) -> Self {
        Self { is_outdated: true, ..Self::new("the turn has moved on, or another process has taken it over") }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::SystemIoFailure) => Self::new(format!("{error}; the disk may be full")),
            _ => Self { damaged: Damaged::behind(&error), ..Self::new(error) },
        }
    }
}

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub(crate) struct Store {
    work: std::sync::mpsc::Sender<writer::Work>,
    shared: Arc<Shared>,
}

/// What the clones of a store and its thread share.
#[derive(Default)]
struct Shared {
    folder: PathBuf,
    holder: Holder,
    writable: AtomicBool,
    timers_changed: Notify,
    damage_reported: Notify,
    process_closed: Notify,
    process_reported: Notify,
    copying: Mutex<()>,
}

impl Store {
    /// Creates or migrates the store in `state_dir`. Several processes may have it open.
    pub(crate) fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let shared =
            Arc::new(Shared { folder: state_dir.into(), writable: true.into(), ..Shared::default() });
        Ok(Self { work: writer::start(open::connect(state_dir)?, Arc::clone(&shared))?, shared })
    }

    /// For commands that only look: run as another user, they must not create files that the daemon cannot use.
    pub(crate) fn open_existing(state_dir: &Path) -> anyhow::Result<Option<Self>> {
        open::exists(state_dir)?.then(|| Self::open(state_dir)).transpose()
    }

    /// Whether the last commit worked.
    pub(crate) fn is_writable(&self) -> bool {
        self.shared.writable.load(Ordering::Relaxed)
    }

    /// Returns once this process has added a job or an approval.
    pub(crate) async fn timers_changed(&self) {
        self.shared.timers_changed.notified().await;
    }
}

pub(crate) fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}
