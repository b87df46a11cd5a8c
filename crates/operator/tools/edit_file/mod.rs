//! The tool `edit_file`.

use operator_sandbox::Workspace as Files;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::describe;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome};

/// Replace a piece of text in a file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EditFile {
    /// The file, relative to the workspace.
    pub(crate) path: String,
    /// The text to replace, which must occur exactly once unless replace_all is set.
    old_text: String,
    /// The text to put in its place.
    new_text: String,
    /// Replace every occurrence.
    #[serde(skip_serializing_if = "Option::is_none")]
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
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
        let (old, new) = (describe::preview(&self.old_text), describe::preview(&self.new_text));
        let all = if self.replace_all == Some(true) { " all" } else { "" };
        format!("edit_file {}\nreplace{all}: {old}\nwith: {new}", describe::one_line(&self.path))
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.write_files(self, self.new_text.len().saturating_sub(self.old_text.len()), edit).await
    }
}

fn edit(
    EditFile { path, old_text, new_text, replace_all }: EditFile,
    files: &Files,
) -> Result<Outcome, Failure> {
    if replace_all == Some(true) {
        let count = files.edit_all(&path, &old_text, &new_text)?;
        return Ok(Outcome::Text(format!(
            "Edited {path} in {count} place{}.",
            if count == 1 { "" } else { "s" }
        )));
    }
    files.edit(&path, &old_text, &new_text)?;
    Ok(Outcome::Text(format!("Edited {path}.")))
}
