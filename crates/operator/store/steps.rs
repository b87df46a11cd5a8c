//! Committing a step of a turn.

use std::sync::Arc;

use rusqlite::{Connection, params};

use super::{
    Approval, CallState, Change, Content, ConversationId, Json, Progress, RETRY_INTERVAL, Result, Step,
    Store, Turn, TurnId, audit, now, outbox, run, transcript, usage,
};

impl Store {
    /// Commits `step` with the turn's progress. It keeps trying while the store fails, since a step holds an answer that
    /// was paid for, or an effect's result. An error means that the turn has to be loaded again.
    pub(crate) async fn commit_step(&self, turn: &mut Turn, step: Step) -> Result<()> {
        let (fence, conversation, progress) =
            (self.shared.holder.fence(turn), turn.conversation, turn.progress);
        let step = Arc::new(step);
        loop {
            let (step, reply_to) = (Arc::clone(&step), turn.reply_to());
            let change = move |db: &Connection| {
                fence.guard(db, || commit(db, fence.turn, conversation, progress, &step, reply_to.as_deref()))
            };
            match self.milestone(change).await {
                Ok(committed) => break committed?,
                Err(error) => tracing::warn!("{error}; trying again"),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        turn.step += 1;
        if step.changes.iter().any(|change| matches!(change, Change::Forget)) {
            self.erase_log().await;
        }
        if step.changes.iter().any(|change| matches!(change, Change::CallWaits(..))) {
            self.shared.timers_changed.notify_one();
        }
        Ok(())
    }
}

fn commit(
    db: &Connection,
    turn: TurnId,
    conversation: ConversationId,
    progress: Progress,
    step: &Step,
    mut reply_to: Option<&str>,
) -> rusqlite::Result<()> {
    for (position, entry) in &step.history {
        let put =
            "INSERT INTO history VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET entry = excluded.entry";
        match entry {
            Some(entry) => run(db, put, params![conversation, position, now(), Json(entry), turn])?,
            None => run(
                db,
                "DELETE FROM history WHERE conversation = ? AND position = ?",
                params![conversation, position],
            )?,
        };
    }
    for change in &step.changes {
        apply(db, turn, conversation, change)?;
    }
    for reply in &step.replies {
        // Only the first part of an answer is shown as a reply.
        let is_text = matches!(reply.content, Content::Text { .. } | Content::Prompt { .. });
        outbox::put_for_turn(db, conversation, Some(turn), reply, reply_to.take_if(|_| is_text))?;
    }
    if step.ends_turn {
        let keep = "INSERT INTO finished_turns SELECT id, conversation, at, ?, sender FROM turns WHERE id = ? AND NOT is_command";
        run(db, keep, params![now(), turn])?;
        return run(db, "DELETE FROM turns WHERE id = ?", [turn]).map(drop);
    }
    let Progress { rounds, replies, in_doubt, tool_ms } = progress;
    let sql =
        "UPDATE turns SET step = step + 1, rounds = ?, replies = ?, in_doubt = ?, tool_ms = ? WHERE id = ?";
    run(db, sql, params![rounds, replies, in_doubt, tool_ms, turn]).map(drop)
}

fn apply(
    db: &Connection,
    turn: TurnId,
    conversation: ConversationId,
    change: &Change,
) -> rusqlite::Result<usize> {
    match change {
        Change::CallSettled(record) => {
            audit::put(db, record, Some(turn), None)?;
            audit::spend_approval(db, turn)
        }
        Change::CallAbandoned(outcome) => {
            run(
                db,
                "UPDATE audit SET outcome = ?, open_turn = NULL WHERE open_turn = ?",
                params![outcome, turn],
            )?;
            audit::spend_approval(db, turn)
        }
        Change::CallWaits(record, approval) => {
            let Approval { token, plan, prompt, asked_at, expires_at, .. } = &**approval;
            audit::put(db, record, Some(turn), Some((turn.0, CallState::AwaitsApproval)))?;
            let sql = "INSERT OR REPLACE INTO approvals VALUES (?, ?, ?, ?, ?, ?, NULL)";
            run(db, sql, params![turn, token, plan, prompt, asked_at, expires_at])
        }
        Change::Spent(spending) => usage::add(db, turn, spending),
        Change::Input(input, at) => {
            run(db, "UPDATE turns SET input = ?, at = ? WHERE id = ?", params![Json(input), at, turn])
        }
        Change::Origin(origin) => origin.save(db, turn),
        Change::ThreadReadTo(message) => run(
            db,
            "UPDATE conversations SET thread_read_to = ? WHERE id = ?",
            params![message, conversation],
        ),
        Change::Warned { day, subject } => usage::note_warning(db, day, subject),
        Change::Said(utterance) => transcript::add(db, conversation, turn, utterance),
        Change::Forget => transcript::forget(db, conversation),
        Change::ClearHistory => run(db, "DELETE FROM history WHERE conversation = ?", [conversation]),
        Change::Model(name) => {
            run(db, "UPDATE conversations SET model = ? WHERE id = ?", params![name, conversation])
        }
        Change::Stop(other) => run(db, "UPDATE turns SET stopped = 1 WHERE id = ?", [other]),
        Change::DropTurn(other) => {
            let sql = "DELETE FROM turns WHERE id = ?1 AND step = 0 AND NOT EXISTS (SELECT 1 FROM audit WHERE open_turn = ?1)";
            run(db, sql, [other])?;
            apply(db, turn, conversation, &Change::Stop(*other))
        }
        Change::Decide { token, decision } => {
            let sql = "UPDATE approvals SET decision = ? WHERE token = ? AND decision IS NULL";
            run(db, sql, params![Json(decision), token])
        }
    }
}
