//! `operator usage`: tokens and cost, with a row for each day, model and sender.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::output::{self, Layout};
use super::table::{Column, Table};
use super::time::parse_time;
use crate::config::StoreLocation;
use crate::store::{Spending, Store};

#[derive(clap::Args)]
pub(super) struct Usage {
    /// Only the days since a date (2026-01-31, yesterday) or within a span (7d)
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(options: Usage, location: &StoreLocation) -> anyhow::Result<()> {
    // A date was read in this machine's zone, so it is turned back into a date in the same zone.
    let first_day = options.since.map(|since| since.to_zoned_datetime(TimeZone::system()).date().to_string());
    let rows = match Store::open_existing(&location.state_dir, location.database.as_ref())? {
        Some(store) => store.spending_since(first_day.unwrap_or_default()).await?,
        None => Vec::new(),
    };
    if rows.is_empty() {
        output::note("No tokens were used in that time.");
        return Ok(());
    }
    let text =
        if options.json { rows.iter().map(json_line).collect::<Result<_, _>>()? } else { table(&rows) };
    Ok(output::print(&text)?)
}

fn json_line(
    Spending { day, model, sender, input, cached, output, cost }: &Spending,
) -> serde_json::Result<String> {
    output::json_line(&json!({
        "day": day, "model": model, "sender": sender,
        "input_tokens": input, "cached_tokens": cached, "output_tokens": output, "cost": cost,
    }))
}

fn table(rows: &[Spending]) -> String {
    let cells = |row: &Spending| {
        let [input, cached, output] = [row.input, row.cached, row.output].map(|tokens| tokens.to_string());
        let cost = row.cost.map_or("-".into(), |cost| format!("{cost:.4}"));
        [row.day.clone(), row.model.clone(), row.sender.clone(), input, cached, output, cost]
    };
    let columns = [
        ("DAY", Column::Key),
        ("MODEL", Column::Text),
        ("SENDER", Column::Text),
        ("INPUT", Column::Number),
        ("CACHED", Column::Number),
        ("OUTPUT", Column::Number),
        ("COST", Column::Number),
    ];
    let rows: Vec<_> = rows.iter().map(cells).collect();
    let table = Table::new(Layout::stdout(), columns, &rows);
    table.header() + &table.rows(&rows)
}
