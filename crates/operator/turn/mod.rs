//! The agent loop. A turn is loaded, takes a step, commits it, and goes round again.
//!
//! Everything that matters is in the store, so a turn can be dropped at any await, and recovering from a crash is this
//! same loop. A turn that waits for an approval is a row and has no task.

mod activity;
mod agent;
mod answer;
mod approval;
mod attachments;
mod calls;
mod chat;
pub(crate) mod commands;
mod compaction;
mod conversation;
mod ground_rules;
mod halt;
mod images;
mod notes;
mod processes;
mod prompt;
mod reads;
mod renderer;
mod send_file;
mod state;
mod steering;
#[cfg(test)]
mod tests;
mod thread;
mod transcript;
mod undo;
mod voice;
mod watcher;

use std::time::Instant;

use tracing::Instrument;

pub(crate) use self::activity::Snapshot;
pub(crate) use self::agent::{Agent, CurrentAgent};
pub(crate) use self::approval::{button_payload, parse_button};

pub(crate) use self::chat::{Chat, DownloadError, ThreadContext};
pub(crate) use self::conversation::Conversation;
use self::halt::Halt;
pub(crate) use self::notes::take_subject;
pub(crate) use self::renderer::Renderer;
use self::state::{Next, TurnState};
use crate::store::{Input, Queue, StoreError};

/// Works on the first turn in a conversation's queue until it ends or waits for an approval.
/// Returns whether to look at the queue again.
pub(crate) async fn run_first(
    agent: &CurrentAgent,
    conversation: &Conversation,
    chat: &dyn Chat,
    queue: Queue,
) -> Result<bool, StoreError> {
    let Some(turn) = agent.get().store.next_turn(conversation.id, queue).await? else { return Ok(false) };
    let (id, was_stopped, lease) = (turn.id, turn.stopped, turn.lease);
    let span = tracing::info_span!("turn", %id, conversation = %turn.address);
    let mut state = TurnState::new(turn, conversation, chat);
    if matches!(state.turn.input, Input::Command(_)) {
        return run_chat_command(&agent.get(), &mut state).instrument(span).await.map(|()| true);
    }
    let next = tokio::select! {
        biased;
        // Dropping the turn ends its request or its processes. When it is loaded again, it is marked as stopped.
        () = conversation.stopped(id), if !was_stopped => Ok(Next::End),
        () = conversation.lease_moved(lease) => Err(StoreError::outdated()),
        next = run(agent, &mut state).instrument(span) => next,
    };
    conversation.activity.clear();
    let next = next?;
    undo::report_last_scan(&agent.get(), &mut state).await?;
    Ok(next != Next::Approval)
}

async fn run(current: &CurrentAgent, state: &mut TurnState<'_>) -> Result<Next, StoreError> {
    let halt = Halt::of(&state.turn, &current.get().config);
    if halt.is_none() && approval::is_pending(&state.turn) {
        return Ok(Next::Approval);
    }
    let mut _prewarmed = None;
    loop {
        // Each step has the settings of its moment, so a reload reaches a running turn.
        let agent = &*current.get();
        state.conversation.activity.begin(&state.turn);
        let follow_ups = steering::follow_ups(agent, &mut state.turn).await?;
        let next = match (halt, state.open_calls().first().cloned()) {
            (Some(halt), _) => halt::end_turn(agent, state, halt),
            _ if !follow_ups.is_empty() => steering::join(agent, state, follow_ups),
            _ if let Some(end) = processes::cut_short(&state.turn) => {
                processes::report_cut_short(state, &end)
            }
            _ if thread::is_unread(&state.turn) => Box::pin(thread::read(agent, state)).await?,
            _ if state.has_attachments() => Box::pin(attachments::save(agent, state)).await,
            (None, Some(call)) => {
                let began = Instant::now();
                let next = match Box::pin(reads::run_together(agent, state)).await? {
                    Some(next) => next,
                    None => Box::pin(calls::make(agent, state, call)).await?,
                };
                state.count_tool_time(began.elapsed());
                next
            }
            (None, None) => {
                let (turn, conversation) = (state.turn.clone(), state.conversation);
                tokio::select! {
                biased;
                next = answer::ask_model(agent, state) => next?,
                // Nothing was committed, so the turn starts again from the store.
                () = steering::quick_follow_up(agent, conversation, &turn) => return Ok(Next::Step),
                }
            }
        };
        state.replace_preview(next);
        undo::scan_if_stopping(agent, state, next).await;

        // A command's launcher can start while the commit waits for the disk.
        let coming = state.open_calls().first().filter(|_| next == Next::Step).map(|call| call.name.clone());
        let committed;
        (committed, _prewarmed) =
            tokio::join!(state.commit(agent, next), async { agent.gate.workspaces.prewarm(&coming?) });
        committed?;
        if next != Next::Step {
            return Ok(next);
        }
    }
}

/// A chat command has one step. It may run beside the conversation's turn, so it leaves the preview alone.
async fn run_chat_command(agent: &Agent, state: &mut TurnState<'_>) -> Result<(), StoreError> {
    let mut stopped = None;
    match Halt::of(&state.turn, &agent.config) {
        Some(halt) => drop(halt::end_turn(agent, state, halt)),
        None => stopped = Box::pin(commands::run(agent, state)).await?,
    }
    state.commit(agent, Next::End).await?;
    if let Some(turn) = stopped {
        state.conversation.stop(turn);
    }
    Ok(())
}
