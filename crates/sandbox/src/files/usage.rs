//! Measuring a tree of any depth, with few handles and bounded memory.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;

use rustix::fs::{Stat, fstat};

use super::walk::{is_dir, lstat, names};
use super::{Workspace, open_folder, place};
use crate::TempFolder;

/// The memory that the folders which are still to be visited may take.
const MAX_PENDING_BYTES: usize = 32 << 20;
/// Beyond this many, a file with several links is counted once for each.
const MAX_LINKED_FILES: usize = 800_000;

impl Workspace {
    /// The total size of the workspace's files and temporary files, counting hard links once. A tree that has too many
    /// folders to keep track of counts as `u64::MAX`.
    pub fn disk_usage(&self) -> u64 {
        let mut usage = Usage::default();
        let temp = self.temp.iter().map(TempFolder::path).filter(|temp| !temp.starts_with(&self.root));
        for folder in temp.chain([self.root.as_path()]).flat_map(open_folder) {
            usage.add_tree(folder);
        }
        usage.total
    }
}

#[derive(Default)]
struct Usage {
    total: u64,
    linked: HashSet<u64>,
    pending: Vec<Step>,
    pending_bytes: usize,
}

enum Step {
    Enter(OsString),
    /// Go back up to the folder with this inode. Keeping its handle would cost one for each level.
    Return(u64),
}

impl Step {
    fn bytes(&self) -> usize {
        2 * size_of::<Step>() + if let Step::Enter(name) = self { name.len() } else { 0 }
    }
}

impl Usage {
    fn add_tree(&mut self, mut folder: OwnedFd) {
        self.add_folder(&folder);
        while let Some(step) = self.pending.pop().filter(|_| self.total < u64::MAX) {
            self.pending_bytes -= step.bytes();
            match step {
                Step::Enter(name) => {
                    // Only a folder that can be searched has a way back up.
                    let child = place::open_folder(&folder, &name).ok();
                    let child = child.filter(|child| lstat(child, OsStr::new("..")).is_some());
                    let Some((child, here)) = child.zip(fstat(&folder).ok()) else { continue };
                    self.plan(Step::Return(here.st_ino));
                    folder = child;
                    self.add_folder(&folder);
                }
                Step::Return(inode) => match place::open_folder(&folder, OsStr::new("..")) {
                    Ok(parent) if fstat(&parent).is_ok_and(|found| found.st_ino == inode) => folder = parent,
                    // The folder was moved meanwhile, and going on could lead out of the tree.
                    _ => break,
                },
            }
        }
        self.pending.clear();
        self.pending_bytes = 0;
    }

    fn add_folder(&mut self, folder: &OwnedFd) {
        for name in names(folder) {
            match lstat(folder, &name) {
                Some(stat) if is_dir(&stat) => self.plan(Step::Enter(name)),
                Some(stat) => self.add_file(&stat),
                None => {}
            }
        }
    }

    fn add_file(&mut self, stat: &Stat) {
        if !self.linked.contains(&stat.st_ino) {
            self.total = self.total.saturating_add(stat.st_size as u64);
        }
        if stat.st_nlink > 1 && self.linked.len() < MAX_LINKED_FILES {
            self.linked.insert(stat.st_ino);
        }
    }

    fn plan(&mut self, step: Step) {
        if self.pending_bytes > MAX_PENDING_BYTES {
            self.total = u64::MAX;
        } else {
            self.pending_bytes += step.bytes();
            self.pending.push(step);
        }
    }
}
