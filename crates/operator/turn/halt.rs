//! Ending a turn that must not go on.

use super::{Agent, Next, Run};
use crate::store::Turn;

/// A turn that takes the daemon down must not do so for ever.
const MAX_RECOVERIES: i64 = 3;

#[derive(Clone, Copy)]
pub(crate) enum Halt {
    Stopped,
    CrashedTooOften,
    /// The sender left `allow_from` while the turn waited.
    SenderRemoved,
}

impl Halt {
    /// For a turn that was just loaded. None if it may go on.
    pub(crate) fn of(turn: &Turn, sender_is_heard: bool) -> Option<Self> {
        if turn.stopped {
            Some(Self::Stopped)
        } else if !sender_is_heard {
            Some(Self::SenderRemoved)
        } else {
            (turn.recoveries >= MAX_RECOVERIES).then_some(Self::CrashedTooOften)
        }
    }
}

impl Run<'_> {
    pub(crate) async fn halt(&mut self, agent: &Agent, halt: Halt) -> Next {
        let (cause, explanation) = match halt {
            // The command `stop` has answered already.
            Halt::Stopped => ("the turn was stopped", Vec::new()),
            Halt::CrashedTooOften => {
                let why = format!(
                    "I gave up: I was interrupted {MAX_RECOVERIES} times while working on this. My log may say why."
                );
                ("the turn was interrupted too often", self.failure(&why))
            }
            Halt::SenderRemoved => {
                let (sender, address) = (self.turn.sender.key(), &self.turn.address);
                tracing::warn!("{address}: dropping a turn of {sender}, who is no longer in allow_from");
                self.forget_unanswered();
                // A job would repeat this each time that it is due.
                let why =
                    "I dropped a request, since its sender is no longer allowed to use me (`allow_from`).";
                (
                    "its sender is no longer allowed",
                    if self.is_scheduled() { Vec::new() } else { self.failure(why) },
                )
            }
        };
        let mut replies = self.abandon_calls(agent, cause);
        replies.extend(explanation);
        self.end(agent, &format!("({cause})"), replies).await
    }
}
