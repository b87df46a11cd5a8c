//! Daily sums by model and sender, so that a chart need not read a row for each request.

use serde::Serialize;

use super::sql::{Db, Row, params};
use super::{Person, Result, Spending, Store, TurnId};

const MAX_RANKED: u32 = 20;
const SUMS: &str =
    "CAST(sum(tokens) AS BIGINT) AS all_tokens, sum(cost) AS all_cost FROM usage_shares WHERE day >= ?";

#[derive(Serialize)]
pub(crate) struct Share {
    name: String,
    /// As they count towards the caps.
    tokens: i64,
    cost: f64,
}

#[derive(Serialize)]
pub(crate) struct Shares {
    by_day: Vec<Share>,
    /// The models and the people with the most tokens.
    by_model: Vec<Share>,
    by_person: Vec<Share>,
}

impl Store {
    pub(crate) async fn usage_shares(&self, first_day: String) -> Result<Shares> {
        self.read_aside(move |db| {
            let group = |name: &str, order: &str| {
                let sql = format!(
                    "SELECT {name} AS name, max(person) AS person, {SUMS} GROUP BY {name} ORDER BY {order}"
                );
                db.all(&sql, params![first_day], |row| read(row, name == "sender"))
            };
            let most = format!("all_tokens DESC LIMIT {MAX_RANKED}");
            Ok(Shares {
                by_day: group("day", "day")?,
                by_model: group("model", &most)?,
                by_person: group("sender", &most)?,
            })
        })
        .await
    }
}

fn read(row: &Row<'_>, is_person: bool) -> Result<Share> {
    let person = row.json::<Person>("person").ok().filter(|_| is_person);
    Ok(Share {
        name: person.map_or_else(|| row.lossy_text("name"), |person| Ok(person.label()))?,
        tokens: row.get("all_tokens")?,
        cost: row.get("all_cost")?,
    })
}

pub(super) fn add(db: &Db, turn: TurnId, spending: &Spending, tokens: i64) -> Result<usize> {
    let sql = "INSERT INTO usage_shares (day, model, sender, tokens, cost, person)
               VALUES (?, ?, ?, ?, ?, (SELECT sender FROM turns WHERE id = ?)) ON CONFLICT (day, model, sender)
               DO UPDATE SET tokens = usage_shares.tokens + excluded.tokens, cost = usage_shares.cost + excluded.cost";
    let Spending { day, model, sender, cost, .. } = spending;
    db.run(sql, params![day, model, sender, tokens, cost.unwrap_or(0.0), turn])
}
