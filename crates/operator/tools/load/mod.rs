//! Reads a whole file, for a download over HTTP or for a gateway. No model is offered it.

use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) path: String,
    pub(crate) max_bytes: u64,
}

impl Tool for Load {
    const NAME: &str = "load";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        None
    }

    fn effect(&self) -> Effect {
        Effect::ReadsOnly
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Path
    }

    fn judged_as(&self) -> &str {
        "read_file"
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.workspace.open(&self.path, self.max_bytes).await
    }
}
