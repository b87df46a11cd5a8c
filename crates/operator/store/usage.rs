//! The tokens that requests to models have used, and what they cost.

use rusqlite::{Connection, Row, params};

use super::{Result, Spending, Store, TurnId, all, run, scalar};

/// How many cached tokens count as one towards a cap.
const CACHED_PER_TOKEN: u64 = 10;

impl Spending {
    pub(crate) fn tokens_towards_caps(&self) -> u64 {
        self.input.saturating_add(self.cached.div_ceil(CACHED_PER_TOKEN)).saturating_add(self.output)
    }
}

/// What counts towards the caps.
#[derive(Clone, Copy, Default)]
pub(crate) struct Used {
    pub(crate) tokens: u64,
    pub(crate) cost: f64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) by_all: Used,
    pub(crate) by_sender: Used,
}

impl Store {
    /// From the first day to the last, both included.
    pub(crate) async fn totals(&self, (first, last): (String, String), sender: String) -> Result<Totals> {
        let sql = "SELECT coalesce(sum(tokens), 0), coalesce(sum(cost), 0.0) FROM usage
                   WHERE sender = ? AND day BETWEEN ? AND ?";
        let used = move |db: &Connection, who: &str| {
            let read = |row: &Row<'_>| Ok(Used { tokens: count(row, 0)?, cost: row.get(1)? });
            db.prepare_cached(sql)?.query_row([who, &first, &last], read)
        };
        self.read(move |db| Ok(Totals { by_all: used(db, "")?, by_sender: used(db, &sender)? })).await
    }

    /// A row for each day, model and sender, in that order.
    pub(crate) async fn spending_since(&self, day: String) -> Result<Vec<Spending>> {
        let sql = "SELECT day, model, sender, sum(input_tokens), sum(cached_tokens), sum(output_tokens), sum(cost)
                   FROM model_requests WHERE day >= ? GROUP BY day, model, sender ORDER BY day, model, sender";
        let read = |row: &Row<'_>| {
            let (day, model, sender, cost) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(6)?);
            Ok(Spending {
                day,
                model,
                sender,
                input: count(row, 3)?,
                cached: count(row, 4)?,
                output: count(row, 5)?,
                cost,
            })
        };
        self.read(move |db| all(db, sql, [day], read)).await
    }

    /// `subject` names a cap and a chat.
    pub(crate) async fn was_warned(&self, day: String, subject: String) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM cap_warnings WHERE day = ? AND subject = ?)";
        self.read(move |db| scalar(db, sql, [day, subject])).await
    }
}

fn count(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

pub(super) fn add(db: &Connection, turn: TurnId, spending: &Spending) -> rusqlite::Result<usize> {
    let Spending { day, sender, model, cost, .. } = spending;
    // A server may report any number, and the sums must not overflow.
    let [input, cached, output, counted] =
        [spending.input, spending.cached, spending.output, spending.tokens_towards_caps()]
            .map(|tokens| tokens.min(u32::MAX.into()).cast_signed());
    let sql = "INSERT INTO model_requests (turn, day, sender, model, input_tokens, cached_tokens, output_tokens, cost)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    run(db, sql, params![turn, day, sender, model, input, cached, output, cost])?;
    let sql = "INSERT INTO usage VALUES (?1, '', ?3, ?4), (?1, ?2, ?3, ?4) ON CONFLICT (day, sender)
               DO UPDATE SET tokens = usage.tokens + excluded.tokens, cost = usage.cost + excluded.cost";
    run(db, sql, params![day, sender, counted, cost.unwrap_or(0.0)])
}

pub(super) fn note_warning(db: &Connection, day: &str, subject: &str) -> rusqlite::Result<usize> {
    run(db, "INSERT INTO cap_warnings VALUES (?, ?) ON CONFLICT DO NOTHING", [day, subject])
}
