//! The single values that the store keeps about itself.

use super::Result;
use super::sql::{Db, params};

#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// How many migrations were applied. `user_version` holds the oldest format that can still use the store.
    Format,
    /// The latest time of day that was believed.
    TrustedTime,
    /// When the clock first showed a time that is far from the trusted one.
    DoubtedTime,
    /// It is set if the store was in use before the places of workspaces were recorded.
    OlderThanPlaces,
}

impl Fact {
    pub(super) fn get(self, db: &Db) -> Result<Option<i64>> {
        db.first("SELECT value FROM facts WHERE name = ?", params![self.name()], |row| row.get(0))
    }

    pub(super) fn set(self, db: &Db, value: i64) -> Result<()> {
        let sql = "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        db.run(sql, params![self.name(), value]).map(drop)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Format => "format",
            Self::TrustedTime => "trusted_time",
            Self::DoubtedTime => "doubted_time",
            Self::OlderThanPlaces => "older_than_places",
        }
    }
}
