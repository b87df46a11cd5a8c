//! The tool `send_file`. It opens the file, and the turn commits it to the outbox with the call's result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, FailureKind, Outcome};

/// Send a workspace file to the chat. An image arrives as a picture.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SendFile {
    /// The file, relative to the workspace.
    pub(crate) path: String,
    /// Text to show with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caption: Option<String>,
}

impl Tool for SendFile {
    const NAME: &str = "send_file";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::ChangesChat
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Path
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let (path, max_bytes) = (&self.path, context.require_chat()?.max_upload);
        if max_bytes == 0 {
            return Err(FailureKind::Invalid.because("this chat platform takes no files from a bot"));
        }
        match context.workspace.open(path, max_bytes).await? {
            Outcome::File { size: 0, .. } => {
                Err(FailureKind::Invalid.because(format!("{path} is empty, and chats take no empty file")))
            }
            outcome => Ok(outcome),
        }
    }
}
