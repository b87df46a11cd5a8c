//! Compares the workspace with the index of the previous scan, and saves what is new.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::FileType;

use crate::contents::{Contents, cost};
use crate::entry::{Difference, Entry, NO_STAMP, Omission, Stamp, State};
use crate::folder::{FileId, Folder, ITEM_HEADER, LIST, Reader, Writer, first};
use crate::path::RelPath;
use crate::preload;
use crate::tree::{Status, Tree};

const MAX_PATH_BYTES: usize = 8192;
const REBUILDABLE_NAMES: [&[u8]; 2] = [b"node_modules", b"__pycache__"];
const REBUILDABLE_MARKERS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];
/// How many entries of a rebuildable folder are checked for a change, nearest to its top first.
const FINGERPRINTED_ENTRIES: usize = 1000;

#[derive(Default)]
pub(crate) struct Scanned {
    /// A temporary list of [`Difference`]s.
    pub(crate) differences: Option<FileId>,
    /// The room needed by the contents that could not be saved.
    pub(crate) unsaved_bytes: u64,
    /// The index entries, by offset, of which only the stamp changed.
    stamps: Vec<(u64, Stamp)>,
}

impl Scanned {
    /// Returns the index that describes the scanned tree.
    pub(crate) fn update_index(&self, folder: &Folder, index: Option<FileId>) -> io::Result<Option<FileId>> {
        if self.differences.is_none() {
            if let Some(index) = index.filter(|_| !self.stamps.is_empty()) {
                // This needs no fsync, since a lost stamp only makes a scan read the file again.
                let file = File::options().write(true).open(folder.path(index, LIST))?;
                for (offset, stamp) in &self.stamps {
                    file.write_all_at(stamp, offset + ITEM_HEADER)?;
                }
            }
            return Ok(index);
        }
        let mut old = folder.reader::<Entry>(index)?;
        let mut differences = folder.reader::<Difference>(self.differences)?;
        let mut stamps = self.stamps.iter().peekable();
        let mut new = folder.writer();
        while let Some(path) = first([old.next_path(), differences.next_path()]) {
            let offset = old.offset();
            let mut entry = old.take(&path)?;
            if let Some(entry) = &mut entry
                && let Some((_, stamp)) = stamps.next_if(|(at, _)| *at == offset)
            {
                entry.stamp = *stamp;
            }
            let entry = differences.take(&path)?.map(|difference| difference.entry).or(entry);
            if let Some(entry) = entry.filter(|entry| !entry.state.is_absent()) {
                new.push(&entry)?;
            }
        }
        new.finish()
    }
}

pub(crate) fn scan(
    tree: Tree,
    folder: &Folder,
    index: Option<FileId>,
    contents: &mut Contents,
    excluded: &[RelPath],
) -> io::Result<Scanned> {
    let now = crate::now();
    let suspects = preload::suspects(&tree, folder, index, excluded, now)?;
    if suspects.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Scanned::default());
    }
    let mut scan = Scan {
        tree,
        contents,
        excluded,
        now,
        suspects,
        index: folder.reader(index)?,
        differences: folder.writer(),
        stamps: Vec::new(),
        unsaved_bytes: 0,
        current: RelPath::default(),
        levels: Vec::new(),
    };
    scan.run()?;
    let differences = scan.differences.finish_temporary()?;
    Ok(Scanned { differences, unsaved_bytes: scan.unsaved_bytes, stamps: scan.stamps })
}

struct Scan<'a, 'b> {
    tree: Tree,
    contents: &'a mut Contents<'b>,
    excluded: &'a [RelPath],
    now: Duration,
    index: Reader<Entry>,
    /// If they are known, the offsets of the only index entries that may be out of date.
    suspects: Option<Vec<u64>>,
    differences: Writer<'a, Difference>,
    stamps: Vec<(u64, Stamp)>,
    unsaved_bytes: u64,
    /// The folder that is being walked. `levels` has an item for it and for each folder above it.
    current: RelPath,
    levels: Vec<Level>,
}

