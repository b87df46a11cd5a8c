//! What a worker tells gateways about the folders of its workspaces.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::outcome::{Failure, FailureKind};
use super::{WorkspaceId, Workspaces};

/// The names must fit into one answer.
const MAX_LISTED: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Folder {
    Missing,
    Empty,
    HasFiles,
}

impl Folder {
    fn at(path: &Path) -> io::Result<Self> {
        match path.read_dir().map(|mut entries| entries.next()) {
            Ok(Some(_)) => Ok(Self::HasFiles),
            Ok(None) => Ok(Self::Empty),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::Missing),
            Err(error) => Err(error),
        }
    }
}

impl Workspaces {
    pub(crate) async fn folder(&self, id: &WorkspaceId) -> Result<Folder, Failure> {
        let path = self.root(id);
        read_off_runtime(move || Folder::at(&path)).await
    }

    pub(crate) async fn make_folder(&self, id: &WorkspaceId) -> Result<Folder, Failure> {
        self.host.with_files(id, |_| Ok(())).await?;
        self.folder(id).await
    }

    /// The ids of this worker's workspaces that are not empty.
    pub(crate) async fn folders_with_files(&self) -> Result<Vec<String>, Failure> {
        let root = self.host.config.worker.root.clone();
        read_off_runtime(move || {
            let mut ids = Vec::new();
            if Folder::at(&root)? == Folder::Missing {
                return Ok(ids);
            }
            for entry in root.read_dir()? {
                let entry = entry?;
                let Some(id) = entry.file_name().to_str().and_then(WorkspaceId::parse) else { continue };
                // A folder that cannot be read may have files too.
                if entry.path().is_dir() && !matches!(Folder::at(&entry.path()), Ok(Folder::Empty)) {
                    ids.push(id.as_str().to_owned());
                }
                if ids.len() > MAX_LISTED {
                    return Err(io::Error::other(format!("it has more than {MAX_LISTED} workspaces")));
                }
            }
            Ok(ids)
        })
        .await
    }
}

async fn read_off_runtime<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let result = tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()));
    result.map_err(|error| FailureKind::Unavailable.because(format!("cannot read worker.root: {error}")))
}
