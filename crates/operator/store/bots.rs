//! Which gateway holds each bot's socket or poll, since a platform allows only one.

use super::holder::Holder;
use super::members::{Members, bot_holders};
use super::sql::{Db, params};
use super::{Result, Store};

impl Store {
    /// Takes those of `wanted` that no living process holds, and gives up all others. Returns those that it now holds.
    pub(crate) async fn hold_bots(&self, wanted: Vec<String>) -> Result<Vec<String>> {
        if !self.is_shared() {
            return Ok(wanted);
        }
        let (own, asked) = (self.shared.holder, wanted.clone());
        // Nearly always nothing has to change, and a read keeps no other gateway waiting.
        let (held, due) = self.read(move |db| held_and_due(db, own, asked)).await?;
        if held == due {
            return Ok(held);
        }
        self.write(move |db| {
            let (_, due) = held_and_due(db, own, wanted)?;
            db.run("DELETE FROM bots WHERE holder = ?", params![own.0])?;
            for channel in &due {
                let sql = "INSERT INTO bots VALUES (?, ?) ON CONFLICT (channel) DO UPDATE SET holder = excluded.holder";
                db.run(sql, params![channel, own.0])?;
            }
            db.notify_others();
            Ok(due)
        })
        .await
    }
}

/// What `own` holds, and what it should hold, both sorted.
fn held_and_due(db: &Db, own: Holder, mut wanted: Vec<String>) -> Result<(Vec<String>, Vec<String>)> {
    let (held, others): (Vec<_>, Vec<_>) =
        bot_holders(db)?.into_iter().partition(|(_, holder)| *holder == own);
    if !others.is_empty() {
        let members = Members::alive(db, own)?;
        wanted.retain(|channel| {
            !others.iter().any(|(other, holder)| other == channel && members.contains(*holder))
        });
    }
    let mut held: Vec<_> = held.into_iter().map(|(channel, _)| channel).collect();
    held.sort();
    wanted.sort();
    Ok((held, wanted))
}
