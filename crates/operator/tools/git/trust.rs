//! What is remembered about servers. It lives in the state folder, where no command can change it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::workspace::{Failure, FailureKind, WorkspaceId};

/// The file in which ssh keeps host keys.
pub(super) async fn known_hosts(state_dir: &Path) -> Result<PathBuf, Failure> {
    with_file(state_dir.join("git/known_hosts"), |path, _| path.canonicalize()).await
}

/// The origins that a request's token may go to from a workspace. `origin` joins them if a caller `named` it
/// by URL, or if it is the first.
pub(super) async fn origins(
    state_dir: &Path,
    workspace: &WorkspaceId,
    origin: String,
    named: bool,
) -> Result<Vec<String>, Failure> {
    with_file(state_dir.join("git/origins").join(workspace.as_str()), move |path, mut file| {
        file.lock()?;
        let mut origins: Vec<String> = fs::read_to_string(path)?.lines().map(String::from).collect();
        if (named || origins.is_empty()) && !origins.contains(&origin) {
            file.write_all(format!("{origin}\n").as_bytes())?;
            origins.push(origin);
        }
        Ok(origins)
    })
    .await
}

async fn with_file<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path, File) -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let task = tokio::task::spawn_blocking(move || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        work(&path, File::options().append(true).create(true).open(&path)?)
    });
    let done = task.await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| FailureKind::Unavailable.because(format!("cannot use the state folder: {error}")))
}
