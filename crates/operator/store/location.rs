//! Where a store is, and opening it there.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::holder::Holder;
use super::postgres::{self, Postgres};
use super::sql::Db;
use super::{damage, sqlite};
use crate::config::Database;

#[derive(Clone)]
pub(super) struct Location {
    pub(super) state_dir: PathBuf,
    /// None for the SQLite file in the state folder.
    pub(super) database: Option<Database>,
}

pub(crate) enum Condition {
    NotCreated,
    Sound,
    /// It can be used, but something in it is lost, as described.
    Damaged(String),
}

impl Location {
    pub(super) fn new(state_dir: &Path, database: Option<&Database>) -> Self {
        Self { state_dir: state_dir.into(), database: database.cloned() }
    }

    /// Creates or migrates the store.
    pub(super) fn open(&self, holder: Holder) -> Result<Db> {
        let opened = match &self.database {
            Some(database) => postgres::open(database, holder),
            None => sqlite::open(&self.state_dir),
        };
        opened.with_context(|| format!("cannot open the store {self}"))
    }

    /// Connects to a store that exists, and changes nothing.
    pub(super) fn connect(&self) -> Result<Db> {
        match &self.database {
            Some(database) => Ok(Db::Postgres(Postgres::new(database, Holder::default())?.into())),
            None => sqlite::open_file(&sqlite::path(&self.state_dir)),
        }
    }

    /// None if there is no store yet. A store of a newer release is an error.
    pub(super) fn connect_if_created(&self) -> Result<Option<Db>> {
        let connected = || {
            if self.database.is_none() && !sqlite::path(&self.state_dir).try_exists()? {
                return Ok(None);
            }
            let db = self.connect()?;
            anyhow::Ok((format_of(&db)? > 0).then_some(db))
        };
        connected().with_context(|| format!("cannot open the store {self}"))
    }

    fn check(&self) -> Result<Condition> {
        if self.database.is_none() && sqlite::is_emptied(&self.state_dir) {
            return Ok(Condition::Damaged(sqlite::EMPTIED.into()));
        }
        let Some(db) = self.connect_if_created()? else {
            if self.database.is_some() {
                postgres::ensure_may_create(&self.connect()?).with_context(|| format!("the store {self}"))?;
            }
            return Ok(Condition::NotCreated);
        };
        if let Db::Sqlite(file) = &db {
            sqlite::ensure_sound(&db).with_context(|| format!("cannot use the store {self}"))?;
            ensure!(!file.is_readonly(rusqlite::MAIN_DB)?, "{self} is read-only");
        }
        Ok(match damage::survey(&db, format_of(&db)?)?.join(", ") {
            rows if rows.is_empty() => Condition::Sound,
            rows => Condition::Damaged(format!("it has damaged rows: {rows}")),
        })
    }
}

/// It never shows a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => database.fmt(f),
            None => sqlite::path(&self.state_dir).display().fmt(f),
        }
    }
}

fn format_of(db: &Db) -> Result<u32> {
    if db.is_shared() { postgres::format_of(db) } else { sqlite::format_of(db) }
}

/// Checks the store without changing it.
pub(crate) fn check(state_dir: &Path, database: Option<&Database>) -> Result<Condition> {
    on_own_thread(|| Location::new(state_dir, database).check())
}

/// A connection to PostgreSQL blocks on a runtime of its own, which the thread of another runtime may not do.
pub(super) fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
