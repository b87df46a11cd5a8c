//! Housekeeping.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::postgres::dialect::NOW;
use super::sql::{Db, params};
use super::{Millis, Result, Store, clock, now};

/// Conversations or audit rows in one sweep, so that messages get their turn in between.
const SWEEP: i64 = 500;
/// Platforms redeliver for up to a week, so a shorter retention must not forget what was seen.
const MIN_SEEN_AGE: Millis = 8 * clock::DAY;

const IDLE: &str = "NOT IN (SELECT conversation FROM turns UNION SELECT conversation FROM outbox)";

impl Store {
    /// Shows that the store's thread answers. After a failure it also tries a write.
    pub(crate) async fn probe(&self) -> Result<()> {
        let is_writable = self.shared.writable.load(Ordering::Relaxed);
        if is_writable && self.read(|db| db.scalar::<i64>("SELECT 1", params![])).await.is_ok() {
            return Ok(());
        }
        let sql = "INSERT INTO seen VALUES ('', '', '', ?) ON CONFLICT (bot, chat, message) DO UPDATE SET at = excluded.at";
        self.write(move |db| db.run(sql, params![now()]).map(drop)).await
    }

    /// Removes rows older than `retention`. Unfinished work and scheduled jobs stay.
    pub(crate) async fn prune(&self, retention: Option<Duration>) -> Result<()> {
        let now = self.write(|db| clock::observe(db, now())).await?;
        // A stop or a crash can come between copying a file and committing its outbox entry.
        let unsent = "DELETE FROM file_chunks WHERE at < ? AND key NOT IN (SELECT key FROM outbox)";
        self.write(move |db| db.run(unsent, params![now - clock::DAY / 24])).await?;
        self.write(move |db| db.run("DELETE FROM processes WHERE ended_at < ?", params![now - clock::DAY]))
            .await?;
        if self.is_shared() {
            self.close_abandoned_calls().await;
            self.write(|db| {
                db.run(
                    &format!("DELETE FROM members WHERE renewed_at < {NOW} - ?"),
                    params![clock::DAY / 24],
                )?;
                db.run(&format!("DELETE FROM commits WHERE at < {NOW} - ?"), params![clock::DAY])
            })
            .await?;
        }
        let Some(retention) = retention else { return Ok(()) };
        let cutoff = now.saturating_sub(Millis::try_from(retention.as_millis()).unwrap_or(Millis::MAX));
        let last =
            self.read(|db| db.scalar("SELECT coalesce(max(id), 0) FROM conversations", params![])).await?;
        for from in (1..=last).step_by(SWEEP as usize) {
            self.write(move |db| prune_conversations(db, from, cutoff)).await?;
        }
        let audit = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE open_turn IS NULL AND at < ?1 ORDER BY id LIMIT ?2)";
        while self.write(move |db| db.run(audit, params![cutoff, SWEEP])).await? > 0 {}
        self.write(move |db| {
            db.run("DELETE FROM seen WHERE at < ?", params![cutoff.min(now - MIN_SEEN_AGE)])?;
            db.run("DELETE FROM cap_warnings WHERE day < ?", params![day_before(now)])?;
            db.run("DELETE FROM damaged_rows WHERE at < ?", params![cutoff])?;
            db.run("DELETE FROM model_requests WHERE day < ?", params![day_before(cutoff)])?;
            db.run("DELETE FROM usage_shares WHERE day < ?", params![day_before(cutoff)])?;
            db.run("DELETE FROM usage WHERE day < ?", params![day_before(cutoff)]).map(drop)
        })
        .await
    }
}

/// Days are stored in the agent's time zone, which is less than a day behind UTC.
fn day_before(time: Millis) -> String {
    let time = jiff::Timestamp::from_millisecond((time - clock::DAY).max(0)).unwrap_or_default();
    time.strftime("%F").to_string()
}

fn prune_conversations(db: &Db, from: i64, cutoff: Millis) -> Result<()> {
    let history = format!(
        "DELETE FROM history WHERE conversation BETWEEN ?1 AND ?2 AND at < ?3 AND conversation {IDLE}"
    );
    let conversations = format!(
        "DELETE FROM conversations WHERE id BETWEEN ?1 AND ?2 AND active_at < ?3 AND id {IDLE}
         AND NOT EXISTS (SELECT 1 FROM jobs WHERE conversation = conversations.id)
         AND NOT EXISTS (SELECT 1 FROM processes WHERE conversation = conversations.id)
         AND NOT EXISTS (SELECT 1 FROM history WHERE conversation = conversations.id)"
    );
    let turns =
        "DELETE FROM finished_turns WHERE conversation BETWEEN ?1 AND ?2 AND finished_at < ?3".to_owned();
    let transcript = "DELETE FROM transcript WHERE conversation BETWEEN ?1 AND ?2 AND at < ?3".to_owned();
    [history, transcript, turns, conversations]
        .iter()
        .try_for_each(|sql| db.run(sql, params![from, from + SWEEP - 1, cutoff]).map(drop))
}
