//! The tool `read_file`.

use std::fs::File;

use operator_documents::Kind;
use operator_sandbox::Workspace as Files;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, FailureKind, LocalWorkspace, Outcome, ReadScope};

/// Read a text, PDF, DOCX or XLSX file, or look at a PNG, JPEG, GIF or WebP image.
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

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.in_workspace(self, |workspace| self.read(workspace)).await
    }
}

/// What a first look at the file gives.
enum Opened {
    Text(String),
    ToParse(Kind, File),
}

impl ReadFile {
    async fn read(&self, workspace: LocalWorkspace<'_>) -> Result<Outcome, Failure> {
        let (Self { path, offset, limit }, tool, can_show_images) =
            (self, self.clone(), workspace.is_for_model());
        let unreadable = |why| FailureKind::Invalid.because(format!("cannot read {path}: {why}"));
        match workspace
            .read_files(ReadScope::Configured, move |files| tool.open(files, can_show_images))
            .await?
        {
            Opened::Text(text) => Ok(Outcome::Text(text)),
            Opened::ToParse(Kind::Image(_), file) => {
                let (width, height) = operator_documents::measure(&file).await.map_err(unreadable)?;
                Ok(Outcome::Image { path: path.clone(), width, height })
            }
            Opened::ToParse(_, file) => {
                let text = operator_documents::text(&file).await.map_err(unreadable)?;
                Ok(Outcome::Text(Files::read_lines(text.as_bytes(), path, *offset, *limit)?))
            }
        }
    }

    fn open(&self, files: &Files, can_show_images: bool) -> Result<Opened, Failure> {
        if let Ok((file, _)) = files.open_file(&self.path)
            && let Some(kind) = Kind::of_file(&file)
            && (can_show_images || !matches!(kind, Kind::Image(_)))
        {
            return Ok(Opened::ToParse(kind, file));
        }
        Ok(Opened::Text(files.read(&self.path, self.offset, self.limit)?))
    }
}
