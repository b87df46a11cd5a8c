//! Reading the time that `--since` names.

use jiff::{Span, Timestamp, ZonedDateTime, civil};

pub(super) fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system()).ok();
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let parsed = text.parse().ok().or_else(|| Some(local().or_else(ago)?.timestamp()));
    parsed.ok_or("expected a date, a time such as 2026-01-31T09:00Z, or a span such as 90m or 2d")
}
