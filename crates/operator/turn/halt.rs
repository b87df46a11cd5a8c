//! Ending a turn that must not go on.

use super::agent::Agent;
use super::state::{Next, TurnState};
use super::{calls, prompt};
use crate::config::Config;
use crate::store::Turn;

/// A turn that crashes the daemon must not do so for ever.
const MAX_RECOVERIES: i64 = 3;

#[derive(Clone, Copy)]
pub(super) enum Halt {
    Stopped,
    CrashedTooOften,
    /// It came from a backup, and may have gone on after that was made.
    Restored,
    /// The sender left `allow_from` while the turn waited.
    SenderRemoved,
}

impl Halt {
    /// For a turn that was just loaded. None if it may go on.
    pub(super) fn of(turn: &Turn, config: &Config) -> Option<Self> {
        // The terminal has no settings, and a channel that has just lost them has removed nobody.
        let is_allowed = config.channel(&turn.address.channel).is_none_or(|settings| {
            settings.allow_from.admits(&turn.sender.id, turn.sender.username.as_deref())
        });
        if turn.stopped {
            Some(Self::Stopped)
        } else if turn.is_restored {
            Some(Self::Restored)
        } else if !is_allowed && !turn.sender.is_dashboard() {
            Some(Self::SenderRemoved)
        } else {
            (turn.recoveries >= MAX_RECOVERIES).then_some(Self::CrashedTooOften)
        }
    }

    fn cause(self) -> &'static str {
        match self {
            Self::Stopped => "the turn was stopped",
            Self::CrashedTooOften => "the turn was interrupted too often",
            Self::Restored => {
                "the turn was interrupted by a restore from a backup, and may have gone on before that"
            }
            Self::SenderRemoved => "its sender is no longer allowed",
        }
    }
}

pub(super) fn end_turn(agent: &Agent, state: &mut TurnState<'_>, halt: Halt) -> Next {
    state.add_opening(&agent.config);
    calls::abandon(agent, state, halt.cause());
    match halt {
        // The command `stop` has answered already.
        Halt::Stopped => {}
        Halt::CrashedTooOften => state.say_failure(&format!(
            "I gave up: I was interrupted {MAX_RECOVERIES} times while working on this. My log may say why."
        )),
        Halt::Restored => state.say_failure(
            "I was restored from a backup that was made while I worked on a request here, so that work counts as \
             interrupted. It may have been done in whole or in part, and I have not run anything again.",
        ),
        Halt::SenderRemoved => {
            tracing::warn!("dropping a turn of {}, who is no longer in allow_from", state.turn.sender.key());
            // A chat command has added nothing to the history.
            if prompt::opening(&agent.config, &state.turn).is_some() {
                state.forget_unanswered();
            }
            // A job would repeat this each time that it is due.
            if !state.is_automatic() {
                state.say_failure(
                    "I dropped a request, since its sender is no longer allowed to use me.\nFor my owner: the list is `allow_from`.",
                );
            }
        }
    }
    state.end_with_note(&format!("({})", halt.cause()))
}
