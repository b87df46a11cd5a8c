//! Times as people type and read them, in this machine's zone.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use crate::store::Millis;

pub(super) fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let (text, now) = (text.trim(), ZonedDateTime::now());
    let local = match text.to_ascii_lowercase().as_str() {
        "today" => Some(now.date().into()),
        "yesterday" => now.date().yesterday().ok().map(Into::into),
        _ => text.parse::<civil::DateTime>().ok(),
    };
    let local = || local?.to_zoned_datetime(TimeZone::system()).ok();
    let ago = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let parsed = text.parse().ok().or_else(|| Some(local().or_else(ago)?.timestamp()));
    parsed.ok_or(
        "expected today, yesterday, a date, a time such as 2026-01-31T09:00Z, or a span such as 90m or 2d",
    )
}

/// For people.
pub(super) fn local_time(at: Millis) -> String {
    let at = Timestamp::from_millisecond(at).unwrap_or_default().to_zoned_datetime(TimeZone::system());
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// For programs.
pub(super) fn utc_time(at: Millis) -> String {
    format!("{:.3}", Timestamp::from_millisecond(at).unwrap_or_default())
}
