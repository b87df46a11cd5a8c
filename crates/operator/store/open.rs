//! The files in the state folder: creating, migrating, locking, checking and copying them.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::damage;
use super::facts::Fact;

const DATABASE: &str = "operator.db";
/// The nth migration makes format n. A released one never changes.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/001_first.sql"), include_str!("migrations/002_second.sql")];
/// The oldest format whose release can still use a store of today's format. A migration that only adds
/// something leaves this as it is, so that the release before it can be gone back to.
const OLDEST_COMPATIBLE_FORMAT: u32 = 2;
const EMPTIED: &str =
    "the store's file was found empty, so everything that it held is gone unless a backup is restored";
const OLDER_GATEWAY: &str =
    "it has to be upgraded, but a gateway of an older release is using it; restart that first";
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn connect(state_dir: &Path) -> Result<Connection> {
    let path = state_dir.join(DATABASE);
    let opened = || {
        let was_emptied = is_emptied(&path);
        // SQLite gives its other files this one's mode.
        private_file(state_dir, DATABASE)?;
        let mut db = Connection::open(&path)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(64);
        // Otherwise SQLite compiles a statement again for each new value that might change its plan.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let version = known_version(&db)?;
        // A short log is soon written over in place, which syncs faster than a file that grows.
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
             PRAGMA wal_autocheckpoint = 256;
             PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST;",
        )?;
        if version < MIGRATIONS.len() {
            // A gateway of the older release could not go on with the new format.
            let _no_gateway =
                (version > 0).then(|| lock(state_dir, "gateway")?.context(OLDER_GATEWAY)).transpose()?;
            migrate(&mut db)?;
        }
        if was_emptied {
            tracing::warn!("{}: {EMPTIED}", path.display());
            damage::record(&db, EMPTIED, &Default::default())?;
        }
        anyhow::Ok(db)
    };
    opened().with_context(|| format!("cannot open the store {}", path.display()))
}

fn is_emptied(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() == 0)
}

/// The store's format, if this release can use it.
fn known_version(db: &Connection) -> Result<usize> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    ensure!(
        version <= MIGRATIONS.len(),
        "it was written by a newer release (format {version}; this one reads up to {}). \
         Upgrade operator, or restore a backup",
        MIGRATIONS.len()
    );
    if version < 2 {
        return Ok(version);
    }
    Ok(Fact::Format.get(db)?.map_or(version, |format| format as usize))
}

fn migrate(db: &mut Connection) -> Result<()> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got here first.
    let pending = MIGRATIONS.get(known_version(&transaction)?..).unwrap_or_default();
    for migration in pending {
        transaction.execute_batch(migration)?;
    }
    if !pending.is_empty() {
        Fact::Format.set(&transaction, MIGRATIONS.len() as i64)?;
        transaction.pragma_update(None, "user_version", OLDEST_COMPATIBLE_FORMAT)?;
    }
    Ok(transaction.commit()?)
}

fn private_file(folder: &Path, name: &str) -> std::io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    File::options().write(true).create(true).truncate(false).mode(0o600).open(folder.join(name))
}

/// Holds the lock `name` until the file is dropped or the process dies. None if another process has it.
pub(crate) fn lock(state_dir: &Path, name: &str) -> Result<Option<File>> {
    let file = private_file(state_dir, &format!("{name}.lock"))
        .with_context(|| format!("cannot write in the state folder {}", state_dir.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the state folder"),
    }
}

pub(super) fn exists(state_dir: &Path) -> Result<bool> {
    let path = state_dir.join(DATABASE);
    path.try_exists().with_context(|| format!("cannot open the store {}", path.display()))
}

fn existing(state_dir: &Path) -> Result<Option<(Connection, PathBuf)>> {
    let path = state_dir.join(DATABASE);
    let context = || format!("cannot open the store {}", path.display());
    if !exists(state_dir)? {
        return Ok(None);
    }
    let db = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).with_context(context)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    known_version(&db).with_context(context)?;
    Ok(Some((db, path)))
}

pub(crate) enum Condition {
    NotCreated,
    Sound,
    /// It can be used, but something in it is lost, as described.
    Damaged(String),
}

/// Checks the store without changing it.
pub(crate) fn check(state_dir: &Path) -> Result<Condition> {
    if is_emptied(&state_dir.join(DATABASE)) {
        return Ok(Condition::Damaged(EMPTIED.into()));
    }
    let Some((db, path)) = existing(state_dir)? else { return Ok(Condition::NotCreated) };
    let verdict: String = db.pragma_query_value(None, "quick_check", |row| row.get(0))?;
    ensure!(verdict == "ok", "{} is damaged: {verdict}", path.display());
    ensure!(!db.is_readonly(rusqlite::MAIN_DB)?, "{} is read-only", path.display());
    if known_version(&db)? == 0 {
        return Ok(Condition::NotCreated);
    }
    Ok(match damage::survey(&db)?.join(", ") {
        rows if rows.is_empty() => Condition::Sound,
        rows => Condition::Damaged(format!("it has damaged rows: {rows}")),
    })
}

/// Writes a consistent copy to `target`, which must not exist.
pub(crate) fn back_up(state_dir: &Path, target: &Path) -> Result<()> {
    let Some((db, _)) = existing(state_dir)? else { bail!("there is no store in {}", state_dir.display()) };
    // An absolute path cannot be taken for a URI.
    let target = std::path::absolute(target)?;
    let name = target.to_str().context("the backup's path must be UTF-8")?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(&target);
    let file = file.with_context(|| format!("cannot create {name}"))?;
    let copied = db.execute("VACUUM INTO ?", [name]).map_err(anyhow::Error::from);
    let synced = copied.and_then(|_| Ok(file.sync_all()?));
    if synced.is_err() {
        let _ = std::fs::remove_file(&target);
    }
    synced.with_context(|| format!("cannot write {name}"))
}
