//! The step that gives a message the earlier messages of its thread.

use super::agent::Agent;
use super::chat::ThreadContext;
use super::state::{Next, TurnState};
use crate::store::{Attachment, Change, Input, Place, Source, StoreError, Turn};

/// A thread is read each time that the bot is addressed in it. Otherwise, and in a direct chat, once is enough.
pub(super) fn is_unread(turn: &Turn) -> bool {
    let reads_again = !turn.origin.may_be_silent && turn.place != Place::Direct;
    turn.origin.reads_thread && (turn.thread_read_to.is_none() || reads_again)
}

pub(super) async fn read(agent: &Agent, state: &mut TurnState<'_>) -> Result<Next, StoreError> {
    let ThreadContext { text: earlier, attachments: mut files, read_to } =
        state.chat.read_thread(agent, &state.turn).await?;
    let mut input = state.turn.input.clone();
    if let Input::Message { text, attachments, .. } = &mut input {
        *text += &earlier;
        // A reply to the thread's first message has brought that message's files already.
        files.retain(|file| !attachments.iter().any(|known| is_same_file(known, file)));
        attachments.extend(files);
    }
    state.set_input(input);
    state.turn.origin.reads_thread = false;
    state.changes.push(Change::Origin(state.turn.origin.clone()));
    if let Some(message) = read_to {
        state.changes.push(Change::ThreadReadTo(message.clone()));
        state.turn.thread_read_to = Some(message);
    }
    Ok(Next::Step)
}

/// References cannot be compared, since a platform may sign them anew.
fn is_same_file(a: &Attachment, b: &Attachment) -> bool {
    let size = |file: &Attachment| if let Source::Download { size, .. } = file.source { size } else { None };
    a.name == b.name && size(a) == size(b)
}
