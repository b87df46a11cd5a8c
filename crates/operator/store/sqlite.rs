//! Opening and migrating the SQLite file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::facts::Fact;
use super::locks::{lock, private_file};
use super::sql::{Db, params};
use super::{damage, format};

pub(super) const FILE: &str = "operator.db";
pub(super) const EMPTIED: &str =
    "the store's file was found empty, so everything that it held is gone unless a backup is restored";
const OLDER_GATEWAY: &str =
    "it has to be upgraded, but a gateway of an older release is using it; restart that first";
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn path(state_dir: &Path) -> PathBuf {
    state_dir.join(FILE)
}

/// Creates or migrates the store.
pub(super) fn open(state_dir: &Path) -> Result<Db> {
    let was_emptied = is_emptied(state_dir);
    // SQLite gives its other files this one's mode.
    private_file(state_dir, FILE)?;
    let db = open_file(&path(state_dir))?;
    let format = format_of(&db)?;
    // A short log is soon written over in place, which syncs faster than a file that grows.
    // The writer checkpoints in pauses, so a commit does it only under steady load.
    execute(
        &db,
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
         PRAGMA wal_autocheckpoint = 512; PRAGMA journal_size_limit = 8388608;
         PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;",
    )?;
    if format < format::CURRENT {
        // A gateway of the older release could not go on with the new format.
        let _no_gateway =
            (format > 0).then(|| lock(state_dir, "gateway")?.context(OLDER_GATEWAY)).transpose()?;
        migrate(&db)?;
    }
    if was_emptied {
        tracing::warn!("{}: {EMPTIED}", path(state_dir).display());
        damage::record(&db, EMPTIED, &Default::default())?;
    }
    Ok(db)
}

/// Opens a file that exists, and changes nothing in it.
pub(super) fn open_file(path: &Path) -> Result<Db> {
    let db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(64);
    // Otherwise SQLite compiles a statement again for each new value that might change its plan.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.execute_batch("PRAGMA cache_size = -1024")?;
    Ok(Db::Sqlite(db))
}

pub(super) fn is_emptied(state_dir: &Path) -> bool {
    path(state_dir).metadata().is_ok_and(|file| file.len() == 0)
}

/// The store's format, if this release can use it. It is 0 for a file that holds no store.
pub(super) fn format_of(db: &Db) -> Result<u32> {
    let oldest_compatible = db.scalar("PRAGMA user_version", params![])?;
    format::ensure_usable(oldest_compatible)?;
    if oldest_compatible < 2 {
        return Ok(oldest_compatible);
    }
    Ok(Fact::Format.get(db)?.map_or(oldest_compatible, |format| format as u32))
}

pub(super) fn migrate(db: &Db) -> Result<()> {
    db.begin()?;
    // Another process may have got here first.
    let pending = match format_of(db)? {
        0 => &[format::SQLITE_SCHEMA],
        found => format::SQLITE_MIGRATIONS.get(found as usize..).unwrap_or_default(),
    };
    for migration in pending {
        execute(db, migration)?;
    }
    if !pending.is_empty() {
        Fact::Format.set(db, format::CURRENT.into())?;
        execute(db, &format!("PRAGMA user_version = {}", format::OLDEST_COMPATIBLE))?;
    }
    Ok(db.commit()?)
}

/// Copies the log into the file, without waiting for other connections. A failure leaves it to the next one.
pub(super) fn checkpoint(db: &Db) {
    let _ = execute(db, "PRAGMA wal_checkpoint(PASSIVE)");
}

/// Reads the whole file.
pub(super) fn ensure_sound(db: &Db) -> Result<()> {
    let verdict: String = db.scalar("PRAGMA quick_check", params![])?;
    ensure!(verdict == "ok", "it is damaged: {verdict}");
    Ok(())
}

/// Runs statements that only SQLite has. On PostgreSQL it does nothing.
pub(super) fn execute(db: &Db, statements: &str) -> super::Result<()> {
    match db {
        Db::Sqlite(db) => Ok(db.execute_batch(statements)?),
        Db::Postgres(_) => Ok(()),
    }
}
