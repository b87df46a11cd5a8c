//! A document from the web, which goes to its parser through a file.

use std::fs::File;
use std::io;
use std::path::Path;

use operator_documents::Kind;
use tokio::io::AsyncWriteExt;

use crate::workspace::{Failure, FailureKind};

const MAX_BYTES: usize = 20 << 20;

/// Servers often mislabel a PDF. Any other ZIP archive would be downloaded for nothing.
pub(super) fn is_document(start: &[u8], content_type: &str) -> bool {
    match Kind::of(start) {
        Some(Kind::Pdf) => true,
        Some(Kind::Office) => content_type.contains("officedocument"),
        _ => false,
    }
}

/// A download in a file that has no name, so that not even a crash leaves it behind.
pub(super) struct Download {
    file: tokio::fs::File,
    size: usize,
}

impl Download {
    pub(super) async fn create(folder: &Path) -> Result<Self, Failure> {
        let folder = folder.to_owned();
        let file = tokio::task::spawn_blocking(|| tempfile::tempfile_in(folder)).await;
        Ok(Self { file: file.map_err(io::Error::from).flatten().map_err(unsaved)?.into(), size: 0 })
    }

    pub(super) async fn add(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.size += bytes.len();
        if self.size > MAX_BYTES {
            let why = format!("the document is too large: the limit is {} MB", MAX_BYTES >> 20);
            return Err(FailureKind::TooLarge.because(why));
        }
        self.file.write_all(bytes).await.map_err(unsaved)
    }

    pub(super) async fn finish(mut self) -> Result<File, Failure> {
        self.file.flush().await.map_err(unsaved)?;
        Ok(self.file.into_std().await)
    }
}

fn unsaved(error: io::Error) -> Failure {
    FailureKind::Unavailable.because(format!("the document could not be saved: {error}"))
}
