//! Searching a table that no index helps with, in reads whose time does not grow with the table.

use super::Result;
use super::sql::{Db, params};

const WINDOW_ROWS: i64 = 1000;

/// It can be short, or empty, and still have a next one.
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// The id that the next read goes on from.
    pub(crate) next: Option<i64>,
}

/// The ids that one read looks at.
pub(super) struct Window {
    pub(super) first: i64,
    pub(super) last: i64,
    /// None if no row is older.
    pub(super) next: Option<i64>,
}

impl Window {
    /// The newest rows below an id, or of all.
    pub(super) fn before(db: &Db, table: &'static str, id: Option<i64>) -> Result<Self> {
        let sql = format!("SELECT max(id) FROM {table} WHERE id < ?");
        let newest_below = |id: i64| db.scalar::<Option<i64>>(&sql, params![id]);
        let last = newest_below(id.unwrap_or(i64::MAX))?.unwrap_or(0);
        let first = last.saturating_sub(WINDOW_ROWS - 1);
        Ok(Self { first, last, next: newest_below(first)?.map(|_| first) })
    }
}
