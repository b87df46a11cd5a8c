//! The tool `grep`.

use operator_sandbox::Workspace as Files;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Match, Outcome};

const MAX_MATCHES: usize = 200;

/// Search the text of files. Skips what .gitignore ignores, virtual environments and node_modules, unless path is in them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Grep {
    /// A regular expression.
    pub(crate) pattern: String,
    /// A file or folder; the workspace by default.
    #[serde(default = "workspace_root")]
    pub(crate) path: String,
    /// A glob for file names.
    pub(crate) include: Option<String>,
    /// The HTTP API always sets this, and a model never does.
    #[schemars(skip)]
    pub(crate) max_results: Option<usize>,
}

impl Tool for Grep {
    const NAME: &str = "grep";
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
        context.read_files(self, search).await
    }
}

fn workspace_root() -> String {
    ".".into()
}

fn search(Grep { pattern, path, include, max_results }: Grep, files: &Files) -> Result<Outcome, Failure> {
    let max = max_results.unwrap_or(MAX_MATCHES).min(MAX_MATCHES);
    // The HTTP API searches every file, as it did when it was released.
    let grep = if max_results.is_some() { Files::grep } else { Files::grep_project };
    let found = grep(files, &pattern, &path, include.as_deref(), max)?;
    let matches = found.matches.into_iter().map(|each| Match {
        file: each.file,
        line: each.line,
        content: each.content,
    });
    Ok(Outcome::Matches { matches: matches.collect(), truncated: found.truncated, notes: found.notes })
}
