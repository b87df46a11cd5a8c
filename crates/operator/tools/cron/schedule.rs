//! When a job is due, and how to show that.

use croner::parser::{CronParser, FixedTimeRule, Seconds};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::store::{Job, Millis, Repeat};

const MIN_INTERVAL_SECONDS: u64 = 60;
const MAX_SECONDS: u64 = 10 * 366 * 24 * 3600;

/// How a new job repeats, and when it is first due. Exactly one of the three ways to say so must be given.
pub(super) fn first_due(
    at_seconds: Option<u64>,
    every_seconds: Option<u64>,
    cron_expr: Option<&str>,
    now: Millis,
    zone: &TimeZone,
) -> Result<(Repeat, Millis), String> {
    // Some models fill every number that they do not mean with 0.
    let given = |seconds: Option<u64>| seconds.filter(|&seconds| seconds > 0);
    let after = |seconds: u64| match seconds {
        ..=MAX_SECONDS => Ok(now + seconds as Millis * 1000),
        _ => Err("a job can be at most ten years away".to_owned()),
    };
    match (given(at_seconds), given(every_seconds), cron_expr) {
        (Some(seconds), None, None) => Ok((Repeat::Never, after(seconds)?)),
        (None, Some(..MIN_INTERVAL_SECONDS), None) => {
            Err(format!("every_seconds must be at least {MIN_INTERVAL_SECONDS}"))
        }
        (None, Some(seconds), None) => Ok((Repeat::Every { seconds }, after(seconds)?)),
        (None, None, Some(expression)) => {
            Ok((Repeat::Cron { expression: expression.into() }, next_match(expression, now, zone)?))
        }
        _ => Err("give exactly one of at_seconds (1 or more), every_seconds and cron_expr".into()),
    }
}

/// When a job that fires `now` is due again. Whatever it missed meanwhile is skipped.
pub(crate) fn next_due(job: &Job, now: Millis, zone: &TimeZone) -> Option<Millis> {
    match &job.repeat {
        Repeat::Never => None,
        Repeat::Every { seconds } => {
            let interval = (*seconds).clamp(MIN_INTERVAL_SECONDS, MAX_SECONDS) as Millis * 1000;
            Some(now + interval - now.saturating_sub(job.due_at).rem_euclid(interval))
        }
        Repeat::Cron { expression } => next_match(expression, now, zone).ok(),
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

pub(crate) fn describe_job(job: &Job, zone: &TimeZone) -> String {
    let repeat = match &job.repeat {
        Repeat::Never => "once".into(),
        Repeat::Every { seconds } => format!("every {seconds} s"),
        Repeat::Cron { expression } => format!("at {expression:?}"),
    };
    let due = Timestamp::from_millisecond(job.due_at).unwrap_or_default().to_zoned_datetime(zone.clone());
    format!("job_id {}: {repeat}, next {}: {:?}", job.id, due.strftime("%Y-%m-%d %H:%M:%S %Z"), job.message)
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
    fn seconds_and_impossible_dates_are_refused() {
        for expression in ["* * * * * *", "0 0 30 2 *", "", "soon"] {
            assert!(next_match(expression, 0, &TimeZone::UTC).is_err(), "{expression}");
        }
    }
}
