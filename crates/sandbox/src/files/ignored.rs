//! What a search of a project leaves out: what git ignores, virtual environments and `node_modules`.

use std::ffi::OsStr;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::OFlags;

use super::deadline::Deadline;
use super::encoding::TextReader;
use super::walk::{Found, is_dir, lstat};
use super::{Access, Workspace, open_folder, place};

/// For all the `.gitignore` files that apply to one path. Compiled rules take many times their size.
const MAX_RULE_BYTES: usize = 64 << 10;

/// Follows a walk, and holds the rules of the folders above its position.
pub(super) struct Ignored<'a> {
    workspace: &'a Workspace,
    deadline: Deadline<'a>,
    levels: Vec<Level>,
}

struct Level {
    folder: PathBuf,
    rules: Gitignore,
    bytes: usize,
    /// The rules of the folders above a repository do not apply in it.
    is_repository: bool,
}

impl<'a> Ignored<'a> {
    /// `None` if `start` is itself in a place that would be left out, since the caller then wants to search there.
    pub(super) fn below(start: &Path, workspace: &'a Workspace, deadline: Deadline<'a>) -> Option<Self> {
        let mut ignored = Self { workspace, deadline, levels: Vec::new() };
        let above = start.ancestors().skip(1).take_while(|path| path.starts_with(&workspace.root));
        let folders: Vec<_> = [start].into_iter().chain(above).collect();
        let mut is_left_out = false;
        for path in folders.into_iter().rev() {
            let folder = open_folder(path).ok()?;
            is_left_out |= path != workspace.root && ignored.excludes_folder(&folder, path);
            is_left_out &= !ignored.enter(&folder, path).is_repository;
        }
        // A rule such as `logs/*` ignores all that is in a folder, but not the folder.
        let is_project = start == workspace.root || ignored.levels.last()?.is_repository;
        let is_emptied = !is_project && ignored.matches(&start.join("any name"), false);
        (!is_left_out && !is_emptied).then_some(ignored)
    }

    /// Call this for each entry, in the order of the walk.
    pub(super) fn excludes(&mut self, found: &Found) -> bool {
        while self.levels.pop_if(|level| !found.path.starts_with(&level.folder)).is_some() {}
        if !is_dir(found.stat) {
            return self.matches(found.path, false);
        }
        let Ok(folder) = place::open_folder(found.folder, found.name) else { return false };
        let is_excluded = self.excludes_folder(&folder, found.path);
        if !is_excluded {
            self.enter(&folder, found.path);
        }
        is_excluded
    }

    fn excludes_folder(&self, folder: &OwnedFd, path: &Path) -> bool {
        let is_environment = has(folder, "pyvenv.cfg") || has(folder, "conda-meta");
        path.ends_with("node_modules") || is_environment || self.matches(path, true)
    }

    /// The nearest rule decides.
    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let repository = self.levels.iter().rposition(|level| level.is_repository).unwrap_or(0);
        let mut verdicts =
            self.levels[repository..].iter().rev().map(|level| level.rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn enter(&mut self, folder: &OwnedFd, path: &Path) -> &Level {
        let (text, mut rules) =
            (self.read_rules(folder, path).unwrap_or_default(), GitignoreBuilder::new(path));
        for line in text.lines() {
            // Git also passes over a line that it cannot read.
            _ = rules.add_line(None, line);
        }
        self.levels.push_mut(Level {
            folder: path.into(),
            rules: rules.build().unwrap_or_else(|_| Gitignore::empty()),
            bytes: text.len(),
            is_repository: has(folder, ".git"),
        })
    }

    /// A file that is too long is not used, so that more is searched and never less.
    fn read_rules(&self, folder: &OwnedFd, path: &Path) -> Option<String> {
        let name = OsStr::new(".gitignore");
        lstat(folder, name).filter(|stat| stat.st_size > 0)?;
        if self.workspace.refusal(&path.join(name), Access::Read).is_some() {
            return None;
        }
        let room = MAX_RULE_BYTES - self.levels.iter().map(|level| level.bytes).sum::<usize>();
        let (file, mut text) = (place::open_file(folder, name, OFlags::RDONLY).ok()?, String::new());
        TextReader::new(file, self.deadline).take(room as u64 + 1).read_to_string(&mut text).ok()?;
        (text.len() <= room).then_some(text)
    }
}

fn has(folder: &OwnedFd, name: &str) -> bool {
    lstat(folder, OsStr::new(name)).is_some()
}
