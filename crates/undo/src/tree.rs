//! Reads the workspace by directory handle, without ever following a symlink.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::entry::{Content, NO_STAMP, Omission, Owner, Stamp, State};
use crate::path::{RelPath, names, shared_depth};

pub(crate) const MAX_FILE_BYTES: u64 = 100_000_000;

/// On Linux a handle needs no permission on the file itself.
#[cfg(target_os = "linux")]
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
const HANDLE: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// In a deep tree, only this many of the deepest handles stay open, and one in this many above them.
const OPEN_HANDLES: usize = 64;

/// The handles from the workspace down to the folder that was used last.
pub(crate) struct Tree {
    root: OwnedFd,
    path: Vec<u8>,
    handles: Vec<Option<OwnedFd>>,
}

impl Tree {
    pub(crate) fn open(workspace: &Path) -> io::Result<Self> {
        let root = fs::open(workspace, HANDLE | OFlags::DIRECTORY, Mode::empty())?;
        Ok(Self { root, path: Vec::new(), handles: Vec::new() })
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { root: self.root.try_clone()?, path: Vec::new(), handles: Vec::new() })
    }

    /// Opens the folder whose [`RelPath`] has these bytes.
    pub(crate) fn folder(&mut self, path: &[u8]) -> rustix::io::Result<BorrowedFd<'_>> {
        if self.path != path {
            self.handles.truncate(shared_depth(&self.path, path));
            while self.handles.pop_if(|handle| handle.is_none()).is_some() {}
            self.path.truncate(names(path).take(self.handles.len()).map(|name| name.len() + 1).sum());
            for name in names(path).skip(self.handles.len()) {
                let flags = HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW;
                self.handles.push(Some(fs::openat(self.deepest(), name, flags, Mode::empty())?));
                self.path.push(0);
                self.path.extend(name);
                let far_above = self.handles.len().checked_sub(OPEN_HANDLES);
                if let Some(level) = far_above.filter(|level| level % OPEN_HANDLES != 0) {
                    self.handles[level] = None;
                }
            }
        }
        Ok(self.deepest())
    }

    fn deepest(&self) -> BorrowedFd<'_> {
        self.handles.last().and_then(Option::as_ref).unwrap_or(&self.root).as_fd()
    }

    /// Returns `None` if nothing is there, or if a parent is not a folder.
    pub(crate) fn status(&mut self, path: &RelPath) -> io::Result<Option<Status>> {
        if path.is_root() {
            return Ok(Some(Status::of(&self.root)?));
        }
        match self.folder(path.parent()) {
            Ok(folder) => Status::at(folder, path.name()),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The names in a folder, in reverse order.
    pub(crate) fn list(&mut self, path: &RelPath) -> io::Result<Vec<Box<[u8]>>> {
        let mut names = self.names(path)?.collect::<Result<Vec<_>, _>>()?;
        names.sort_unstable_by(|one, other| other.cmp(one));
        Ok(names)
    }

    /// The names in a folder, in the file system's order.
    pub(crate) fn names(
        &mut self,
        path: &RelPath,
    ) -> io::Result<impl Iterator<Item = io::Result<Box<[u8]>>> + use<>> {
        let entries = fs::Dir::new(reopen(self.folder(path.bytes())?)?)?;
        let names = entries.map(|entry| Ok(Box::from(entry?.file_name().to_bytes())));
        Ok(names.filter(|name: &io::Result<Box<[u8]>>| !matches!(name.as_deref(), Ok(b"." | b".."))))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub(crate) kind: FileType,
    pub(crate) mode: u32,
    pub(crate) owner: Owner,
    pub(crate) size: u64,
    links: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between platforms")]
impl From<fs::Stat> for Status {
    fn from(stat: fs::Stat) -> Self {
        Self {
            kind: FileType::from_raw_mode(stat.st_mode),
            mode: stat.st_mode as u32 & 0o7777,
            owner: Owner { user: stat.st_uid, group: stat.st_gid },
            size: stat.st_size as u64,
            links: stat.st_nlink as u64,
            inode: stat.st_ino as u64,
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

impl Status {
    fn of(handle: impl AsFd) -> io::Result<Self> {
        Ok(fs::fstat(handle)?.into())
    }

    pub(crate) fn at(folder: BorrowedFd, name: &[u8]) -> io::Result<Option<Self>> {
        match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat.into())),
            Err(Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives [`NO_STAMP`] for a file that changed so shortly before `now` that it could change again with the same times.
    pub(crate) fn stamp(&self, now: Duration) -> Stamp {
        let (seconds, nanoseconds) = self.changed;
        // Whole seconds mean a file system that keeps no finer times. The kernel's tick is at most 10 ms.
        let tick = Duration::from_millis(if nanoseconds == 0 { 2020 } else { 20 });
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        if changed.abs_diff(now) <= tick || (changed > now && changed - now < Duration::from_secs(3600)) {
            return NO_STAMP;
        }
        let times = [self.modified.0, self.modified.1, seconds, nanoseconds].map(i64::cast_unsigned);
        let mut hasher = DefaultHasher::new();
        [times, [self.inode, self.size, self.mode.into(), self.links]].as_flattened().hash(&mut hasher);
        hasher.finish().to_le_bytes()
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.inode, self.size, self.mode, self.modified).hash(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn omitted(&self, why: Omission) -> State {
        State::Omitted { why, fingerprint: self.fingerprint() }
    }

    /// The full state of the entry that has this status. `read` gets a regular file and its size.
    pub(crate) fn state(
        &self,
        folder: BorrowedFd,
        name: &[u8],
        read: impl FnOnce(&mut File, u64) -> io::Result<Option<Content>>,
    ) -> io::Result<State> {
        let Self { mode, owner, .. } = *self;
        let state = match self.kind {
            FileType::Directory => Some(State::Folder { mode, owner }),
            FileType::Symlink => {
                let target = fs::readlinkat(folder, name, Vec::new()).ok();
                target.map(|target| State::Symlink { target: target.into_bytes(), owner })
            }
            FileType::RegularFile if self.size > MAX_FILE_BYTES => Some(self.omitted(Omission::TooLarge)),
            FileType::RegularFile => match open_file(folder, name) {
                Ok((mut file, opened)) => read(&mut file, opened.size)?.map(|content| State::File {
                    mode: opened.mode,
                    owner: opened.owner,
                    content,
                }),
                Err(_) => None,
            },
            _ => Some(State::Omitted { why: Omission::Special, fingerprint: 0 }),
        };
        Ok(state.unwrap_or_else(|| self.omitted(Omission::Unreadable)))
    }

    /// Like [`Self::state`], but reads a file of ours that has lost its read permission, by granting it for a moment.
    pub(crate) fn state_despite_mode(
        &self,
        folder: BorrowedFd,
        name: &[u8],
        mut read: impl FnMut(&mut File, u64) -> io::Result<Option<Content>>,
    ) -> io::Result<State> {
        let state = self.state(folder, name, &mut read)?;
        if state.omission() == Some(Omission::Unreadable)
            && let Ok((mut file, Self { mode, owner, size, .. })) = open_despite_mode(folder, name)
            && let Some(content) = read(&mut file, size)?
        {
            return Ok(State::File { mode, owner, content });
        }
        Ok(state)
    }
}

fn open_file(folder: BorrowedFd, name: &[u8]) -> io::Result<(File, Status)> {
    // A pipe may have been swapped in, and opening it must not block.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(fs::openat(folder, name, flags, Mode::empty())?);
    let status = Status::of(&file)?;
    if status.kind == FileType::RegularFile { Ok((file, status)) } else { Err(Errno::INVAL.into()) }
}

fn open_despite_mode(folder: BorrowedFd, name: &[u8]) -> io::Result<(File, Status)> {
    let handle = fs::openat(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
    let status = Status::of(&handle)?;
    // A second link may lie outside the workspace.
    if status.kind != FileType::RegularFile || status.links != 1 || status.mode & 0o400 != 0 {
        return Err(Errno::ACCESS.into());
    }
    set_mode(handle.as_fd(), status.mode | 0o400)?;
    let file = File::open(proc_path(handle.as_fd()));
    set_mode(handle.as_fd(), status.mode)?;
    Ok((file?, status))
}

/// Opens a folder for reading, given its handle.
pub(crate) fn reopen(folder: BorrowedFd) -> rustix::io::Result<OwnedFd> {
    fs::openat(folder, c".", OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

pub(crate) fn set_mode(handle: BorrowedFd, mode: u32) -> io::Result<()> {
    let mode = Mode::from_raw_mode(mode as _);
    match reopen(handle) {
        Ok(folder) => Ok(fs::fchmod(folder, mode)?),
        // `fchmod` refuses a bare handle, and this is the one way around it that follows no symlink.
        Err(_) => Ok(fs::chmod(proc_path(handle), mode)?),
    }
}

/// Gives a new folder or symlink its owner. Only root can give a file away, so a failure is normal.
#[cfg(target_os = "linux")]
pub(crate) fn set_owner(folder: BorrowedFd, name: &[u8], owner: Owner) {
    // A hard link to something outside may have been swapped in.
    if let Ok(handle) = fs::openat(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())
        && Status::of(&handle).is_ok_and(|status| status.kind == FileType::Directory || status.links == 1)
    {
        let (user, group) =
            (fs::Uid::from_raw_unchecked(owner.user), fs::Gid::from_raw_unchecked(owner.group));
        _ = fs::chownat(handle, c"", Some(user), Some(group), AtFlags::EMPTY_PATH);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn set_owner(_: BorrowedFd, _: &[u8], _: Owner) {}

fn proc_path(handle: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", handle.as_raw_fd())
}
