//! A turn's part in undo: saying when it stops writing, and answering `changes`, `undo` and `redo`.

mod wording;

use std::sync::Arc;

use operator_undo::{Changes, Report};

use super::agent::Agent;
use super::state::{Next, TurnState};
use crate::config::redact;
use crate::store::{EntryKind, FileBody, Input, Outgoing, StoreError, Tone, UndoAction};
use crate::text::{code_block, code_span};
use crate::workspace::{Outcome, TurnStop, UndoOutcome, WorkspaceId, recorded_as};

/// A longer diff goes as a file.
const MAX_INLINE_DIFF_BYTES: usize = 1500;
/// How many paths of each list a message names. If there are more, a file names them.
const MAX_INLINE_PATHS: usize = 20;

/// Call it before a step's commit. The scan for a pause is awaited, so that it is over when the request for approval
/// appears. The last scan runs beside the commit and the reply.
pub(super) async fn scan_if_stopping(agent: &Agent, state: &mut TurnState<'_>, next: Next) {
    if next == Next::Step {
        return;
    }
    let (gate, id) =
        (Arc::clone(&agent.gate), WorkspaceId::of_person(&agent.config, state.turn.workspace_owner()));
    if !gate.workspaces.may_have_written(&id, &state.turn) {
        return;
    }
    let stop = TurnStop { turn: recorded_as(&state.turn), is_pause: next == Next::Approval };
    let scan = tokio::spawn(async move { gate.workspaces.stop_turn(&id, stop).await });
    if next == Next::Approval {
        let _ = scan.await;
    } else {
        state.last_scan = Some(scan);
    }
}

/// Follows a turn that has ended with what its last scan found.
pub(super) async fn report_last_scan(agent: &Agent, state: &mut TurnState<'_>) -> Result<(), StoreError> {
    let Some(scan) = state.last_scan.take() else { return Ok(()) };
    let finished = scan.await.unwrap_or_default();
    if let Some(notice) = wording::after_turn(&finished, state.renderer()) {
        agent.store.post(state.turn.conversation, state.renderer().replies(Tone::Notice, &notice)).await?;
        state.conversation.notify_outbox();
    }
    Ok(())
}

/// Tells the chat the outcome of the tool `undo`.
pub(super) async fn answer(state: &mut TurnState<'_>, action: UndoAction, outcome: Outcome) {
    match outcome {
        Outcome::Undo(UndoOutcome::Changes(changes)) => show_changes(state, &changes).await,
        Outcome::Undo(UndoOutcome::TakenBack(report)) => show_report(state, &report).await,
        Outcome::Undo(_) if matches!(state.turn.input, Input::Undo { target: Some(_), .. }) => {
            state.say(Tone::Answer, "That turn has no changes left to undo.");
        }
        Outcome::Undo(_) => state.say(Tone::Answer, wording::nothing_to_do(action)),
        Outcome::Failed(failure) => {
            let (command, why) = (state.renderer().command(action.words()), code_span(&failure.message));
            state.say(Tone::Failure, &format!("I could not carry out {command}: {why}"));
        }
        _ => state.say(Tone::Failure, "The worker's answer does not fit the request."),
    }
}

/// For a call that a crash cut short. Returns whether it was an undo that has been finished since, and is now answered.
pub(super) async fn answer_after_crash(agent: &Agent, state: &mut TurnState<'_>) -> bool {
    let Input::Undo { .. } = state.turn.input else { return false };
    let Some(report) = agent.gate.workspaces.recovered_undo(&state.turn).await else { return false };
    show_report(state, &report).await;
    true
}

/// Tells the model of an undo or a redo whose outcome is unknown.
pub(super) fn warn_model(state: &mut TurnState<'_>) {
    if matches!(state.turn.input, Input::Undo { action, .. } if action != UndoAction::Changes) {
        state.inform_model("[An undo or a redo was interrupted. Look at the files before you rely on them.]");
    }
}

async fn show_changes(state: &mut TurnState<'_>, changes: &Changes) {
    let mut text = wording::changes(changes, MAX_INLINE_PATHS);
    let is_inline = changes.diff.len() <= MAX_INLINE_DIFF_BYTES;
    if is_inline && !changes.diff.is_empty() {
        text = format!("{text}\n\n{}", code_block(&changes.diff));
    }
    state.say_at_length(Tone::Answer, &text).await;
    if [&changes.added, &changes.changed, &changes.removed].iter().any(|list| is_long(&list.items)) {
        attach(state, "changes.md", wording::changes(changes, usize::MAX)).await;
    }
    if !is_inline {
        attach(state, "changes.diff", changes.diff.clone()).await;
    }
}

async fn show_report(state: &mut TurnState<'_>, report: &Report) {
    let text = wording::report(report, MAX_INLINE_PATHS);
    let (told, advice) = (state.attributed(&text), wording::advice(report, state.renderer()));
    state.note(EntryKind::Notice, &told);
    state.say_at_length(Tone::Answer, &format!("{told}{advice}")).await;
    if is_long(&report.restored.items) || is_long(&report.removed.items) || is_long(&report.left_alone.items)
    {
        attach(state, "files.md", wording::report(report, usize::MAX)).await;
    }
    let (sender, command) = (state.turn.sender.label(), if report.is_redo { "redo" } else { "undo" });
    state.inform_model(&format!("[{sender} used the chat command {command} on the workspace:]\n{text}"));
}

fn is_long<T>(list: &[T]) -> bool {
    list.len() > MAX_INLINE_PATHS
}

async fn attach(state: &mut TurnState<'_>, name: &str, text: String) {
    let bytes = crate::offload::run(text.len(), move || redact(&text).into_owned().into_bytes()).await;
    state.replies.push(Outgoing::file(name, None, FileBody::Bytes(bytes)));
}
