//! Listing folders and walking trees, by handle and never through a symlink.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, Stat, statat};

use super::{Access, FileError, Place, Workspace, at, open_folder, place};

/// Each level holds a handle open.
const MAX_DEPTH: usize = 128;
/// Bounds the memory that one folder's names can take.
const MAX_NAMES: usize = 200_000;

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
        let target = self.admit(path, Access::Read)?;
        let folder = open_folder(&target).map_err(at(path))?;
        let visible = names(&folder).filter(|name| self.refusal(&target.join(name), Access::Read).is_none());
        let (first, truncated) = first_sorted(visible, max);
        let entries = first.iter().filter_map(|name| self.entry(&folder, &target, name)).collect();
        Ok(Listing { entries, truncated })
    }

    /// The total size of the workspace's files, counting hard links once.
    pub fn disk_usage(&self) -> u64 {
        let (mut total, mut linked) = (0u64, HashSet::new());
        if let Ok(folder) = open_folder(&self.root) {
            _ = walk(&folder, &self.root, 0, &mut |found| {
                if !is_dir(found.stat) && (found.stat.st_nlink == 1 || linked.insert(found.stat.st_ino)) {
                    total = total.saturating_add(found.stat.st_size as u64);
                }
                Next::Enter
            });
        }
        total
    }

    fn entry(&self, folder: &OwnedFd, parent: &Path, name: &OsStr) -> Option<Entry> {
        let path = parent.join(name);
        let mut stat = lstat(folder, name)?;
        if FileType::from_raw_mode(stat.st_mode) == FileType::Symlink {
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

/// Visits the tree in order of name. Continues with whether all of it could be visited.
pub(super) fn walk(
    folder: &OwnedFd,
    parent: &Path,
    depth: usize,
    visit: &mut dyn FnMut(Found) -> Next,
) -> ControlFlow<(), bool> {
    let (names, mut partial) = first_sorted(names(folder), MAX_NAMES);
    for name in &names {
        let Some(stat) = lstat(folder, name) else { continue };
        let path = parent.join(name);
        match visit(Found { folder, name, path: &path, stat: &stat }) {
            Next::Stop => return ControlFlow::Break(()),
            Next::Enter if is_dir(&stat) && depth == MAX_DEPTH => partial = true,
            Next::Enter if is_dir(&stat) => {
                if let Ok(child) = place::open_folder(folder, name) {
                    partial |= !walk(&child, &path, depth + 1, visit)?;
                }
            }
            Next::Enter | Next::Skip => {}
        }
    }
    ControlFlow::Continue(!partial)
}

fn is_dir(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Directory
}

fn lstat(folder: &OwnedFd, name: &OsStr) -> Option<Stat> {
    statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()
}

fn names(folder: &OwnedFd) -> impl Iterator<Item = OsString> {
    let entries = Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
    entries
        .map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned())
        .filter(|name| name != "." && name != "..")
}

/// The `max` smallest names, and whether there were more.
fn first_sorted(names: impl Iterator<Item = OsString>, max: usize) -> (BTreeSet<OsString>, bool) {
    let (mut first, mut more) = (BTreeSet::new(), false);
    for name in names {
        first.insert(name);
        more |= first.len() > max && first.pop_last().is_some();
    }
    (first, more)
}
