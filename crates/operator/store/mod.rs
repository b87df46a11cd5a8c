//! Everything that must survive a crash, in SQLite. Each method is one transaction; SQL stays in here.

mod admission;
mod audit;
mod clock;
mod damage;
mod facts;
mod files;
mod jobs;
mod open;
mod outbox;
mod records;
mod turns;
mod upkeep;
mod writer;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Notify};

pub(crate) use self::admission::Arrival;
pub(crate) use self::audit::AuditFilter;
use self::damage::Damaged;
pub(crate) use self::files::StoredFile;
pub(crate) use self::open::{Condition, back_up, check, lock};
pub(crate) use self::outbox::Parcel;
pub(crate) use self::records::*;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed: {cause}")]
pub(crate) struct StoreError {
    cause: String,
    damaged: Option<Damaged>,
}

impl StoreError {
    fn new(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), damaged: None }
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
    writable: AtomicBool,
    timers_changed: Notify,
    damage_reported: Notify,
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

/// A JSON column.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(&self.0);
        column.assign_transient_text(
            json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
        )
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(|error| FromSqlError::Other(error.into()))
    }
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    row.get::<_, Json<T>>(column).map(|json| json.0)
}

fn place(row: &Row<'_>, conversation: ConversationId) -> rusqlite::Result<Place> {
    Damaged::Conversation(conversation).unless(|| json(row, "place"))
}

fn address(row: &Row<'_>) -> rusqlite::Result<Address> {
    let thread = Some(row.get::<_, String>("thread")?).filter(|thread| !thread.is_empty());
    Ok(Address { channel: row.get("channel")?, chat: row.get("chat")?, thread })
}

// Statements are compiled once and kept.

fn run(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Option<T>> {
    db.prepare_cached(sql)?.query_row(params, read).optional()
}

fn scalar<T: FromSql>(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<T> {
    db.prepare_cached(sql)?.query_row(params, |row| row.get(0))
}

fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, read)?.collect()
}
