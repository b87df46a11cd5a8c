//! Loading turns and committing their steps.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, Row, params};

use super::{
    Approval, Change, ConversationId, Damaged, Input, Json, OpenCall, Progress, Queue, Result, Step, Store,
    Turn, TurnId, address, all, audit, first, json, now, outbox, place, run, scalar,
};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The turns that a channel's process is working on: first in line, and waiting for no one.
const RUNNING: &str = "id IN (SELECT min(t.id) FROM turns t JOIN conversations c ON c.id = t.conversation
                              WHERE c.channel = ?1 GROUP BY t.conversation, t.urgent)
                       AND id NOT IN (SELECT turn FROM approvals WHERE decision IS NULL)";

impl Store {
    /// The first turn in line.
    pub(crate) async fn next_turn(&self, conversation: ConversationId, queue: Queue) -> Result<Option<Turn>> {
        let sql = "SELECT t.*, c.channel, c.chat, c.thread, c.place, c.model,
                          a.token, a.plan, a.prompt, a.asked_at, a.expires_at, a.decision,
                          u.id AS audit_id, u.outcome
                   FROM turns t JOIN conversations c ON c.id = t.conversation
                   LEFT JOIN approvals a ON a.turn = t.id LEFT JOIN audit u ON u.open_turn = t.id
                   WHERE t.conversation = ? AND t.urgent = ? ORDER BY t.id LIMIT 1";
        self.read_past_damage(move |db| {
            let read = |row: &Row<'_>| Damaged::Turn(row.get("id")?).unless(|| read_turn(row));
            let mut turn = first(db, sql, params![conversation, queue == Queue::Urgent], read)?;
            if let Some(Turn { input: Input::Message { .. } | Input::Scheduled { .. }, history, .. }) =
                &mut turn
            {
                let sql = "SELECT position, entry FROM history WHERE conversation = ? ORDER BY position";
                let entry = |row: &Row<'_>| Damaged::History(conversation).unless(|| json(row, "entry"));
                *history = all(db, sql, [conversation], |row| Ok((row.get(0)?, entry(row)?)))?;
            }
            Ok(turn)
        })
        .await
    }

    /// The first turn before the command `stop` that is neither stopped already nor a mere chat command.
    pub(crate) async fn turn_to_stop(&self, stop: &Turn) -> Result<Option<TurnId>> {
        let sql = "SELECT min(id) FROM turns
                   WHERE conversation = ? AND urgent = 0 AND id < ? AND NOT stopped AND NOT is_command";
        let params = [stop.conversation, stop.id];
        self.read(move |db| scalar(db, sql, params)).await
    }

    pub(crate) async fn unfinished_turns(&self, conversation: ConversationId) -> Result<i64> {
        let sql = "SELECT count(*) FROM turns WHERE conversation = ? AND urgent = 0";
        self.read(move |db| scalar(db, sql, [conversation])).await
    }

    /// Tokens used on `day` by everyone, and by `sender`.
    pub(crate) async fn tokens_used(&self, day: String, sender: String) -> Result<(u64, u64)> {
        let sql = "SELECT coalesce(sum(tokens), 0) FROM usage WHERE day = ? AND sender = ?";
        let used = move |db: &Connection, who: &str| scalar(db, sql, [&day, who]).map(i64::unsigned_abs);
        self.read(move |db| Ok((used(db, "")?, used(db, &sender)?))).await
    }

