//! The tokens that requests to models have used.

use rusqlite::{Connection, params};

use super::{Result, Store, TurnId, run, scalar};

/// The tokens of one request.
pub(crate) struct Spending {
    pub(crate) day: String,
    pub(crate) sender: String,
    pub(crate) model: String,
    pub(crate) input: u64,
    pub(crate) cached: u64,
    pub(crate) output: u64,
}

impl Store {
    /// Tokens used on `day` by everyone, and by `sender`.
    pub(crate) async fn tokens_used(&self, day: String, sender: String) -> Result<(u64, u64)> {
        let sql = "SELECT coalesce(sum(tokens), 0) FROM usage WHERE day = ? AND sender = ?";
        let used = move |db: &Connection, who: &str| scalar(db, sql, [&day, who]).map(i64::unsigned_abs);
        self.read(move |db| Ok((used(db, "")?, used(db, &sender)?))).await
    }
}

pub(super) fn add(db: &Connection, turn: TurnId, spending: &Spending) -> rusqlite::Result<usize> {
    let Spending { day, sender, model, .. } = spending;
    // A server may report any number, and the sums must not overflow.
    let [input, cached, output] = [spending.input, spending.cached, spending.output]
        .map(|tokens| tokens.min(u32::MAX.into()).cast_signed());
    let sql =
        "INSERT INTO model_requests (turn, day, sender, model, input_tokens, cached_tokens, output_tokens)
               VALUES (?, ?, ?, ?, ?, ?, ?)";
    run(db, sql, params![turn, day, sender, model, input, cached, output])?;
    let sql = "INSERT INTO usage VALUES (?1, '', ?3), (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens";
    run(db, sql, params![day, sender, input + cached + output])
}
