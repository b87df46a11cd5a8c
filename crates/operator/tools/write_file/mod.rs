//! The tool `write_file`.

use operator_sandbox::Workspace as Files;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

/// Create or replace a file, making its folders.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct WriteFile {
    /// The file, relative to the workspace.
    pub(crate) path: String,
    /// The whole text.
    pub(crate) content: String,
}

impl Tool for WriteFile {
    const NAME: &str = "write_file";
    const RUNS_ON_WORKER: bool = true;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::WritesFiles
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Path
    }

    fn describe(&self) -> String {
        describe::new_content(Self::NAME, &self.path, &self.content)
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.write_files(self, self.content.len(), write).await
    }
}

fn write(WriteFile { path, content }: WriteFile, files: &Files) -> Result<Outcome, Failure> {
    files.write(&path, content.as_bytes())?;
    Ok(Outcome::Text(format!("Wrote {} bytes to {path}.", content.len())))
}
