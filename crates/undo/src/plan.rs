//! Decides what taking a list of changes back may touch, and writes that down as the journal.

use std::collections::BTreeMap;
use std::io;

use crate::contents::Contents;
use crate::entry::{Author, Change, Entry, Omission, Owner, State};
use crate::folder::{FileId, Folder, Writer, first};
use crate::path::{RelPath, shared_depth};
use crate::tree::Tree;
use crate::{Reason, Report};

pub(crate) struct Plan {
    /// Each change leads from a path's present state, which is saved, to the state to restore.
    pub(crate) journal: Option<FileId>,
    /// The changes that `undo all` would take back as well.
    pub(crate) rest: Option<FileId>,
}

pub(crate) struct Planner<'a, 'b> {
    pub(crate) folder: &'a Folder,
    pub(crate) contents: &'a mut Contents<'b>,
    pub(crate) tree: Tree,
    /// It must come from a scan that was just made.
    pub(crate) index: Option<FileId>,
    pub(crate) changes: FileId,
    /// Also take back what others changed later or meanwhile.
    pub(crate) all: bool,
}

#[derive(Default)]
struct Repository {
    is_the_turns: bool,
    obstacle: Option<Reason>,
}

impl Planner<'_, '_> {
    /// Adds what will be left alone to `report`.
    pub(crate) fn plan(mut self, report: &mut Report) -> io::Result<Plan> {
        let repositories = self.judge_repositories()?;
        let mut journal =
            Journal { list: self.folder.writer(), last: RelPath::default(), parents: Vec::new() };
        let (mut rest, mut has_rest) = (self.folder.writer(), false);
        self.for_each_path(|planner, change, mut now| {
            journal.enter(&change.path, &now);
            let repository = change.path.repository().and_then(|path| repositories.get_key_value(&path));
            let mut obstacle = match repository {
                Some((_, Repository { is_the_turns: true, obstacle })) => obstacle.clone(),
                _ if change.by == Author::Other && change.before != change.after => Some(Reason::NotThisTurn),
                _ if !change.is_the_turns() || change.before == now => return Ok(()),
                _ => planner.obstacle(&change, &mut now)?,
            };
            if obstacle.is_none() && !journal.push(&change.path, now, &change.before, planner.all)? {
                obstacle = Some(Reason::ChangedLater);
            }
            let is_rest = matches!(obstacle, Some(Reason::ChangedLater | Reason::ChangedMeanwhile));
            has_rest |= is_rest && !planner.all;
            // A folder can only be removed once the files that were left in it are gone too.
            let removes_folder =
                change.after.folder_mode().is_some() && change.before.folder_mode().is_none();
            if is_rest || (removes_folder && obstacle.is_none() && repository.is_none()) {
                rest.push(&change)?;
            }
            if let Some(reason) = obstacle {
                report
                    .left_alone
                    .push((repository.map_or(&change.path, |(path, _)| path).to_string(), reason));
            }
            Ok(())
        })?;
        Ok(Plan { journal: journal.list.finish()?, rest: if has_rest { rest.finish()? } else { None } })
    }

    /// Calls `each` with every path's change and its present state. A path that is not listed was absent, as far as
    /// the list knows.
    fn for_each_path(
        &mut self,
        mut each: impl FnMut(&mut Self, Change, State) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut changes = self.folder.reader::<Change>(Some(self.changes))?;
        let mut index = self.folder.reader::<Entry>(self.index)?;
        while let Some(path) = first([changes.next_path(), index.next_path()]) {
            let now = index.take(&path)?.unwrap_or_default().state;
            let change = changes.take(&path)?.unwrap_or_else(|| Change::none(path, State::Absent));
            each(self, change, now)?;
        }
        Ok(())
    }

