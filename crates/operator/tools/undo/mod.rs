//! The tool behind the chat commands `changes`, `undo` and `redo`. No model is offered it.

use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::store::{TurnId, UndoAction};
use crate::workspace::{Failure, FailureKind, Outcome};

/// Its name and its arguments, which permission rules and sandbox rules may use.
pub(super) fn signature() -> (&'static str, Vec<&'static str>) {
    (Undo::NAME, vec!["action"])
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Undo {
    pub(crate) action: UndoAction,
    /// The dashboard names the turn. A chat command means the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) turn: Option<TurnId>,
}

impl Tool for Undo {
    const NAME: &str = "undo";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        None
    }

    fn effect(&self) -> Effect {
        if self.action == UndoAction::Changes { Effect::ReadsOnly } else { Effect::WritesFiles }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    fn describe(&self) -> String {
        self.label()
    }

    fn label(&self) -> String {
        self.action.words().into()
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        if context.config.agent.undo_bytes.is_none() {
            return Err(FailureKind::Unavailable.because("undo is turned off: agents.defaults.undo_mb is 0"));
        }
        context.in_workspace(self, |workspace| workspace.undo(self.action, self.turn)).await
    }
}
