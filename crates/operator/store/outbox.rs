//! Replies that are committed and not yet sent, and the slots that name sent messages which will be edited.

use super::sql::{Db, Json, params};
use super::{
    Address, Content, ConversationId, Damaged, FileBody, OutboxId, Outgoing, Result, Store, TurnId, files,
    lease,
};
use crate::text::random_id;

/// An item of a conversation's outbox.
pub(crate) struct OutboxEntry {
    id: OutboxId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) reply_token: Option<String>,
    /// The message that it is shown as a reply to.
    pub(crate) reply_to: Option<String>,
    pub(crate) key: String,
    slot: Option<String>,
    /// The platform's id of the message that its slot holds.
    pub(crate) message_in_slot: Option<String>,
    pub(crate) content: Content,
}

/// Who has to send an entry.
pub(crate) enum EntrySender {
    ThisProcess,
    Another,
    AlreadySent,
}

impl Store {
    /// Adds replies that belong to no step of a turn.
    pub(crate) async fn post(&self, conversation: ConversationId, replies: Vec<Outgoing>) -> Result<()> {
        self.write(move |db| replies.iter().try_for_each(|reply| put(db, conversation, reply))).await
    }

    pub(crate) async fn next_outbox_entry(
        &self,
        conversation: ConversationId,
    ) -> Result<Option<OutboxEntry>> {
        Ok(self.outbox_entries(conversation, 1).await?.pop())
    }

    /// The first entries, in the order of sending.
    pub(crate) async fn outbox_entries(
        &self,
        conversation: ConversationId,
        limit: usize,
    ) -> Result<Vec<OutboxEntry>> {
        let sql = "SELECT o.*, c.channel, c.chat, c.thread, s.message, coalesce(o.reply_token, c.reply_token) AS token
                   FROM outbox o JOIN conversations c ON c.id = o.conversation
                   LEFT JOIN slots s ON s.conversation = o.conversation AND s.name = o.slot
                   WHERE o.conversation = ? ORDER BY o.id LIMIT ?";
        self.read_past_damage(move |db| {
            let mut entries = db.all(sql, params![conversation, limit as i64], |row| {
                Damaged::OutboxEntry(row.get("id")?).unless(|| {
                    Ok(OutboxEntry {
                        id: row.get("id")?,
                        address: Address::from_row(row)?,
                        reply_token: row.get("token")?,
                        reply_to: row.get("reply_to")?,
                        key: row.get("key")?,
                        slot: row.get("slot")?,
                        conversation,
                        message_in_slot: row.get("message")?,
                        content: row.json("content")?,
                    })
                })
            })?;
            for entry in &mut entries {
                if let Content::File { body, .. } = &mut entry.content {
                    *body = FileBody::Stored(files::find(db, &entry.key)?);
                }
            }
            Ok(entries)
        })
        .await
    }

    /// The lease alone does not tell: since the entry was read, another gateway may have held it and sent the entry.
    pub(crate) async fn sender_of(&self, entry: &OutboxEntry) -> Result<EntrySender> {
        if !self.is_shared() {
            return Ok(EntrySender::ThisProcess);
        }
        let sql =
            "SELECT lease_holder FROM outbox o JOIN conversations c ON c.id = o.conversation WHERE o.id = ?";
        let id = entry.id;
        Ok(match self.read(move |db| db.first(sql, params![id], lease::holder)).await? {
            Some(holder) if holder == Some(self.shared.holder) => EntrySender::ThisProcess,
            Some(_) => EntrySender::Another,
            None => EntrySender::AlreadySent,
        })
    }

    pub(crate) async fn latest_reply_token(&self, conversation: ConversationId) -> Result<Option<String>> {
        let sql = "SELECT reply_token FROM conversations WHERE id = ?";
        self.read(move |db| {
            Ok(db.first(sql, params![conversation], |row| row.get::<Option<String>>(0))?.flatten())
        })
        .await
    }

    /// Takes the entries that one request sent out of the outbox. Their slots now hold `message`, or nothing.
    pub(crate) async fn mark_sent(&self, entries: &[OutboxEntry], message: Option<String>) -> Result<()> {
        let entries: Vec<_> = entries
            .iter()
            .map(|each| (each.id, each.conversation, each.key.clone(), each.slot.clone()))
            .collect();
        self.milestone(move |db| {
            entries.into_iter().try_for_each(|(id, conversation, key, slot)| {
                db.run("DELETE FROM outbox WHERE id = ?", params![id])?;
                files::remove(db, &key)?;
                slot.map_or(Ok(()), |slot| set_slot(db, conversation, &slot, message.clone()))
            })
        })
        .await
    }

    /// Gives an entry other content, in the same place in the outbox.
    pub(crate) async fn replace_content(&self, entry: &OutboxEntry, content: Content) -> Result<()> {
        let (id, key) = (entry.id, entry.key.clone());
        self.write(move |db| {
            db.run("UPDATE outbox SET content = ? WHERE id = ?", params![Json(&content), id])?;
            files::remove(db, &key)
        })
        .await
    }

    pub(crate) async fn slot(&self, conversation: ConversationId, name: String) -> Result<Option<String>> {
        let sql = "SELECT message FROM slots WHERE conversation = ? AND name = ?";
        self.read(move |db| db.first(sql, params![conversation, name], |row| row.get(0))).await
    }

    pub(crate) async fn fill_slot(
        &self,
        conversation: ConversationId,
        name: String,
        message: String,
    ) -> Result<()> {
        self.write(move |db| set_slot(db, conversation, &name, Some(message))).await
    }
}

fn set_slot(db: &Db, conversation: ConversationId, name: &str, message: Option<String>) -> Result<()> {
    match message {
        Some(message) => {
            let sql = "INSERT INTO slots VALUES (?, ?, ?)
                       ON CONFLICT (conversation, name) DO UPDATE SET message = excluded.message";
            db.run(sql, params![conversation, name, message])
        }
        None => db.run("DELETE FROM slots WHERE conversation = ? AND name = ?", params![conversation, name]),
    }
    .map(drop)
}

pub(super) fn put(db: &Db, conversation: ConversationId, reply: &Outgoing) -> Result<()> {
    put_for_turn(db, conversation, None, reply, None)
}

/// The entry keeps the reply token of `turn`.
pub(super) fn put_for_turn(
    db: &Db,
    conversation: ConversationId,
    turn: Option<TurnId>,
    reply: &Outgoing,
    reply_to: Option<&str>,
) -> Result<()> {
    let key = match &reply.content {
        Content::File { body: FileBody::Stored(file), .. } => file.key.clone(),
        _ => random_id(20),
    };
    if let Content::File { body: FileBody::Bytes(bytes), .. } = &reply.content {
        files::put_chunk(db, &key, 0, bytes)?;
    }
    let sql = "INSERT INTO outbox (conversation, key, slot, content, reply_to, reply_token)
               VALUES (?, ?, ?, ?, ?, (SELECT reply_token FROM turns WHERE id = ?))";
    db.run(sql, params![conversation, key, reply.slot, Json(&reply.content), reply_to, turn]).map(drop)
}
