//! Loading turns, and finding those that have work left.

use super::damage::place;
use super::sql::{Db, Json, Row, params};
use super::{
    Address, Approval, CallState, ConversationId, Damaged, Input, OpenCall, Origin, Progress, Queue, Result,
    Store, Turn, lease,
};
use crate::history::Entry;

const FIRST_TURN: &str = "SELECT t.*, c.channel, c.chat, c.thread, c.place, c.model, c.lease_holder, c.lease_number,
        c.thread_read_to, a.token, a.plan, a.prompt, a.asked_at, a.expires_at, a.decision, u.id AS audit_id, u.started,
        (SELECT count(*) FROM audit WHERE open_turn = t.id) AS open_calls,
        EXISTS (SELECT 1 FROM turns l WHERE l.conversation = t.conversation AND l.id > t.id) AS has_later_turns
    FROM turns t JOIN conversations c ON c.id = t.conversation
    LEFT JOIN approvals a ON a.turn = t.id LEFT JOIN audit u ON u.open_turn = t.id
    WHERE t.conversation = ? AND t.urgent = ? ORDER BY t.id LIMIT 1";

impl Store {
    /// Loads the first turn in a queue to work on it, and takes the conversation's lease if this process lacks it.
    /// None if the queue is empty, or if another gateway holds the lease.
    pub(crate) async fn next_turn(&self, conversation: ConversationId, queue: Queue) -> Result<Option<Turn>> {
        let holder = self.shared.holder;
        let load = move |db: &Db| {
            let read = |row: &Row<'_>| Ok((read_turn(row)?, lease::holder(row)? == Some(holder)));
            let mut found = db.first(FIRST_TURN, params![conversation, queue == Queue::Urgent], read)?;
            if let Some((turn, true)) = &mut found
                && !matches!(turn.input, Input::Command(_))
            {
                turn.history = history(db, conversation)?;
            }
            Ok(found)
        };
        loop {
            match self.read_past_damage(load).await? {
                Some((_, false)) if self.take_lease(conversation).await? => {}
                Some((_, false)) => return Ok(None),
                found => return Ok(found.map(|(turn, _)| turn)),
            }
        }
    }

    /// The first turn in the ordinary queue, without its history, unless it came after `command`.
    pub(crate) async fn turn_before(&self, command: &Turn) -> Result<Option<Turn>> {
        let conversation = command.conversation;
        let turn =
            self.read_past_damage(move |db| db.first(FIRST_TURN, params![conversation, false], read_turn));
        Ok(turn.await?.filter(|turn| turn.id < command.id))
    }

    pub(crate) async fn history(&self, conversation: ConversationId) -> Result<Vec<(i64, Entry)>> {
        self.read_past_damage(move |db| history(db, conversation)).await
    }

    /// Stops what an earlier terminal left behind, since its reader is gone.
    pub(crate) async fn abandon(&self, channel: String) -> Result<()> {
        self.write(move |db| {
            let own = "conversation IN (SELECT id FROM conversations WHERE channel = ?)";
            db.run(&format!("UPDATE turns SET stopped = 1 WHERE {own}"), params![&channel])?;
            db.run(&format!("DELETE FROM outbox WHERE {own}"), params![&channel]).map(drop)
        })
        .await
    }

    /// A channel's conversations that have a turn to run or a reply to send.
    pub(crate) async fn conversations_with_work(&self, channel: String) -> Result<Vec<ConversationId>> {
        let sql =
            "SELECT id FROM (SELECT conversation FROM turns UNION SELECT conversation FROM outbox) AS busy
                   CROSS JOIN conversations ON id = conversation WHERE channel = ?";
        self.read(move |db| db.all(sql, params![channel], |row| row.get(0))).await
    }
}

fn history(db: &Db, conversation: ConversationId) -> Result<Vec<(i64, Entry)>> {
    let sql = "SELECT position, entry FROM history WHERE conversation = ? ORDER BY position";
    let entry = |row: &Row<'_>| Damaged::History(conversation).unless(|| row.json(1));
    db.all(sql, params![conversation], |row| Ok((row.get(0)?, entry(row)?)))
}

fn read_turn(row: &Row<'_>) -> Result<Turn> {
    Damaged::Turn(row.get("id")?).unless(|| decode_turn(row))
}

fn decode_turn(row: &Row<'_>) -> Result<Turn> {
    let approval = match row.get("token")? {
        Some(token) => Some(Approval {
            token,
            plan: row.get("plan")?,
            prompt: row.get("prompt")?,
            asked_at: row.get("asked_at")?,
            expires_at: row.get("expires_at")?,
            decision: row.get::<Option<Json<_>>>("decision")?.map(|json| json.0),
        }),
        None => None,
    };
    let count = row.get("open_calls")?;
    let is_started = row.get::<Option<bool>>("started")? == Some(true);
    let state = if is_started { CallState::Started } else { CallState::AwaitsApproval };
    Ok(Turn {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        address: Address::from_row(row)?,
        place: place(row, row.get("conversation")?)?,
        model: row.get("model")?,
        at: row.get("at")?,
        sender: row.json("sender")?,
        input: row.json("input")?,
        origin: Origin::from_row(row)?,
        thread_read_to: row.get("thread_read_to")?,
        lease: row.get("lease_number")?,
        step: row.get("step")?,
        progress: Progress {
            rounds: row.get("rounds")?,
            replies: row.get("replies")?,
            in_doubt: row.get("in_doubt")?,
            tool_ms: row.get("tool_ms")?,
        },
        stopped: row.get("stopped")?,
        recoveries: row.get("recoveries")?,
        is_restored: row.get("is_restored")?,
        open_call: row.get::<Option<_>>("audit_id")?.map(|audit_id| OpenCall { audit_id, state, count }),
        approval,
        can_be_steered: false,
        has_later_turns: row.get("has_later_turns")?,
        history: Vec::new(),
    })
}
