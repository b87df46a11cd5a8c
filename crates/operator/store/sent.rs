//! Copies of the latest replies, on platforms that may report a failure after they have accepted a send.

use super::sql::{Json, params};
use super::{Content, ConversationId, OutboxEntry, Outgoing, Result, Store, outbox};
use crate::text::random_id;

/// For each conversation.
const COPIES_KEPT: i64 = 50;
/// Added to a copy's id, it gives an outbox id that comes before all ordinary ones.
const FRONT_OF_OUTBOX: i64 = i64::MIN / 2;

pub(crate) struct SentReply {
    pub(crate) conversation: ConversationId,
    /// A file is without its body.
    pub(crate) content: Content,
}

impl Store {
    /// Call it before each attempt to send, since a failure may be reported before the attempt has ended.
    pub(crate) async fn keep_copy(&self, entry: &OutboxEntry) -> Result<()> {
        let (conversation, key) = (entry.conversation, entry.key.clone());
        let content = serde_json::to_value(&entry.content).unwrap_or_default();
        self.write(move |db| {
            let older = "DELETE FROM sent_replies WHERE conversation = ?1 AND (key = ?2 OR id NOT IN
                         (SELECT id FROM sent_replies WHERE conversation = ?1 ORDER BY id DESC LIMIT ?3))";
            db.run(older, params![conversation, key, COPIES_KEPT - 1])?;
            let sql = "INSERT INTO sent_replies (conversation, key, content, reply_token)
                       VALUES (?1, ?2, ?3, (SELECT reply_token FROM conversations WHERE id = ?1))";
            db.run(sql, params![conversation, key, Json(&content)]).map(drop)
        })
        .await
    }

    pub(crate) async fn sent_reply(&self, key: String) -> Result<Option<SentReply>> {
        let sql = "SELECT conversation, content FROM sent_replies WHERE key = ?";
        self.read(move |db| {
            db.first(sql, params![key], |row| {
                Ok(SentReply { conversation: row.get("conversation")?, content: row.json("content")? })
            })
        })
        .await
    }

    /// Queues `reply` in place of the one with this key, once. `reply_token` becomes the conversation's, unless
    /// someone has written since that one was sent.
    pub(crate) async fn follow_up(
        &self,
        key: String,
        reply: SentReply,
        reply_token: Option<String>,
    ) -> Result<()> {
        self.write(move |db| {
            let SentReply { conversation, content } = reply;
            if let Some(reply_token) = reply_token {
                let sql = "UPDATE conversations SET reply_token = ? WHERE id = ?
                           AND reply_token = (SELECT reply_token FROM sent_replies WHERE key = ?)";
                db.run(sql, params![reply_token, conversation, key])?;
            }
            let sql = "DELETE FROM sent_replies WHERE key = ? RETURNING id";
            let Some(copy) = db.first(sql, params![key], |row| row.get::<i64>(0))? else { return Ok(()) };
            db.notify_others();
            // It was sent before whatever is waiting now, and keeps that place if the id is free.
            let sql = "INSERT INTO outbox (id, conversation, key, content) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO NOTHING";
            if db.run(sql, params![FRONT_OF_OUTBOX + copy, conversation, random_id(20), Json(&content)])? > 0 {
                return Ok(());
            }
            outbox::put(db, conversation, &Outgoing { slot: None, content })
        })
        .await
    }
}
