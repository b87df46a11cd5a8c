//! Lock files in the state folder, which tell the processes of one machine about each other.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};

pub(super) fn private_file(folder: &Path, name: &str) -> std::io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    File::options().write(true).create(true).truncate(false).mode(0o600).open(folder.join(name))
}

/// Holds the lock `name` until the file is dropped or the process dies. None if another process has it.
pub(crate) fn lock(state_dir: &Path, name: &str) -> Result<Option<File>> {
    let file = private_file(state_dir, &format!("{name}.lock"))
        .with_context(|| format!("cannot write in the state folder {}", state_dir.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock the state folder"),
    }
}

/// Takes the lock of every process that may use the folder. It fails if one of them is running.
pub(super) fn lock_all(state_dir: &Path) -> Result<Vec<File>> {
    let held = |name: &str, who: &str| {
        lock(state_dir, name)?
            .with_context(|| format!("{who} is running on {}; stop it first", state_dir.display()))
    };
    let mut locks = vec![held("gateway", "a gateway")?];
    for entry in std::fs::read_dir(state_dir)? {
        let name = entry?.file_name();
        if let Some(name) = name.to_str().and_then(|name| name.strip_suffix(".lock"))
            && name != "gateway"
        {
            locks.push(held(name, "a worker or a terminal chat")?);
        }
    }
    Ok(locks)
}
