//! Committing a step of a turn.

use std::sync::Arc;

use super::lease::Fence;
use super::sql::{Db, Json, params};
use super::{
    Approval, CallState, Change, Content, ConversationId, Progress, RETRY_INTERVAL, Result, Step, Store,
    Turn, TurnId, audit, entries, now, outbox, transcript, usage, waiting,
};

impl Store {
    /// Commits `step` with the turn's progress. It keeps trying while the store fails, since a step holds an answer that
    /// was paid for, or an effect's result. An error means that the turn has to be loaded again.
    pub(crate) async fn commit_step(&self, turn: &mut Turn, step: Step) -> Result<()> {
        let (fence, conversation, progress) =
            (Fence::new(self.shared.holder, turn), turn.conversation, turn.progress);
        let step = Arc::new(step);
        turn.has_later_turns = loop {
            let (step, reply_to) = (Arc::clone(&step), turn.reply_to());
            let change = move |db: &Db| {
                fence.check(db)?;
                commit(db, fence.turn, conversation, progress, &step, reply_to.as_deref())?;
                Ok(!step.ends_turn && waiting::has_later_turns(db, conversation, fence.turn)?)
            };
            match self.milestone(change).await {
                Ok(has_later_turns) => break has_later_turns,
                Err(error) if error.is_outdated() => return Err(error),
                Err(error) => tracing::warn!("{error}; trying again"),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        };
        turn.step += 1;
        if step.changes.iter().any(|change| matches!(change, Change::Forget)) {
            self.erase_log().await;
        }
        if step.changes.iter().any(|change| matches!(change, Change::CallWaits(..))) {
            self.shared.changes.timers.notify_one();
        }
        Ok(())
    }
}

fn commit(
    db: &Db,
    turn: TurnId,
    conversation: ConversationId,
    progress: Progress,
    step: &Step,
    mut reply_to: Option<&str>,
) -> Result<()> {
    for (position, entry) in &step.history {
        let put = "INSERT INTO history VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT (conversation, position) DO UPDATE SET entry = excluded.entry";
        match entry {
            Some(entry) => db.run(put, params![conversation, position, now(), Json(entry), turn])?,
            None => db.run(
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
        let keep = "INSERT INTO finished_turns SELECT id, conversation, at, ?, sender FROM turns WHERE id = ? AND is_command = 0";
        db.run(keep, params![now(), turn])?;
        return db.run("DELETE FROM turns WHERE id = ?", params![turn]).map(drop);
    }
    let Progress { rounds, replies, in_doubt, tool_ms } = progress;
    let sql =
        "UPDATE turns SET step = step + 1, rounds = ?, replies = ?, in_doubt = ?, tool_ms = ? WHERE id = ?";
    db.run(sql, params![rounds, replies, in_doubt, tool_ms, turn]).map(drop)
}

fn apply(db: &Db, turn: TurnId, conversation: ConversationId, change: &Change) -> Result<usize> {
    match change {
        Change::CallSettled(record) => {
            audit::put(db, record, Some(turn), None)?;
            audit::spend_approval(db, turn)
        }
        Change::CallAbandoned(outcome) => {
            db.run(
                "UPDATE audit SET outcome = ?, open_turn = NULL WHERE open_turn = ?",
                params![outcome, turn],
            )?;
            audit::spend_approval(db, turn)
        }
        Change::CallWaits(record, approval) => {
            let Approval { token, plan, prompt, asked_at, expires_at, .. } = &**approval;
            audit::put(db, record, Some(turn), Some((turn.0, CallState::AwaitsApproval)))?;
            audit::spend_approval(db, turn)?;
            let sql = "INSERT INTO approvals VALUES (?, ?, ?, ?, ?, ?, NULL)";
            db.run(sql, params![turn, token, plan, prompt, asked_at, expires_at])
        }
        Change::Spent(spending) => usage::add(db, turn, spending),
        Change::Input(input, at) => {
            db.run("UPDATE turns SET input = ?, at = ? WHERE id = ?", params![Json(input), at, turn])
        }
        Change::Origin(origin) => origin.save(db, turn),
        Change::ThreadReadTo(message) => {
            db.run("UPDATE conversations SET thread_read_to = ? WHERE id = ?", params![message, conversation])
        }
        Change::Warned { day, subject } => usage::note_warning(db, day, subject),
        Change::Said(utterance) => transcript::add(db, conversation, turn, utterance),
        Change::Noted(note) => entries::add(db, conversation, turn, note),
        Change::RemoveJob(job) => db.run("DELETE FROM jobs WHERE id = ?", params![job]),
        Change::Forget => transcript::forget(db, conversation),
        Change::ClearHistory => db.run("DELETE FROM history WHERE conversation = ?", params![conversation]),
        Change::Model(name) => {
            db.run("UPDATE conversations SET model = ? WHERE id = ?", params![name, conversation])
        }
        Change::Stop(other) => db.run("UPDATE turns SET stopped = 1 WHERE id = ?", params![other]),
        Change::DropTurn(other) => {
            let sql = "DELETE FROM turns WHERE id = ?1 AND step = 0 AND NOT EXISTS (SELECT 1 FROM audit WHERE open_turn = ?1)";
            db.run(sql, params![other])?;
            apply(db, turn, conversation, &Change::Stop(*other))
        }
        Change::Decide { token, decision } => {
            let sql = "UPDATE approvals SET decision = ? WHERE token = ? AND decision IS NULL";
            db.run(sql, params![Json(decision), token])
        }
    }
}