struct Level {
    /// The names still to visit, last first. Without them the folder is unchanged, and the index has its names.
    names: Option<Vec<Box<[u8]>>>,
    /// The previous scan did not look inside, so what is found now must not count as created.
    is_unknown: bool,
}

/// What to do about the entries beneath the one that was just visited.
enum Inside {
    Walk(Level),
    Removed,
    /// They may still exist, but are no longer tracked.
    Forgotten,
    /// They cannot be seen, so their entries stay as they are.
    Hidden,
}

impl Scan<'_, '_> {
    fn run(&mut self) -> io::Result<()> {
        self.visit(RelPath::default())?;
        while let Some(level) = self.levels.last_mut() {
            let next = match &mut level.names {
                Some(names) => names.pop().map(|name| self.current.join(&name)),
                None => self.index.next_path().filter(|path| path.is_inside(&self.current)).cloned(),
            };
            if let Some(path) = next {
                self.visit(path)?;
            } else {
                let folder = self.current.clone();
                self.drop_entries(|path| path.is_inside(&folder), true)?;
                self.levels.pop();
                self.current.pop();
            }
        }
        Ok(())
    }

    fn visit(&mut self, path: RelPath) -> io::Result<()> {
        self.drop_entries(|other| *other < path, true)?;
        let offset = self.index.offset();
        let old = self.index.take(&path)?.unwrap_or_default();
        let is_current =
            self.suspects.as_ref().is_some_and(|suspects| suspects.binary_search(&offset).is_err());
        if is_current && !old.state.is_absent() {
            if old.state.folder_mode().is_some() {
                self.levels.push(Level { names: None, is_unknown: self.is_unknown() });
                self.current = path;
            }
            return Ok(());
        }
        let mut new = Entry { path, ..Entry::default() };
        let inside = self.examine(&old, &mut new)?;
        if let Some(content) = new.state.content().filter(|_| new.incomplete) {
            self.unsaved_bytes += cost(content.size);
        }
        if new.state != old.state || new.incomplete != old.incomplete {
            self.record(old.state, new.clone(), true)?;
        } else if new.stamp != old.stamp {
            self.stamps.push((offset, new.stamp));
        }
        let folder = new.path;
        match inside {
            Inside::Walk(level) => {
                self.levels.push(level);
                self.current = folder;
            }
            Inside::Removed => self.drop_entries(|path| path.is_inside(&folder), true)?,
            Inside::Forgotten => self.drop_entries(|path| path.is_inside(&folder), false)?,
            Inside::Hidden => {
                while self.index.next_path().is_some_and(|path| path.is_inside(&folder)) {
                    self.index.pop()?;
                }
            }
        }
        Ok(())
    }

    /// Fills in `new`. Whatever cannot be examined is recorded as unreadable, never as absent.
    fn examine(&mut self, old: &Entry, new: &mut Entry) -> io::Result<Inside> {
        let omitted = |why| State::Omitted { why, fingerprint: 0 };
        if self.excluded.contains(&new.path) {
            new.state = omitted(Omission::Excluded);
            return Ok(Inside::Forgotten);
        }
        let status = match self.tree.status(&new.path) {
            Ok(Some(status)) => status,
            Ok(None) => return Ok(Inside::Removed),
            Err(_) => {
                new.state = omitted(Omission::Unreadable);
                return Ok(Inside::Forgotten);
            }
        };
        new.stamp = status.stamp(self.now);
        if new.path.bytes().len() > MAX_PATH_BYTES {
            new.state = status.omitted(Omission::TooDeep);
            return Ok(Inside::Forgotten);
        }
        if status.kind == FileType::Directory {
            return Ok(self.examine_folder(&status, old, new));
        }
        self.examine_file(&status, old, new)?;
        Ok(Inside::Removed)
    }

