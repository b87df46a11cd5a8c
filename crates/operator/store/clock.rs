//! Deciding whether the system's clock can be believed, before anything is removed on its word.

use std::ops::Range;

use super::facts::Fact;
use super::sql::Db;
use super::{Millis, Result};

pub(super) const DAY: Millis = 24 * 3600 * 1000;
/// A clock that is further than this from the trusted time has jumped, or we were not running for that long.
pub(super) const MAX_DRIFT: Millis = 2 * DAY;
/// A jump is believed when the clock has gone on from it for this long. A longer time is another jump.
const PROBATION: Range<Millis> = DAY..60 * DAY;

/// Records what the clock shows, and returns the latest time that is believed.
pub(super) fn observe(db: &Db, now: Millis) -> Result<Millis> {
    let trusted = Fact::TrustedTime.get(db)?.unwrap_or(now);
    let since_jump =
        now.saturating_sub(Fact::DoubtedTime.get(db)?.filter(|&at| at != 0).unwrap_or(Millis::MAX));
    if now.abs_diff(trusted) <= MAX_DRIFT.unsigned_abs() || PROBATION.contains(&since_jump) {
        Fact::TrustedTime.set(db, now)?;
        Fact::DoubtedTime.set(db, 0)?;
        return Ok(now);
    }
    if !(0..PROBATION.start).contains(&since_jump) {
        let days = now.saturating_sub(trusted) / DAY;
        tracing::warn!(
            "the clock has moved by {days} days, so old rows are kept until it has held for a day"
        );
        Fact::DoubtedTime.set(db, now)?;
    }
    Ok(trusted.min(now).max(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_is_believed_only_after_it_has_held_for_a_day() {
        let db = Db::Sqlite(rusqlite::Connection::open_in_memory().unwrap());
        db.batch(&["CREATE TABLE facts (name TEXT PRIMARY KEY, value INTEGER)"]).unwrap();
        // The day that the clock shows, and the day that is believed.
        for (shown, believed) in [(100, 100), (465, 100), (101, 101), (466, 101), (900, 101), (901, 901)] {
            assert_eq!(observe(&db, shown * DAY).unwrap(), believed * DAY, "day {shown}");
        }
        Fact::TrustedTime.set(&db, Millis::MIN).unwrap();
        assert_eq!(observe(&db, DAY).unwrap(), 0);
        assert_eq!(observe(&db, 2 * DAY).unwrap(), 2 * DAY);
    }
}
