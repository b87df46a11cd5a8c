//! Reads what a workspace adds to the system prompt, when a gateway asks its worker. No model is offered it.

use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Instructions {
    memory: bool,
    /// The path of one person's memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    person: Option<String>,
}

impl Tool for Instructions {
    const NAME: &str = "instructions";
    const RUNS_ON_WORKER: bool = true;
    const CAN_BE_TURNED_OFF: bool = false;

    fn offer() -> Option<Offer> {
        None
    }

    fn effect(&self) -> Effect {
        Effect::ReadsOnly
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    fn judged_as(&self) -> &str {
        "read_file"
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.in_workspace(self, |workspace| workspace.instructions(self.memory, self.person.clone())).await
    }
}
