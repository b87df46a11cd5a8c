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
        let (tool, growth) = (self.clone(), self.new_text.len().saturating_sub(self.old_text.len()));
        context
            .in_workspace(self, |workspace| async move {
                let mut places = 1;
                if tool.replace_all == Some(true) && growth > 0 {
                    let tool = tool.clone();
                    places = workspace.write_files(0, move |files| Ok(count_places(&tool, files))).await?;
                }
                workspace.write_files(growth.saturating_mul(places), move |files| edit(tool, files)).await
            })
            .await
    }
}

/// For the quota. What is wrong with the file or the text is reported by the edit itself.
fn count_places(EditFile { path, old_text, .. }: &EditFile, files: &Files) -> usize {
    const MAX_BYTES: u64 = 10 << 20;
    match files.load(path, MAX_BYTES) {
        Ok(bytes) if !old_text.is_empty() => String::from_utf8_lossy(&bytes).matches(old_text).count().max(1),
        _ => 1,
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
