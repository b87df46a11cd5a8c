//! Files that are held by a handle, and the judgement of whether such a file was granted.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, StatxFlags};
use rustix::io::{Errno, Result};

/// A file held by a handle, so that its meaning can no longer change.
pub(super) struct Pinned(OwnedFd);

impl Pinned {
    pub(super) fn at(path: &Path, flags: OFlags) -> Result<Pinned> {
        fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(Pinned)
    }

    /// Another command may have put a symlink into a real path since it was judged.
    pub(super) fn exactly(real: &Path) -> Result<Pinned> {
        let file = Pinned::at(real, OFlags::empty())?;
        if file.real_path()? == real { Ok(file) } else { Err(Errno::LOOP) }
    }

    /// An entry of this folder. A symlink is not followed.
    pub(super) fn child(&self, name: &OsStr) -> Result<Pinned> {
        fs::openat(self, name, OFlags::NOFOLLOW | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(Pinned)
    }

    /// A path that leads to this very file, even if it is a symlink.
    pub(super) fn handle(&self) -> String {
        format!("{}/{}", super::DESCRIPTORS, self.0.as_raw_fd())
    }

    pub(super) fn real_path(&self) -> Result<PathBuf> {
        Ok(OsString::from_vec(fs::readlink(self.handle(), Vec::new())?.into_bytes()).into())
    }

    pub(super) fn reopen(&self, flags: OFlags) -> Result<OwnedFd> {
        fs::open(self.handle(), flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
    }

    pub(super) fn is_dir(&self) -> bool {
        self.is(FileType::Directory)
    }

    pub(super) fn is_symlink(&self) -> bool {
        self.is(FileType::Symlink)
    }

    fn is(&self, kind: FileType) -> bool {
        fs::fstat(self).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == kind)
    }

    fn mount_id(&self) -> Result<u64> {
        Ok(fs::statx(self, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
    }
}

impl AsFd for Pinned {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Granted files and folders, by their real paths.
pub(super) struct Granted(Vec<Grant>);

struct Grant {
    path: PathBuf,
    /// Set within a replaced folder. The host's files there have the same paths as the command's, and the
    /// launcher's own links in `/proc` still lead to them.
    mount_id: Option<u64>,
}

impl Granted {
    pub(super) fn new<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, replaced: &[&Path]) -> Granted {
        let grant = |path: &PathBuf| {
            let is_replaced = replaced.iter().any(|folder| path.starts_with(folder));
            let mount_id = is_replaced.then(|| Pinned::exactly(path)?.mount_id()).transpose().ok()?;
            Some(Grant { path: path.clone(), mount_id })
        };
        Granted(paths.into_iter().filter_map(grant).collect())
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|grant| grant.path.as_path())
    }

    /// Pins the file at `path`. One that is not granted gives the error `refusal`.
    pub(super) fn pin(&self, path: &Path, flags: OFlags, refusal: Errno) -> Result<Pinned> {
        let file = Pinned::at(path, flags)?;
        let real = file.real_path()?;
        let holds = |grant: &Grant| {
            real.starts_with(&grant.path) && grant.mount_id.is_none_or(|id| file.mount_id() == Ok(id))
        };
        if self.0.iter().any(holds) { Ok(file) } else { Err(refusal) }
    }
}
