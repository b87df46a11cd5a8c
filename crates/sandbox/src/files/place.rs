//! Opening a canonical path without following any symlink, so that what was judged is what is opened.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, mkdirat, openat, statat};
use rustix::io::Errno;

const MAX_SYMLINKS: usize = 40;
/// Passing through a folder must not need the right to list it.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;

/// Like `realpath`, but parts that do not exist yet are kept as written.
pub(super) fn canonical(path: &Path) -> PathBuf {
    canonical_through(path, &|path| path.into())
}

/// The same for a path in a command's view of the host. `on_host` says where each of its paths really is.
pub(super) fn canonical_through(path: &Path, on_host: &dyn Fn(&Path) -> PathBuf) -> PathBuf {
    let mut resolved = PathBuf::from("/");
    let mut symlinks_left = MAX_SYMLINKS;
    follow(
        &mut resolved,
        &std::path::absolute(path).unwrap_or_else(|_| path.into()),
        &mut symlinks_left,
        on_host,
    );
    on_host(&resolved)
}

fn follow(
    resolved: &mut PathBuf,
    path: &Path,
    symlinks_left: &mut usize,
    on_host: &dyn Fn(&Path) -> PathBuf,
) {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::RootDir | Component::Prefix(_) => resolved.push(part),
            Component::Normal(name) => {
                resolved.push(name);
                if *symlinks_left > 0
                    && let Ok(target) = fs::read_link(on_host(resolved))
                {
                    *symlinks_left -= 1;
                    resolved.pop();
                    follow(resolved, &target, symlinks_left, on_host);
                }
            }
        }
    }
}

/// A name in a folder that is held open.
pub(super) struct Place {
    pub(super) folder: OwnedFd,
    pub(super) name: OsString,
}

impl Place {
    pub(super) fn find(canonical: &Path) -> io::Result<Place> {
        Place::reach(canonical, false)
    }

    pub(super) fn with_parents(canonical: &Path) -> io::Result<Place> {
        Place::reach(canonical, true)
    }

    fn reach(canonical: &Path, make_parents: bool) -> io::Result<Place> {
        let flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open("/", flags, Mode::empty())?;
        for name in canonical.parent().into_iter().flatten().skip(1) {
            folder = match openat(&folder, name, flags, Mode::empty()) {
                Err(Errno::NOENT) if make_parents => match mkdirat(&folder, name, Mode::from_raw_mode(0o777))
                {
                    Ok(()) | Err(Errno::EXIST) => openat(&folder, name, flags, Mode::empty()),
                    Err(error) => Err(error),
                },
                opened => opened,
            }?;
        }
        Ok(Place { folder, name: canonical.file_name().unwrap_or(OsStr::new(".")).into() })
    }

    /// The regular file that is here, if anything is.
    pub(super) fn existing(&self) -> io::Result<Option<Stat>> {
        match statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => regular(stat?).map(Some),
        }
    }

    /// Looks first, since merely opening a device or a FIFO can have effects.
    pub(super) fn open_file(&self, flags: OFlags) -> io::Result<File> {
        self.existing()?;
        open_file(&self.folder, &self.name, flags)
    }
}

pub(super) fn open_file(folder: &OwnedFd, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = openat(folder, name, flags, Mode::from_raw_mode(0o666))?;
    regular(rustix::fs::fstat(&file)?)?;
    Ok(file.into())
}

pub(super) fn open_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?)
}

fn regular(stat: Stat) -> io::Result<Stat> {
    let what = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => return Ok(stat),
        FileType::Directory => return Err(io::ErrorKind::IsADirectory.into()),
        FileType::Symlink => "a symlink that loops or keeps changing",
        FileType::Fifo => "a FIFO (named pipe)",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, format!("not a regular file but {what}")))
}
