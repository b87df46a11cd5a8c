//! Listing folders and walking trees, by handle and never through a symlink.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, Stat, statat};

use super::deadline::Deadline;
use super::{Access, FileError, Place, Workspace, at, open_folder, place};
use crate::system::TMP;

/// Each level holds a handle open.
const MAX_DEPTH: usize = 128;
/// Bounds the memory that the names of a folder and of those above it take together.
const MAX_NAMES: usize = 200_000;
/// How many names a folder may have even when those above it have used up `MAX_NAMES`.
const MIN_NAMES: usize = 500;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    pub entries: Vec<Entry>,
    pub truncated: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    pub name: String,
    /// Relative to the workspace, or absolute outside it.
    pub path: String,
    pub is_dir: bool,
    pub size: u64,
    pub modified: SystemTime,
}

impl Workspace {
    /// The first `max` entries by name, less those that may not be read.
    pub fn list(&self, path: &str, max: usize) -> Result<Listing, FileError> {
        let listing = match self.admit(path, Access::Read) {
            Err(_) if self.follows_sandbox && self.is_above_readable(Path::new(path)) => {
                self.list_where(Path::new(path), max, |entry| self.leads_to_readable(entry))
            }
            target => self.list_where(&target?, max, |entry| self.refusal(entry, Access::Read).is_none()),
        };
        listing.map_err(at(path))
    }

    fn list_where(
        &self,
        target: &Path,
        max: usize,
        is_visible: impl Fn(&Path) -> bool,
    ) -> io::Result<Listing> {
        let folder = open_folder(target)?;
        let is_wanted = |name: &OsStr| is_visible(&target.join(name));
        let (first, truncated) = first_sorted(&folder, is_wanted, max, Deadline::start(self));
        let entries = first.iter().filter_map(|name| self.entry(&folder, target, name)).collect();
        Ok(Listing { entries, truncated })
    }

    fn entry(&self, folder: &OwnedFd, parent: &Path, name: &OsStr) -> Option<Entry> {
        let path = parent.join(name);
        let mut stat = lstat(folder, name)?;
        // The host's own `/tmp` is not the one that commands see.
        if FileType::from_raw_mode(stat.st_mode) == FileType::Symlink || path == Path::new(TMP) {
            stat = self.behind_symlink(&path).unwrap_or(stat);
        }
        Some(Entry {
            name: name.to_string_lossy().into_owned(),
            path: self.display(&path),
            is_dir: is_dir(&stat),
            size: stat.st_size as u64,
            // A command can set any time; the callers' calendars end with the year 9999.
            modified: SystemTime::UNIX_EPOCH
                + Duration::from_secs(stat.st_mtime.clamp(0, 253_402_000_000) as u64),
        })
    }

    fn behind_symlink(&self, symlink: &Path) -> Option<Stat> {
        let place = Place::find(&self.admit(symlink.to_str()?, Access::Read).ok()?).ok()?;
        lstat(&place.folder, &place.name)
    }
}

pub(super) struct Found<'a> {
    pub(super) folder: &'a OwnedFd,
    pub(super) name: &'a OsStr,
    pub(super) path: &'a Path,
    pub(super) stat: &'a Stat,
}

pub(super) enum Next {
    Enter,
    Skip,
    Stop,
}

pub(super) struct Walk<'a> {
    pub(super) deadline: Deadline<'a>,
    pub(super) visit: &'a mut dyn FnMut(Found) -> Next,
}

impl Walk<'_> {
    /// Visits the tree in order of name. Returns whether all of it was visited.
    pub(super) fn run(mut self, folder: &OwnedFd, path: &Path) -> bool {
        self.folder(folder, path, 0, MAX_NAMES) == ControlFlow::Continue(true)
    }

    fn folder(
        &mut self,
        folder: &OwnedFd,
        parent: &Path,
        depth: usize,
        room: usize,
    ) -> ControlFlow<(), bool> {
        let (names, mut partial) = first_sorted(folder, |_| true, room.max(MIN_NAMES), self.deadline);
        for name in &names {
            let Some(stat) = lstat(folder, name) else { continue };
            let path = parent.join(name);
            match (self.visit)(Found { folder, name, path: &path, stat: &stat }) {
                Next::Stop => return ControlFlow::Break(()),
                Next::Enter if is_dir(&stat) && depth == MAX_DEPTH => partial = true,
                Next::Enter if is_dir(&stat) => {
                    if let Ok(child) = place::open_folder(folder, name) {
                        partial |=
                            !self.folder(&child, &path, depth + 1, room.saturating_sub(names.len()))?;
                    }
                }
                Next::Enter | Next::Skip => {}
            }
        }
        ControlFlow::Continue(!partial)
    }
}

pub(super) fn is_dir(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

pub(super) fn lstat(folder: &OwnedFd, name: &OsStr) -> Option<Stat> {
    statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()
}

pub(super) fn names(folder: &OwnedFd) -> impl Iterator<Item = OsString> {
    let entries = Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
    entries
        .map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned())
        .filter(|name| name != "." && name != "..")
}

/// The `max` smallest of the wanted names, and whether there may be more.
fn first_sorted(
    folder: &OwnedFd,
    is_wanted: impl Fn(&OsStr) -> bool,
    max: usize,
    deadline: Deadline,
) -> (BTreeSet<OsString>, bool) {
    let (mut first, mut more) = (BTreeSet::new(), false);
    for name in names(folder) {
        if deadline.has_passed() {
            return (first, true);
        } else if is_wanted(&name) {
            first.insert(name);
            more |= first.len() > max && first.pop_last().is_some();
        }
    }
    (first, more)
}
