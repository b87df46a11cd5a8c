//! The turns that wait behind a running one.

use super::sql::{Db, Json, Row, params};
use super::{Command, ConversationId, Input, Millis, Origin, Person, Result, Store, Turn, TurnId};

pub(crate) struct WaitingTurn {
    pub(crate) id: TurnId,
    pub(crate) at: Millis,
    pub(crate) sender: Person,
    pub(crate) input: Input,
    pub(crate) origin: Origin,
}

impl Store {
    /// The conversation's ordinary queue, the running turn included, without the turns that were stopped.
    pub(crate) async fn queued_turns(&self, conversation: ConversationId) -> Result<Vec<WaitingTurn>> {
        self.read(move |db| queued_after(db, conversation, TurnId::default())).await
    }

    pub(crate) async fn follow_ups(&self, turn: &Turn) -> Result<Vec<WaitingTurn>> {
        let (conversation, id, sender) = (turn.conversation, turn.id, turn.sender.id.clone());
        self.read(move |db| follow_ups(db, conversation, id, &sender)).await
    }
}

pub(super) fn has_later_turns(db: &Db, conversation: ConversationId, turn: TurnId) -> Result<bool> {
    db.scalar(
        "SELECT EXISTS (SELECT 1 FROM turns WHERE conversation = ? AND id > ?)",
        params![conversation, turn],
    )
}

/// The messages that `sender` wrote after `turn`, up to their next chat command, which was meant to come before the rest.
pub(super) fn follow_ups(
    db: &Db,
    conversation: ConversationId,
    turn: TurnId,
    sender: &str,
) -> Result<Vec<WaitingTurn>> {
    // `stop` is in the other queue. A message that came after it would be stopped together with the turn.
    let sql = "SELECT min(id) FROM turns
               WHERE conversation = ?1 AND ((id = ?2 AND stopped = 1) OR (id > ?2 AND input = ?3))";
    let stop: Option<TurnId> =
        db.scalar(sql, params![conversation, turn, Json(Input::Command(Command::Stop))])?;
    let own = queued_after(db, conversation, turn)?.into_iter().filter(|waiting| waiting.was_sent_by(sender));
    let joins = |waiting: &WaitingTurn| {
        matches!(waiting.input, Input::Message { .. }) && stop.is_none_or(|stop| waiting.id < stop)
    };
    Ok(own.take_while(joins).collect())
}

impl WaitingTurn {
    pub(crate) fn was_sent_by(&self, person_id: &str) -> bool {
        self.sender.id == person_id && !self.input.is_automatic()
    }
}

/// A damaged row is passed over here. It is set aside when it comes first in its queue.
fn queued_after(db: &Db, conversation: ConversationId, after: TurnId) -> Result<Vec<WaitingTurn>> {
    let sql = "SELECT id, at, sender, input, message, may_be_silent, reads_thread FROM turns
               WHERE conversation = ? AND urgent = 0 AND id > ? AND stopped = 0 ORDER BY id";
    let decode = |row: &Row<'_>| -> Result<_> {
        Ok(WaitingTurn {
            id: row.get("id")?,
            at: row.get("at")?,
            sender: row.json("sender")?,
            input: row.json("input")?,
            origin: Origin::from_row(row)?,
        })
    };
    Ok(db.all(sql, params![conversation, after], |row| Ok(decode(row).ok()))?.into_iter().flatten().collect())
}
