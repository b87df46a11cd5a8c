//! `operator usage`: tokens and cost, with a row for each day, model and sender.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::time::parse_time;
use crate::config::StoreLocation;
use crate::store::{Spending, Store};
use crate::text::reveal;

#[derive(clap::Args)]
pub(super) struct Usage {
    /// Only the days since a date (2026-01-31) or within a span (7d)
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(options: Usage, location: &StoreLocation) -> anyhow::Result<()> {
    // A date was read in this machine's zone, so it is turned back into a date in the same zone.
    let first_day = options.since.map(|since| since.to_zoned_datetime(TimeZone::system()).date().to_string());
    let rows = match Store::open_existing(&location.state_dir)? {
        Some(store) => store.spending_since(first_day.unwrap_or_default()).await?,
        None => Vec::new(),
    };
    if rows.is_empty() {
        return Ok(writeln!(std::io::stderr(), "No tokens were used in that time.")?);
    }
    let text = if options.json { rows.iter().map(json_line).collect() } else { table(&rows) };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn json_line(Spending { day, model, sender, input, cached, output, cost }: &Spending) -> String {
    let row = json!({
        "day": day, "model": model, "sender": sender,
        "input_tokens": input, "cached_tokens": cached, "output_tokens": output, "cost": cost,
    });
    format!("{row}\n")
}

fn table(rows: &[Spending]) -> String {
    let cells = |row: &Spending| {
        let [input, cached, output] = [row.input, row.cached, row.output].map(|tokens| tokens.to_string());
        let cost = row.cost.map_or("-".into(), |cost| format!("{cost:.4}"));
        [row.day.clone(), reveal(&row.model), reveal(&row.sender), input, cached, output, cost]
    };
    let header = ["DAY", "MODEL", "SENDER", "INPUT", "CACHED", "OUTPUT", "COST"].map(String::from);
    let lines: Vec<_> = std::iter::once(header).chain(rows.iter().map(cells)).collect();
    let widths: [usize; 7] =
        std::array::from_fn(|at| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0));
    let padded = |line: &[String; 7]| {
        let cells = line.iter().zip(widths).enumerate();
        let cells = cells.map(
            |(at, (cell, width))| if at < 3 { format!("{cell:width$}") } else { format!("{cell:>width$}") },
        );
        cells.collect::<Vec<_>>().join("  ") + "\n"
    };
    lines.iter().map(padded).collect()
}