    fn examine_file(&mut self, status: &Status, old: &Entry, new: &mut Entry) -> io::Result<()> {
        if is_unchanged(old, new) && !(old.incomplete && self.contents.has_room_for(status.size)?) {
            (new.state, new.incomplete) = (old.state.clone(), old.incomplete);
            return Ok(());
        }
        let known = old.state.content().filter(|_| !old.incomplete);
        let folder = self.tree.folder(new.path.parent())?;
        new.state =
            status.state(folder, new.path.name(), |file, size| self.contents.save(file, size, known))?;
        if let Some(content) = new.state.content() {
            new.incomplete = known != Some(content) && !self.contents.has(content)?;
        } else if new.state.omission() == Some(Omission::Unreadable) {
            new.stamp = NO_STAMP;
        }
        Ok(())
    }

    fn examine_folder(&mut self, status: &Status, old: &Entry, new: &mut Entry) -> Inside {
        new.state = State::Folder { mode: status.mode, owner: status.owner };
        let was_tracked = old.state.folder_mode().is_some();
        let is_unknown =
            self.is_unknown() || old.state.omission().is_some() || (was_tracked && old.incomplete);
        if was_tracked && !old.incomplete && is_unchanged(old, new) {
            return Inside::Walk(Level { names: None, is_unknown });
        }
        // A marker that appears beside tracked files, as after `python -m venv .`, must not end their protection.
        let has_tracked_files = self.index.next_path().is_some_and(|path| path.is_inside(&new.path));
        if !has_tracked_files && self.is_rebuildable(&new.path) {
            new.state =
                State::Omitted { why: Omission::Rebuildable, fingerprint: self.fingerprint(&new.path) };
            return Inside::Forgotten;
        }
        match self.tree.list(&new.path) {
            Ok(names) => Inside::Walk(Level { names: Some(names), is_unknown }),
            Err(_) => {
                new.incomplete = true;
                Inside::Hidden
            }
        }
    }

    fn is_unknown(&self) -> bool {
        self.levels.last().is_some_and(|level| level.is_unknown)
    }

    fn is_rebuildable(&mut self, path: &RelPath) -> bool {
        let has_marker = |marker: &&[u8]| matches!(self.tree.status(&path.join(marker)), Ok(Some(_)));
        !path.is_root()
            && path.repository().is_none()
            && (REBUILDABLE_NAMES.contains(&path.name()) || REBUILDABLE_MARKERS.iter().any(has_marker))
    }

    fn fingerprint(&mut self, top: &RelPath) -> u64 {
        let (mut sum, mut left) = (0u64, FINGERPRINTED_ENTRIES);
        let mut folders = VecDeque::from([top.clone()]);
        while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
            let Ok(names) = self.tree.names(&folder) else { continue };
            for name in names.map_while(Result::ok).take(left) {
                left -= 1;
                let path = folder.join(&name);
                let Ok(Some(status)) = self.tree.status(&path) else { continue };
                sum = sum.wrapping_add(status.fingerprint());
                if status.kind == FileType::Directory {
                    folders.push_back(path);
                }
            }
        }
        sum
    }

    /// Removes the next entries from the index, for as long as their paths match.
    fn drop_entries(&mut self, matches: impl Fn(&RelPath) -> bool, is_change: bool) -> io::Result<()> {
        while self.index.next_path().is_some_and(&matches) {
            let Entry { path, state, .. } = self.index.pop()?.unwrap_or_default();
            self.record(state, Entry { path, ..Entry::default() }, is_change)?;
        }
        Ok(())
    }

    fn record(&mut self, before: State, entry: Entry, is_change: bool) -> io::Result<()> {
        let is_excluded =
            [&before, &entry.state].iter().any(|state| state.omission() == Some(Omission::Excluded));
        let is_change = is_change && !self.is_unknown() && !is_excluded && before != entry.state;
        self.differences.push(&Difference { entry, before: is_change.then_some(before) })
    }
}

fn is_unchanged(old: &Entry, new: &Entry) -> bool {
    new.stamp != NO_STAMP && new.stamp == old.stamp
}
