//! What people and the bot said. Unlike the history, it is never compacted, and `new` leaves it alone.

use super::sql::{Db, params};
use super::{Address, ConversationId, Damaged, Millis, Result, Store, TurnId, Utterance, sqlite};

/// Rows in one read, so that a long search lets other work use the store in between.
const PAGE_ROWS: u32 = 2000;

/// Is shown each utterance of a search, on the store's thread.
pub(crate) trait Collector: Send + 'static {
    fn consider(&mut self, at: Millis, speaker: Option<&str>, text: &str);
}

impl Store {
    /// Goes through all threads of the chat that `address` is in, from `since` on, but for the turn `except`.
    pub(crate) async fn search_chat<C: Collector>(
        &self,
        address: &Address,
        since: Millis,
        except: TurnId,
        mut collector: C,
    ) -> Result<C> {
        let sql = "SELECT c.thread, t.id, t.at, t.speaker, t.text
                   FROM conversations c CROSS JOIN transcript t ON t.conversation = c.id
                   WHERE c.channel = ?1 AND c.chat = ?2 AND c.thread >= ?3
                       AND t.id > CASE WHEN c.thread = ?3 THEN ?4 ELSE 0 END AND t.at >= ?5 AND t.turn != ?6
                       AND t.kind = 'words'
                   ORDER BY c.thread, t.id LIMIT ?7";
        let mut position = Some((String::new(), 0_i64));
        while let Some((thread, id)) = position {
            let (channel, chat) = (address.channel.clone(), address.chat.clone());
            let page = self.read(move |db| {
                let (mut count, mut next) = (0, None);
                db.each(sql, params![channel, chat, thread, id, since, except, PAGE_ROWS], &mut |row| {
                    // A damaged row is passed over.
                    if let (Ok(speaker), Ok(text)) = (row.value(3)?.as_str_or_null(), row.value(4)?.as_str())
                    {
                        collector.consider(row.get(2)?, speaker, text);
                    }
                    count += 1;
                    if count == PAGE_ROWS {
                        next = Some((row.get(0)?, row.get::<i64>(1)?));
                    }
                    Ok(())
                })?;
                Ok((collector, next))
            });
            (collector, position) = page.await?;
        }
        Ok(collector)
    }

    /// Empties the write-ahead log, which may still hold what was just deleted. Another reader can prevent that.
    pub(super) async fn erase_log(&self) {
        let _ = self.read(|db| sqlite::execute(db, "PRAGMA wal_checkpoint(TRUNCATE)")).await;
    }
}

pub(super) fn add(db: &Db, conversation: ConversationId, turn: TurnId, said: &Utterance) -> Result<usize> {
    let sql = "INSERT INTO transcript (conversation, turn, at, speaker, text) VALUES (?, ?, ?, ?, ?)";
    db.run(sql, params![conversation, turn, said.at, said.speaker, said.text])
}

pub(super) fn forget(db: &Db, conversation: ConversationId) -> Result<usize> {
    // Overwriting freed pages holds a copy of each in memory, so other deletions, such as of a file, go without it.
    sqlite::execute(db, "PRAGMA secure_delete = ON")?;
    let copies = Damaged::History(conversation).to_string();
    let deleted = db
        .run("DELETE FROM history WHERE conversation = ?", params![conversation])
        .and_then(|_| db.run("DELETE FROM damaged_rows WHERE description = ?", params![copies]))
        .and_then(|_| db.run("DELETE FROM sent_replies WHERE conversation = ?", params![conversation]))
        .and_then(|_| db.run("DELETE FROM transcript WHERE conversation = ?", params![conversation]));
    sqlite::execute(db, "PRAGMA secure_delete = FAST").and(deleted)
}
