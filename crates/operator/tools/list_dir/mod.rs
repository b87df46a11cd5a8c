//! The tool `list_dir`.

use operator_sandbox::Workspace as Files;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{DirEntry, EntryKind, Failure, Outcome};

const MAX_ENTRIES: usize = 500;

/// List a folder.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ListDir {
    /// The folder; the workspace by default.
    #[serde(default = "workspace_root")]
    pub(crate) path: String,
}

impl Tool for ListDir {
    const NAME: &str = "list_dir";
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

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.read_files(self, list).await
    }
}

fn workspace_root() -> String {
    ".".into()
}

fn list(ListDir { path }: ListDir, files: &Files) -> Result<Outcome, Failure> {
    let listing = files.list(&path, MAX_ENTRIES)?;
    let entries = listing.entries.into_iter().map(|entry| DirEntry {
        kind: if entry.is_dir { EntryKind::Directory } else { EntryKind::File },
        modified_at: jiff::Timestamp::try_from(entry.modified).unwrap_or_default().to_string(),
        name: entry.name,
        path: entry.path,
        size: entry.size,
    });
    Ok(Outcome::Listing { entries: entries.collect(), truncated: listing.truncated })
}
