//! When a job is due, and how to show that.

use croner::parser::{CronParser, FixedTimeRule, Seconds};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::store::{Job, Millis, Repeat};
use crate::text::clip;

const MIN_INTERVAL_SECONDS: u64 = 60;
const MAX_SECONDS: u64 = 10 * 366 * 24 * 3600;
const TOO_FAR: &str = "a job can be at most ten years away";

/// The ways to say when a job is due. Exactly one must be given.
pub(super) struct When<'a> {
    pub(super) at: Option<&'a str>,
    pub(super) at_seconds: Option<u64>,
    pub(super) every_seconds: Option<u64>,
    pub(super) cron_expr: Option<&'a str>,
}

/// How a new job repeats, and when it is first due.
pub(super) fn first_due(when: &When<'_>, now: Millis, zone: &TimeZone) -> Result<(Repeat, Millis), String> {
    // Some models fill every number that they do not mean with 0.
    let given = |seconds: Option<u64>| seconds.filter(|&seconds| seconds > 0);
    let after = |seconds: u64| match seconds {
        ..=MAX_SECONDS => Ok(now + seconds as Millis * 1000),
        _ => Err(TOO_FAR.to_owned()),
    };
    match (when.at, given(when.at_seconds), given(when.every_seconds), when.cron_expr) {
        (Some(text), None, None, None) => match instant(text.trim(), zone)? {
            at if at <= now => {
                Err(format!("{} is in the past; it is now {}", show(at, zone), show(now, zone)))
            }
            at if at > after(MAX_SECONDS)? => Err(TOO_FAR.into()),
            at => Ok((Repeat::OnDate, at)),
        },
        (None, Some(seconds), None, None) => Ok((Repeat::Never, after(seconds)?)),
        (None, None, Some(..MIN_INTERVAL_SECONDS), None) => {
            Err(format!("every_seconds must be at least {MIN_INTERVAL_SECONDS}"))
        }
        (None, None, Some(seconds), None) => Ok((Repeat::Every { seconds }, after(seconds)?)),
        (None, None, None, Some(expression)) => {
            Ok((Repeat::Cron { expression: expression.into() }, next_match(expression, now, zone)?))
        }
        _ => Err("give exactly one of at, at_seconds (1 or more), every_seconds and cron_expr".into()),
    }
}

/// A time with an offset stands for itself. Of a local time that the clock repeats, the first is taken, and one that
/// it skips moves on by the length of the gap.
fn instant(text: &str, zone: &TimeZone) -> Result<Millis, String> {
    // The parser would take a date alone for midnight, and would ignore a zone's name in brackets.
    let local =
        text.parse::<DateTime>().ok().filter(|_| text.contains(['T', 't', ' ']) && !text.contains('['));
    let instant = text.parse::<Timestamp>().ok().or_else(|| zone.to_timestamp(local?).ok());
    let expected =
        "at must be a date and a time that exist, such as 2027-01-05T09:00; a zone goes in timezone";
    instant.map(Timestamp::as_millisecond).ok_or_else(|| expected.into())
}

/// The zone with this name, or else `default`.
pub(super) fn zone_named(name: Option<&str>, default: &TimeZone) -> Result<TimeZone, String> {
    let Some(name) = name else { return Ok(default.clone()) };
    TimeZone::get(name).map_err(|_| {
        format!("there is no time zone {:?}; give a name such as Europe/Oslo or UTC", clip(name, 100))
    })
}

/// A job goes on in the `default` zone if this machine no longer knows its own.
fn zone_of(job: &Job, default: &TimeZone) -> TimeZone {
    zone_named(job.timezone.as_deref(), default).unwrap_or_else(|_| default.clone())
}

/// When a job that fires `now` is due again. Whatever it missed meanwhile is skipped.
pub(crate) fn next_due(job: &Job, now: Millis, default_zone: &TimeZone) -> Option<Millis> {
    match &job.repeat {
        Repeat::Never | Repeat::OnDate => None,
        Repeat::Every { seconds } => {
            let interval = (*seconds).clamp(MIN_INTERVAL_SECONDS, MAX_SECONDS) as Millis * 1000;
            Some(now + interval - now.saturating_sub(job.due_at).rem_euclid(interval))
        }
        Repeat::Cron { expression } => next_match(expression, now, &zone_of(job, default_zone)).ok(),
    }
}

/// As in Vixie cron, a fixed time that the clock skips runs right after the gap, and one it repeats runs once.
fn next_match(expression: &str, after: Millis, zone: &TimeZone) -> Result<Millis, String> {
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
    let invalid = |error: &dyn std::fmt::Display| {
        format!(
            "cron_expr must be five fields (minute hour day month weekday) that some date matches: {error}"
        )
    };
    let cron = parser.build().parse(expression).map_err(|error| invalid(&error))?;
    let start = Timestamp::from_second(after.div_euclid(1000)).map_err(|error| invalid(&error))?;
    let next = cron
        .find_next_occurrence(&start.to_zoned_datetime(zone.clone()), false)
        .map_err(|error| invalid(&error))?;
    Ok(next.timestamp().as_millisecond())
}

