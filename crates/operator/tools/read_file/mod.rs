//! The tool `read_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

/// Read a text file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReadFile {
    /// The file, relative to the workspace.
    pub(crate) path: String,
    /// The first line, counted from 1.
    offset: Option<u64>,
    /// The number of lines.
    limit: Option<u64>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::ReadsOnly
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Path
    }

    fn describe(&self) -> String {
        describe::arguments(self)
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context
            .read_files(self, |Self { path, offset, limit }, files| {
                Ok(Outcome::Text(files.read(&path, offset, limit)?))
            })
            .await
    }
}
