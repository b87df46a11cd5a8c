//! Running a statement on either database.
//!
//! Statements are written once, in what SQLite and PostgreSQL have in common. Flags are the integers 0 and 1 in both.
//! `postgres/dialect.rs` lists the few forms that are translated.

mod param;
mod row;

use rusqlite::types::FromSql;
use rusqlite::{Connection, params_from_iter};

pub(super) use self::param::{Json, Param, ToParam, params};
pub(super) use self::row::Row;
use super::error::{Result, StoreError};
use super::postgres::Postgres;

pub(super) enum Db {
    Sqlite(Connection),
    Postgres(Box<Postgres>),
}

impl Db {
    /// Whether other machines may be using the database.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Returns how many rows were changed.
    pub(super) fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<usize> {
        match self {
            Self::Sqlite(db) => Ok(db.prepare_cached(sql)?.execute(params_from_iter(params))?),
            Self::Postgres(db) => db.run(sql, params),
        }
    }

    /// Returns the new row's `id`.
    pub(super) fn insert(&self, sql: &str, params: &[Param<'_>]) -> Result<i64> {
        match self {
            Self::Sqlite(db) => Ok(db.prepare_cached(sql)?.insert(params_from_iter(params))?),
            Self::Postgres(_) => self.scalar(&format!("{sql} RETURNING id"), params),
        }
    }

    /// Holds one row in memory at a time. `read` must not run a statement on the same database.
    pub(super) fn each(
        &self,
        sql: &str,
        params: &[Param<'_>],
        read: &mut dyn FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(db) => {
                let mut statement = db.prepare_cached(sql)?;
                let mut rows = statement.query(params_from_iter(params))?;
                while let Some(row) = rows.next()? {
                    read(&Row::Sqlite(row))?;
                }
                Ok(())
            }
            Self::Postgres(db) => db.each(sql, params, |row| read(&Row::Postgres(row))),
        }
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|value| found.push(value)))?;
        Ok(found)
    }

    /// For a statement that gives at most one row.
    pub(super) fn first<T>(
        &self,
        sql: &str,
        params: &[Param<'_>],
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// For a statement that gives exactly one value.
    pub(super) fn scalar<T: FromSql>(&self, sql: &str, params: &[Param<'_>]) -> Result<T> {
        self.first(sql, params, |row| row.get(0))?.ok_or_else(|| StoreError::new("a row is missing"))
    }

    /// Runs statements that have no parameters and give no rows.
    pub(super) fn batch(&self, statements: &[&str]) -> Result<()> {
        match self {
            Self::Sqlite(_) => statements.iter().try_for_each(|sql| self.run(sql, params![]).map(drop)),
            Self::Postgres(db) => db.batch(&statements.join("; ")),
        }
    }

    /// Begins a transaction that no other writer runs beside, with the savepoint `work`.
    pub(super) fn begin(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.batch(&["BEGIN IMMEDIATE", "SAVEPOINT work"]),
            Self::Postgres(db) => db.begin(),
        }
    }

    pub(super) fn commit(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.batch(&["COMMIT"]),
            Self::Postgres(db) => db.commit(),
        }
    }

    /// Ends the transaction, if one is open.
    pub(super) fn roll_back(&self) {
        match self {
            Self::Sqlite(_) => drop(self.batch(&["ROLLBACK"])),
            Self::Postgres(db) => db.roll_back(),
        }
    }

    /// Has the other gateways look for work once this transaction is committed.
    pub(super) fn notify_others(&self) {
        if let Self::Postgres(db) = self {
            db.notify_others();
        }
    }
}