pub(crate) fn describe_job(job: &Job, default_zone: &TimeZone) -> String {
    let repeat = match &job.repeat {
        Repeat::Never | Repeat::OnDate => "once".into(),
        Repeat::Every { seconds } => format!("every {seconds} s"),
        Repeat::Cron { expression } => format!("at {expression:?}"),
    };
    let zone = job.timezone.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let command =
        job.command.as_ref().map(|command| format!(", if {command:?} prints or fails")).unwrap_or_default();
    let due = show(job.due_at, &zone_of(job, default_zone));
    format!("job_id {}: {repeat}{zone}, next {due}{command}: {:?}", job.id, job.message)
}

fn show(at: Millis, zone: &TimeZone) -> String {
    let local = Timestamp::from_millisecond(at).unwrap_or_default().to_zoned_datetime(zone.clone());
    local.strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn following(expression: &str, start: &str, count: usize) -> Vec<String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let start = start.parse::<Timestamp>().unwrap().as_millisecond();
        std::iter::successors(Some(start), |&at| next_match(expression, at + 300, &zone).ok())
            .skip(1)
            .take(count)
            .map(|at| Timestamp::from_millisecond(at).unwrap().to_string())
            .collect()
    }

    #[test]
    fn a_time_that_the_clock_skips_runs_after_the_gap() {
        assert_eq!(
            following("30 2 * * *", "2027-03-27T12:00Z", 2),
            ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        );
    }

    #[test]
    fn a_time_that_the_clock_repeats_runs_once() {
        assert_eq!(
            following("30 2 * * *", "2027-10-30T12:00Z", 2),
            ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]
        );
    }

    #[test]
    fn an_hourly_job_runs_in_both_repeated_hours() {
        assert_eq!(
            following("0 * * * *", "2027-10-30T23:30Z", 2),
            ["2027-10-31T00:00:00Z", "2027-10-31T01:00:00Z"]
        );
    }

    #[test]
    fn a_fixed_time_runs_once_a_day_from_wherever_it_is_looked_for() {
        let zones = [
            "CET-1CEST,M3.5.0,M10.5.0/3",
            // Half an hour's change, and one at midnight.
            "<+1030>-10:30<+11>-11,M10.5.0,M3.5.0",
            "<-04>4<-03>,M10.5.0/0,M3.5.0/0",
        ];
        for zone in zones.map(|rule| TimeZone::posix(rule).unwrap()) {
            for change in zone.following("2027-01-01T00:00Z".parse().unwrap()).take(2) {
                let change = change.timestamp().as_millisecond();
                let day =
                    |at| Timestamp::from_millisecond(at).unwrap().to_zoned_datetime(zone.clone()).date();
                for expression in ["45 23 * * *", "15 0 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *"] {
                    let next = |after| next_match(expression, after, &zone).unwrap();
                    let runs: Vec<_> =
                        std::iter::successors(Some(next(change - 200_000_000)), |&at| Some(next(at)))
                            .take(6)
                            .collect();
                    assert!(runs.windows(2).all(|pair| day(pair[0]).tomorrow().unwrap() == day(pair[1])));
                    // A job that was missed fires at any moment, and is then looked for from there.
                    for now in (change - 7_200_000..change + 7_200_000).step_by(300_000) {
                        assert_eq!(Some(&next(now)), runs.iter().find(|&&at| at > now), "{expression} {now}");
                    }
                }
            }
        }
    }

    #[test]
    fn any_expression_is_refused_or_lies_ahead() {
        let parts: Vec<_> = "* * * 0 1 7 31 255 256 - / , # L W ? + é 語 MON jan @".split(' ').collect();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5_000 {
            let mut fields = ["*"; 5].map(String::from);
            fields[random.usize(..5)] =
                (0..random.u8(1..5)).map(|_| parts[random.usize(..parts.len())]).collect();
            let next = next_match(&fields.join(" "), 1_000, &TimeZone::UTC);
            assert!(next.ok().is_none_or(|at| at > 1_000), "{fields:?}");
        }
    }

    #[test]
    fn a_date_is_read_across_clock_changes() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let read = |text| instant(text, &zone).map(|at| show(at, &zone));
        assert_eq!(read("2027-03-28T02:30").unwrap(), "2027-03-28 03:30:00 CEST");
        assert_eq!(read("2027-10-31T02:30").unwrap(), "2027-10-31 02:30:00 CEST");
        assert_eq!(read("2027-01-05T09:00+09:00").unwrap(), "2027-01-05 01:00:00 CET");
        assert!(read("2027-01-05T09:00[Asia/Tokyo]").is_err());
    }

    #[test]
    fn seconds_and_impossible_dates_are_refused() {
        for expression in ["* * * * * *", "0 0 30 2 *", "", "soon"] {
            assert!(next_match(expression, 0, &TimeZone::UTC).is_err(), "{expression}");
        }
    }
}