    fn judge_repositories(&mut self) -> io::Result<BTreeMap<RelPath, Repository>> {
        let mut repositories = BTreeMap::<_, Repository>::new();
        self.for_each_path(|planner, mut change, mut now| {
            let Some(path) = change.path.repository() else { return Ok(()) };
            let is_index = change.path == path.join(b"index");
            let repository = repositories.entry(path).or_default();
            repository.is_the_turns |= change.is_the_turns();
            if now == change.before || is_special(&change.before, &now) {
                return Ok(());
            }
            if is_index {
                // Even `git status` rewrites it.
                (change.after, change.by) = (now.clone(), Author::Turn);
            }
            if repository.obstacle.is_none() {
                repository.obstacle = match now.omission() {
                    Some(why) => Some(why.into()),
                    None => planner.obstacle(&change, &mut now)?,
                };
            }
            Ok(())
        })?;
        Ok(repositories)
    }

    /// Why a path cannot go from `now` back to its state before the change.
    fn obstacle(&mut self, change: &Change, now: &mut State) -> io::Result<Option<Reason>> {
        if let Some(why) =
            change.before.omission().or(now.omission().filter(|why| *why != Omission::Unreadable))
        {
            return Ok(Some(why.into()));
        }
        if !self.all && matches!(change.by, Author::Shared | Author::Other) {
            return Ok(Some(Reason::ChangedMeanwhile));
        }
        if !self.all && *now != change.after {
            return Ok(Some(Reason::ChangedLater));
        }
        if now.omission().is_some()
            && let Ok(Some(status)) = self.tree.status(&change.path)
        {
            let folder = self.tree.folder(change.path.parent())?;
            *now = status.state_despite_mode(folder, change.path.name(), |file, size| {
                self.contents.save(file, size, None)
            })?;
        }
        for content in [change.before.content(), now.content()].into_iter().flatten() {
            if !self.contents.has(content)? {
                return Ok(Some(Reason::NotSaved));
            }
        }
        Ok(now.omission().map(Reason::from))
    }
}

/// A socket, such as that of git's file monitor, is no part of a repository.
fn is_special(one: &State, other: &State) -> bool {
    [one, other].iter().any(|state| state.omission() == Some(Omission::Special))
}

/// Writes the journal, and adds the steps that a path's parents need.
struct Journal<'a> {
    list: Writer<'a, Change>,
    last: RelPath,
    /// The state that the last path and each folder above it will have, by depth, and whether it has a step.
    parents: Vec<(State, bool)>,
}

impl Journal<'_> {
    fn enter(&mut self, path: &RelPath, now: &State) {
        self.parents.truncate(shared_depth(self.last.bytes(), path.bytes()) + 1);
        self.parents.resize(path.depth(), (State::Absent, false));
        self.parents.push((now.clone(), false));
        self.last.clone_from(path);
    }

    /// Adds a step for the path that was just entered. Returns false if there is no folder to restore it in.
    fn push(&mut self, path: &RelPath, now: State, target: &State, create_parents: bool) -> io::Result<bool> {
        let target = if is_special(&now, target) { &now } else { target };
        let depth = self.parents.len() - 1;
        let is_usable = |(state, has_step): &(State, bool)| {
            state.folder_mode().is_some() || (create_parents && state.is_absent() && !has_step)
        };
        if !target.is_absent() && *target != now && !self.parents[..depth].iter().all(is_usable) {
            return Ok(false);
        }
        let mut owner = Owner { user: 0, group: 0 };
        for (depth, (state, has_step)) in self.parents[..depth].iter_mut().enumerate() {
            let before = state.clone();
            match before {
                State::Folder { owner: this, .. } => owner = this,
                State::Absent if !target.is_absent() && !*has_step => {
                    *state = State::Folder { mode: 0o755, owner }
                }
                _ => {}
            }
            let is_read_only = before.folder_mode().is_some_and(|mode| mode & 0o700 != 0o700);
            if !*has_step && (is_read_only || *state != before) {
                self.list.push(&step(path.ancestor(depth), before, state.clone()))?;
                *has_step = true;
            }
        }
        self.parents[depth] = (target.clone(), true);
        self.list.push(&step(path.clone(), now.clone(), target.clone()))?;
        Ok(true)
    }
}

fn step(path: RelPath, before: State, after: State) -> Change {
    let by = if before == after { Author::Nobody } else { Author::Turn };
    Change { path, before, after, by }
}
