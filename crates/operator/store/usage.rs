//! The tokens that requests to models have used, and what they cost.

use super::sql::{Db, Row, params};
use super::{Result, Spending, Store, TurnId};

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
        let sql = "SELECT CAST(coalesce(sum(tokens), 0) AS BIGINT), coalesce(sum(cost), 0.0) FROM usage
                   WHERE sender = ? AND day BETWEEN ? AND ?";
        let used = move |db: &Db, who: &str| {
            let read = |row: &Row<'_>| Ok(Used { tokens: count(row, 0)?, cost: row.get(1)? });
            db.first(sql, params![who, first, last], read).map(Option::unwrap_or_default)
        };
        self.read(move |db| Ok(Totals { by_all: used(db, "")?, by_sender: used(db, &sender)? })).await
    }

    /// A row for each day, model and sender, in that order.
    pub(crate) async fn spending_since(&self, day: String) -> Result<Vec<Spending>> {
        let sql = "SELECT day, model, sender, CAST(sum(input_tokens) AS BIGINT), CAST(sum(cached_tokens) AS BIGINT),
                   CAST(sum(output_tokens) AS BIGINT), sum(cost)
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
        self.read(move |db| db.all(sql, params![day], read)).await
    }

    /// `subject` names a cap and a chat.
    pub(crate) async fn was_warned(&self, day: String, subject: String) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM cap_warnings WHERE day = ? AND subject = ?)";
        self.read(move |db| db.scalar(sql, params![day, subject])).await
    }
}

fn count(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

pub(super) fn add(db: &Db, turn: TurnId, spending: &Spending) -> Result<usize> {
    let Spending { day, sender, model, cost, .. } = spending;
    // A server may report any number, and the sums must not overflow.
    let [input, cached, output, counted] =
        [spending.input, spending.cached, spending.output, spending.tokens_towards_caps()]
            .map(|tokens| tokens.min(u32::MAX.into()).cast_signed());
    let sql = "INSERT INTO model_requests (turn, day, sender, model, input_tokens, cached_tokens, output_tokens, cost)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    db.run(sql, params![turn, day, sender, model, input, cached, output, cost])?;
    super::usage_shares::add(db, turn, spending, counted)?;
    let sql = "INSERT INTO usage VALUES (?1, '', ?3, ?4), (?1, ?2, ?3, ?4) ON CONFLICT (day, sender)
               DO UPDATE SET tokens = usage.tokens + excluded.tokens, cost = usage.cost + excluded.cost";
    db.run(sql, params![day, sender, counted, cost.unwrap_or(0.0)])
}

pub(super) fn note_warning(db: &Db, day: &str, subject: &str) -> Result<usize> {
    db.run("INSERT INTO cap_warnings VALUES (?, ?) ON CONFLICT DO NOTHING", params![day, subject])
}
