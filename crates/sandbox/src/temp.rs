//! A workspace's temporary folder, which lasts from one command to the next.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::system::{self, TMP};

const KEPT_UNUSED: Duration = Duration::from_secs(24 * 60 * 60);

/// The `TMPDIR` of a workspace's commands. It counts as in use while any clone of this value lives.
#[derive(Clone, Debug)]
pub struct TempFolder {
    path: PathBuf,
    pub(crate) replaces_tmp: bool,
    _lease: Option<Arc<Lease>>,
}

/// A shared lock on the folder above, which is out of the commands' reach. Its time is that of the last use.
#[derive(Debug)]
struct Lease(File);

impl TempFolder {
    /// Opens the folder of the workspace `name` below `parent`, creating both if need be. This blocks.
    /// `parent` must be the daemon's own, and its path short, since that of a Unix socket has 107 bytes.
    pub fn open(parent: &Path, name: &str) -> io::Result<TempFolder> {
        if Path::new(name).file_name() != Some(name.as_ref()) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{name:?} is not a plain file name"),
            ));
        }
        let outer = parent.join(name);
        let lease = Lease::take(&outer)?;
        let path = outer.canonicalize()?.join("tmp");
        DirBuilder::new().recursive(true).create(&path)?;
        // A command may have changed the mode.
        fs::set_permissions(&path, Permissions::from_mode(0o700))?;
        Ok(TempFolder { path, replaces_tmp: false, _lease: Some(Arc::new(lease)) })
    }

    /// `/tmp` itself, for the only workspace of a daemon whose unit or image declares it private.
    /// This fails while the daemon keeps its own temporary files there.
    pub fn declared_tmp() -> io::Result<TempFolder> {
        let path = Path::new(TMP).canonicalize()?;
        if std::env::temp_dir().canonicalize()?.starts_with(&path) {
            return Err(io::Error::other(
                "commands cannot have /tmp while the daemon uses it; set the daemon's TMPDIR to another folder",
            ));
        }
        Ok(TempFolder { path, replaces_tmp: false, _lease: None })
    }

    /// Makes it appear as `/tmp` too. For commands, that takes [`Sandbox::can_replace_tmp`](crate::Sandbox::can_replace_tmp).
    pub fn replacing_tmp(self) -> TempFolder {
        TempFolder { replaces_tmp: true, ..self }
    }

    /// The canonical path, as the daemon sees it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the folders below `parent` that have been unused for a day. This blocks.
    pub fn remove_unused(parent: &Path) {
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED);
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
                && lock.metadata().and_then(|found| found.modified()).is_ok_and(is_old)
            {
                remove_tree(&entry.path());
            }
        }
    }
}

impl Lease {
    fn take(folder: &Path) -> io::Result<Lease> {
        loop {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let lock = File::open(folder)?;
            lock.lock_shared()?;
            // It may have been removed while this waited for the lock.
            let locked = lock.metadata()?.ino();
            if folder.metadata().is_ok_and(|found| found.ino() == locked) {
                lock.set_modified(SystemTime::now())?;
                return Ok(Lease(lock));
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = self.0.set_modified(SystemTime::now());
    }
}

/// The programs cope with what `remove_dir_all` does not: any depth, and folders made read-only.
pub(crate) fn remove_tree(folder: &Path) {
    let run = |program: &str, options: &[&str]| {
        let mut command = Command::new(program);
        command.args(options).arg(folder);
        command.env("PATH", system::PATH).stdin(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    };
    _ = fs::remove_dir(folder).is_ok()
        || run("rm", &["-rf"])
        || (run("chmod", &["-R", "u+rwx"]) && run("rm", &["-rf"]));
}
