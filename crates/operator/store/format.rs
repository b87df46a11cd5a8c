//! The versions of the stored format, and the migrations between them.

use anyhow::{Result, ensure};

/// A new store is made from this, which is several times quicker than altering its tables in each migration.
pub(super) const SQLITE_SCHEMA: &str = include_str!("schema.sql");
/// The nth migration makes format n. A released one never changes.
pub(super) const SQLITE_MIGRATIONS: [&str; CURRENT as usize] =
    [include_str!("migrations/001_first.sql"), include_str!("migrations/002_second.sql")];
/// No store in PostgreSQL ever had format 1.
pub(super) const POSTGRES_MIGRATIONS: [&str; CURRENT as usize] =
    ["", include_str!("migrations/postgres/002_second.sql")];

pub(super) const CURRENT: u32 = 2;
/// The oldest format whose release can still use a store of today's format. A migration that only adds
/// something leaves this as it is, so that the release before it can be gone back to.
pub(super) const OLDEST_COMPATIBLE: u32 = 2;

/// Takes the oldest compatible format that a store records.
pub(super) fn ensure_usable(oldest_compatible: u32) -> Result<()> {
    ensure!(
        oldest_compatible <= CURRENT,
        "it was written by a newer release (format {oldest_compatible}; this one reads up to {CURRENT}). \
         Upgrade operator, or restore a backup"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use regex::Regex;
    use rusqlite::Connection;

    use super::*;

    /// Each table's and index's definition, without comments and spaces.
    fn definitions(statements: &str) -> Vec<String> {
        let (db, ignored) = (Connection::open_in_memory().unwrap(), Regex::new(r"--.*|\s").unwrap());
        db.execute_batch(statements).unwrap();
        let mut query =
            db.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").unwrap();
        let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(|sql| ignored.replace_all(&sql.unwrap(), "").into()).collect()
    }

    #[test]
    fn a_new_store_is_like_a_migrated_one() {
        assert_eq!(definitions(SQLITE_SCHEMA), definitions(&SQLITE_MIGRATIONS.concat()));
    }
}
