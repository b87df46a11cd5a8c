//! Letting a person's new messages join their running turn.

use std::future::pending;

use super::agent::Agent;
use super::calls;
use super::conversation::Conversation;
use super::state::{Next, TurnState};
use crate::config::FollowUps;
use crate::store::{Change, Input, Millis, StoreError, Turn, WaitingTurn};

/// Lines that are this close together are taken for one thought.
const QUICK_SUCCESSION: Millis = 2000;

/// The messages that join the turn before its next step.
pub(super) async fn follow_ups(agent: &Agent, turn: &mut Turn) -> Result<Vec<WaitingTurn>, StoreError> {
    let takes_messages = match turn.input {
        Input::Message { .. } => true,
        // Until the model has answered, the notice is not in the history, and joining would lose it.
        Input::ProcessEnded(_) => turn.progress.rounds > 0,
        _ => false,
    };
    // A call that was asked about, or whose outcome is unknown, is settled first.
    turn.can_be_steered =
        agent.config.agent.follow_ups == FollowUps::Steer && takes_messages && turn.open_call.is_none();
    if turn.can_be_steered && turn.has_later_turns {
        agent.store.follow_ups(turn).await
    } else {
        Ok(Vec::new())
    }
}

/// The step that skips the open calls and makes the new messages the turn's input. They leave the queue in the same commit.
pub(super) fn join(agent: &Agent, state: &mut TurnState<'_>, follow_ups: Vec<WaitingTurn>) -> Next {
    let (mut unanswered, interrupts_work) = (Vec::new(), state.turn.progress.rounds > 0);
    if interrupts_work {
        calls::abandon(agent, state, "the person sent a new message first");
        state.close_exchange("(paused to read a new message)");
        state.turn.progress.rounds = 0;
    } else {
        unanswered.push(state.turn.input.clone());
    }
    for follow_up in follow_ups {
        state.changes.push(Change::DropTurn(follow_up.id));
        state.turn.at = follow_up.at;
        state.turn.origin.join(follow_up.origin);
        unanswered.push(follow_up.input);
    }
    let mut input = merge(unanswered);
    // A turn with no text ends if its files cannot be taken, so a sticker would end the work for good.
    if let Input::Message { text, .. } = &mut input
        && interrupts_work
        && text.is_empty()
    {
        *text = "(sends this, and says nothing more)".into();
    }
    state.set_input(input);
    state.changes.push(Change::Origin(state.turn.origin.clone()));
    Next::Step
}

fn merge(messages: Vec<Input>) -> Input {
    let (mut texts, mut all_attachments, mut all_images) = (Vec::new(), Vec::new(), Vec::new());
    for message in messages {
        if let Input::Message { text, attachments, images } = message {
            texts.extend((!text.is_empty()).then_some(text));
            all_attachments.extend(attachments);
            all_images.extend(images);
        }
    }
    Input::Message { text: texts.join("\n"), attachments: all_attachments, images: all_images }
}

/// Returns once the request for `turn` should be given up, because its sender has quickly added a line.
pub(super) async fn quick_follow_up(agent: &Agent, conversation: &Conversation, turn: &Turn) {
    if !turn.can_be_steered || turn.progress.rounds > 0 {
        return pending().await;
    }
    loop {
        conversation.message_arrived().await;
        match agent.store.follow_ups(turn).await.unwrap_or_default().first() {
            None => {}
            Some(next)
                if next.at - turn.at <= QUICK_SUCCESSION && !conversation.activity.has_shown_text() =>
            {
                return;
            }
            Some(_) => break,
        }
    }
    pending().await
}
