//! Saves a file from the chat under `inbox/`. No model is offered it.

use std::sync::Arc;

use operator_sandbox::safe_file_name;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Arguments, Context, Effect, Subject, Tool};
use crate::workspace::{Failure, INBOX, Outcome};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Receive {
    pub(crate) name: String,
    #[serde(with = "crate::workspace::base64_bytes")]
    pub(crate) bytes: Arc<Vec<u8>>,
}

impl Tool for Receive {
    const NAME: &str = "receive";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        None
    }

    fn effect(&self) -> Effect {
        Effect::WritesFiles
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Path
    }

    fn judged_as(&self) -> &str {
        "write_file"
    }

    fn arguments(&self) -> Arguments {
        let path = format!("{INBOX}/{}", safe_file_name(&self.name));
        Arguments::from_iter([("path".into(), path.into()), ("size".into(), self.bytes.len().into())])
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.workspace.receive(&self.name, Arc::clone(&self.bytes)).await
    }
}
