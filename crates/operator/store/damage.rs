//! Rows that cannot be read. Each is copied to `damaged_rows`, reported, and taken out of the way of other work.

use rusqlite::types::ValueRef;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::sql::{Db, Json, Param, Row, params};
use super::{
    Content, ConversationId, Damaged, Decision, Ending, Input, Outgoing, Person, Place, Repeat, Result,
    Store, StoreError, Tone, now, outbox,
};
use crate::history::{self, Entry};
use crate::metrics;

impl Store {
    /// Runs a query, and runs it again after setting aside each damaged row that it meets.
    pub(super) async fn read_past_damage<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            match self.read(query.clone()).await {
                Err(StoreError { damaged: Some(row), .. }) => {
                    self.write(move |db| set_aside(db, row)).await?;
                    tracing::error!(
                        "{row}; a copy is in the store's table damaged_rows, and the rest goes on"
                    );
                    metrics::DAMAGED_ROWS.add(1);
                    self.shared.changes.damage_reported.notify_one();
                    self.shared.changes.process_closed.notify_waiters();
                }
                result => return result,
            }
        }
    }

    /// Returns once this process has put a notice of a damaged row in an outbox.
    pub(crate) async fn damage_reported(&self) {
        self.shared.changes.damage_reported.notified().await;
    }
}

/// Also checks the conversation's other columns that can be reset, so that no turn is blamed for them.
pub(super) fn place(row: &Row<'_>, conversation: ConversationId) -> Result<Place> {
    Damaged::Conversation(conversation).unless(|| {
        for column in row.column_names().into_iter().filter(|name| matches!(*name, "model" | "cursor")) {
            row.get::<Option<String>>(column)?;
        }
        row.json("place")
    })
}

fn set_aside(db: &Db, row: Damaged) -> Result<()> {
    let remove = |table: &str, id: i64, notice: &str| {
        keep_copy(db, row, &format!("SELECT * FROM {table} WHERE id = ?"), params![id])?;
        let sql = format!("DELETE FROM {table} WHERE id = ? RETURNING conversation");
        db.all(&sql, params![id], |row| row.get(0))?.into_iter().try_for_each(|chat| tell(db, chat, notice))
    };
    match row {
        Damaged::Conversation(id) => {
            keep_copy(db, row, "SELECT * FROM conversations WHERE id = ?", params![id])?;
            // A group is shown the least. The next message corrects it.
            let sql = "UPDATE conversations SET place = ?, model = NULL, cursor = NULL WHERE id = ?";
            db.run(sql, params![Json(Place::Group), id]).map(drop)
        }
        Damaged::History(conversation) => {
            repair_history(db, conversation)?;
            tell(
                db,
                conversation,
                "Part of what I had stored of this conversation was damaged, so I go on without it.",
            )
        }
        Damaged::Turn(id) => {
            let sql = "UPDATE audit SET outcome = 'unknown: its turn was damaged', open_turn = NULL WHERE open_turn = ?";
            db.run(sql, params![id])?;
            remove(
                "turns",
                id.0,
                "A message that I had stored was damaged. Please send it again if it got no answer.",
            )
        }
        Damaged::OutboxEntry(id) => {
            remove("outbox", id.0, "A reply that I had stored was damaged, so I cannot send it.")
        }
        Damaged::Process(id) => remove(
            "processes",
            id.0,
            "The record of a background command was damaged, so that command has ended.",
        ),
        Damaged::Job(id) => {
            remove("jobs", id.0, "A scheduled job of this chat was damaged. Please add it again.")
        }
    }
}