    /// Keeps trying while the store fails: a step holds an answer that was paid for, or an effect's result.
    pub(crate) async fn commit_step(&self, turn: &Turn, step: Step) {
        let (id, conversation, step) = (turn.id, turn.conversation, Arc::new(step));
        loop {
            let attempt = Arc::clone(&step);
            match self.milestone(move |db| commit(db, id, conversation, &attempt)).await {
                Ok(()) => break,
                Err(error) => tracing::warn!(turn = id, "{error}; trying again"),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        if step.changes.iter().any(|change| matches!(change, Change::CallWaits(..))) {
            self.shared.timers_changed.notify_one();
        }
    }

    /// Counts a recovery against each running turn at a start, or takes it back in advance at a clean stop.
    pub(crate) async fn count_recovery(&self, channel: String, amount: i64) -> Result<()> {
        let sql = format!("UPDATE turns SET recoveries = recoveries + ?2 WHERE {RUNNING}");
        self.write(move |db| db.execute(&sql, params![channel, amount]).map(drop)).await
    }

    /// Stops what an earlier terminal left behind, since its reader is gone.
    pub(crate) async fn abandon(&self, channel: String) -> Result<()> {
        self.write(move |db| {
            let own = "conversation IN (SELECT id FROM conversations WHERE channel = ?)";
            db.execute(&format!("UPDATE turns SET stopped = 1 WHERE {own}"), [&channel])?;
            db.execute(&format!("DELETE FROM outbox WHERE {own}"), [&channel]).map(drop)
        })
        .await
    }

    /// A channel's conversations that have a turn to run or a reply to send.
    pub(crate) async fn conversations_with_work(&self, channel: String) -> Result<Vec<ConversationId>> {
        let sql = "SELECT id FROM (SELECT conversation FROM turns UNION SELECT conversation FROM outbox)
                   CROSS JOIN conversations ON id = conversation WHERE channel = ?";
        self.read(move |db| all(db, sql, [channel], |row| row.get(0))).await
    }
}

fn read_turn(row: &Row<'_>) -> rusqlite::Result<Turn> {
    let approval = match row.get("token")? {
        Some(token) => Some(Approval {
            token,
            plan: row.get("plan")?,
            prompt: row.get("prompt")?,
            asked_at: row.get("asked_at")?,
            expires_at: row.get("expires_at")?,
            decision: row.get::<_, Option<Json<_>>>("decision")?.map(|json| json.0),
        }),
        None => None,
    };
    let started = row.get::<_, Option<String>>("outcome")?.as_deref() == Some(audit::STARTED);
    Ok(Turn {
        id: row.get("id")?,
        conversation: row.get("conversation")?,
        address: address(row)?,
        place: place(row, row.get("conversation")?)?,
        model: row.get("model")?,
        at: row.get("at")?,
        sender: json(row, "sender")?,
        input: json(row, "input")?,
        progress: Progress {
            rounds: row.get("rounds")?,
            replies: row.get("replies")?,
            in_doubt: row.get("in_doubt")?,
        },
        stopped: row.get("stopped")?,
        recoveries: row.get("recoveries")?,
        open_call: row.get::<_, Option<i64>>("audit_id")?.map(|audit_id| OpenCall { audit_id, started }),
        approval,
        history: Vec::new(),
    })
}

fn commit(db: &Connection, turn: TurnId, conversation: ConversationId, step: &Step) -> rusqlite::Result<()> {
    for (position, entry) in &step.history {
        let put = "INSERT INTO history VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET entry = excluded.entry";
        match entry {
            Some(entry) => run(db, put, params![conversation, position, now(), Json(entry)])?,
            None => run(
                db,
                "DELETE FROM history WHERE conversation = ? AND position = ?",
                [conversation, *position],
            )?,
        };
    }
    for change in &step.changes {
        apply(db, turn, conversation, change)?;
    }
    for reply in &step.replies {
        outbox::put(db, conversation, reply)?;
    }
    match step.progress {
        Some(Progress { rounds, replies, in_doubt }) => {
            let sql = "UPDATE turns SET rounds = ?, replies = ?, in_doubt = ? WHERE id = ?";
            run(db, sql, params![rounds, replies, in_doubt, turn]).map(drop)
        }
        None => run(db, "DELETE FROM turns WHERE id = ?", [turn]).map(drop),
    }
}

fn apply(
    db: &Connection,
    turn: TurnId,
    conversation: ConversationId,
    change: &Change,
) -> rusqlite::Result<usize> {
    match change {
        Change::CallSettled(record) => {
            audit::put(db, record, None)?;
            spend_approval(db, turn)
        }
        Change::CallAbandoned(outcome) => {
            run(
                db,
                "UPDATE audit SET outcome = ?, open_turn = NULL WHERE open_turn = ?",
                params![outcome, turn],
            )?;
            spend_approval(db, turn)
        }
        Change::CallWaits(record, Approval { token, plan, prompt, asked_at, expires_at, .. }) => {
            audit::put(db, record, Some(turn))?;
            let sql = "INSERT OR REPLACE INTO approvals VALUES (?, ?, ?, ?, ?, ?, NULL)";
            run(db, sql, params![turn, token, plan, prompt, asked_at, expires_at])
        }
        Change::Spent { day, sender, tokens } => {
            let sql = "INSERT INTO usage VALUES (?1, '', ?3), (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens";
            run(db, sql, params![day, sender, u32::try_from(*tokens).unwrap_or(u32::MAX)])
        }
        Change::Input(input) => {
            run(db, "UPDATE turns SET input = ? WHERE id = ?", params![Json(input), turn])
        }
        Change::ForgetHistory => run(db, "DELETE FROM history WHERE conversation = ?", [conversation]),
        Change::Model(name) => {
            run(db, "UPDATE conversations SET model = ? WHERE id = ?", params![name, conversation])
        }
        Change::Stop(other) => run(db, "UPDATE turns SET stopped = 1 WHERE id = ?", [other]),
        Change::Decide { token, decision } => {
            let sql = "UPDATE approvals SET decision = ? WHERE token = ? AND decision IS NULL";
            run(db, sql, params![Json(decision), token])
        }
    }
}

pub(super) fn spend_approval(db: &Connection, turn: TurnId) -> rusqlite::Result<usize> {
    run(db, "DELETE FROM approvals WHERE turn = ?", [turn])
}