/// Puts a placeholder in the place of each damaged entry, since a gap could part a call from its result.
fn repair_history(db: &Db, conversation: ConversationId) -> Result<()> {
    let sql = "SELECT position, entry FROM history WHERE conversation = ? ORDER BY position";
    let rows =
        db.all(sql, params![conversation], |row| Ok((row.get::<i64>(0)?, row.json::<Entry>("entry").ok())))?;
    let (positions, mut entries): (Vec<i64>, Vec<_>) = rows.into_iter().unzip();
    for (at, position) in positions.into_iter().enumerate() {
        if entries[at].is_none() {
            let sql = "SELECT * FROM history WHERE conversation = ? AND position = ?";
            keep_copy(db, Damaged::History(conversation), sql, params![conversation, position])?;
            let placeholder = history::placeholder(&entries[..at], &entries[at + 1..]);
            let sql = "UPDATE history SET entry = ? WHERE conversation = ? AND position = ?";
            db.run(sql, params![Json(&placeholder), conversation, position])?;
            entries[at] = Some(placeholder);
        }
    }
    Ok(())
}

fn keep_copy(db: &Db, row: Damaged, select: &str, params: &[Param<'_>]) -> Result<()> {
    db.all(select, params, |row| Ok(columns(row)))?
        .iter()
        .try_for_each(|copy| record(db, &row.to_string(), copy))
}

pub(super) fn record(db: &Db, description: &str, content: &Map<String, Value>) -> Result<()> {
    let sql = "INSERT INTO damaged_rows (at, description, content) VALUES (?, ?, ?)";
    db.run(sql, params![now(), description, Json(content)]).map(drop)
}

fn columns(row: &Row<'_>) -> Map<String, Value> {
    let value = |name| match row.value(name) {
        Ok(ValueRef::Integer(number)) => number.into(),
        Ok(ValueRef::Text(bytes)) => String::from_utf8_lossy(bytes).into(),
        _ => Value::Null,
    };
    row.column_names().into_iter().map(|name| (name.to_owned(), value(name))).collect()
}

/// `notice` has no character that any platform's markup would escape.
fn tell(db: &Db, conversation: ConversationId, notice: &str) -> Result<()> {
    let content = Content::Text { markup: notice.into(), plain: notice.into(), tone: Tone::Notice };
    outbox::put(db, conversation, &Outgoing { slot: None, content })
}

/// Describes the damaged rows, both those that were set aside and those that no query has met yet.
pub(super) fn survey(db: &Db, format: u32) -> anyhow::Result<Vec<String>> {
    let mut found = Vec::new();
    let mut note =
        |table: &str, count: usize| found.extend((count > 0).then(|| format!("{count} in {table}")));
    note("conversations", unreadable::<Place>(db, "place", "conversations")?);
    note("history", unreadable::<Entry>(db, "entry", "history")?);
    note("turns", unreadable::<Input>(db, "input", "turns")? + unreadable::<Person>(db, "sender", "turns")?);
    note("approvals", unreadable::<Decision>(db, "decision", "approvals")?);
    note("outbox", unreadable::<Content>(db, "content", "outbox")?);
    note("jobs", unreadable::<Repeat>(db, "repeat", "jobs")? + unreadable::<Person>(db, "creator", "jobs")?);
    // Format 1 has none of the other tables.
    if format > 1 {
        let creators = unreadable::<Person>(db, "creator", "processes")?;
        note("processes", creators + unreadable::<Ending>(db, "ending", "processes")?);
        let latest = "SELECT coalesce(max(description), '') FROM damaged_rows WHERE id = (SELECT max(id) FROM damaged_rows)";
        let count: u32 = db.scalar("SELECT count(*) FROM damaged_rows", params![])?;
        note(
            &format!("damaged_rows (the latest: {})", db.scalar::<String>(latest, params![])?),
            count as usize,
        );
    }
    Ok(found)
}

fn unreadable<T: DeserializeOwned>(db: &Db, column: &str, table: &str) -> Result<usize> {
    let (sql, mut count) = (format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL"), 0);
    db.each(&sql, params![], &mut |row| {
        count += usize::from(row.json::<T>(column).is_err());
        Ok(())
    })?;
    Ok(count)
}
