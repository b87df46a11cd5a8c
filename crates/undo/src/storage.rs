//! The durable state: commits it, and keeps it within its limits of size and age.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::contents::{Contents, Limits, Location, cost, for_contents, position};
use crate::entry::{Change, Entry, State};
use crate::folder::{FileId, Folder, LIST, PACK};
use crate::history::{History, Record};

const HOUR: u64 = 3600;
pub(crate) const MAX_AGE: u64 = 7 * 24 * HOUR;
/// The history is read for every writing call, so it has to stay short.
const MAX_RECORDS: usize = 1000;
/// How much is moved to new packs between two commits.
const REPACK_BYTES: u64 = 32 << 20;

pub(crate) struct Storage<'a> {
    pub(crate) folder: &'a Folder,
    pub(crate) history: History,
    pub(crate) contents: Contents<'a>,
    pub(crate) limits: Limits,
}

impl<'a> Storage<'a> {
    pub(crate) fn load(folder: &'a Folder, limits: Limits) -> io::Result<Self> {
        let history = History::load(folder)?;
        Ok(Self { folder, contents: Contents::new(folder, history.catalog, limits), history, limits })
    }

    pub(crate) fn commit(&mut self) -> io::Result<()> {
        self.history.catalog = self.contents.flush()?;
        self.history.save(self.folder)?;
        self.folder.remove_except(LIST, &self.history.lists())?;
        self.contents.remove_unused_packs()
    }

    /// Returns to the latest commit, and removes what was written since.
    pub(crate) fn roll_back(&mut self) -> io::Result<()> {
        *self = Self::load(self.folder, self.limits)?;
        self.folder.remove_except(LIST, &self.history.lists())?;
        self.contents.locations()?;
        self.contents.remove_unused_packs()
    }

    pub(crate) fn clear(&mut self) -> io::Result<()> {
        History::default().save(self.folder)?;
        self.roll_back()
    }

    /// Drops what is too old. It takes an hour's worth more than it must, so that it rarely has work.
    pub(crate) fn expire(&mut self, now: u64) -> io::Result<()> {
        let History { records, garbage_since, .. } = &mut self.history;
        let is_due = records.iter().any(|record| record.time + MAX_AGE <= now)
            || garbage_since.is_some_and(|since| since + 24 * HOUR <= now);
        if records.len() > MAX_RECORDS {
            records.drain(..MAX_RECORDS / 10);
        } else if !is_due {
            return Ok(());
        }
        records.retain(|record| record.time + MAX_AGE > now + HOUR);
        self.collect(0, |_| false)
    }

    /// Removes unused contents, and as many of the oldest records as it takes to have room for `wanted` more bytes.
    pub(crate) fn collect(&mut self, wanted: u64, is_protected: impl Fn(&Record) -> bool) -> io::Result<()> {
        let folder = self.folder;
        let allowed = self.limits.allowed(folder, folder.used_bytes()?)?;
        let catalog = self.contents.locations()?;
        let mut marks = Marks { folder, catalog, used: vec![false; catalog.len()], bytes: 0 };
        marks.add_index(self.history.index)?;
        let saved = catalog.iter().zip(&marks.used).filter(|(_, used)| **used);
        if saved.map(|(location, _)| u64::from(location.size)).sum::<u64>() > self.limits.max_bytes {
            // The limit was lowered below what is saved of the workspace itself.
            return self.clear();
        }
        // If the workspace itself cannot fit, dropping records for it would gain nothing.
        let target = if wanted > 0 { for_contents(allowed) } else { allowed };
        let target = target.checked_sub(wanted).filter(|target| marks.bytes <= *target).unwrap_or(allowed);

        if let Some(pending) = &self.history.pending {
            marks.add_changes([pending.journal, pending.rest].into_iter().flatten(), u64::MAX)?;
        }
        let records = &mut self.history.records;
        for record in records.iter().filter(|record| is_protected(record)) {
            marks.add_changes(record.lists(), u64::MAX)?;
        }
        let mut oldest_kept = records.len();
        while oldest_kept > 0 && marks.add_changes(records[oldest_kept - 1].lists(), target)? {
            oldest_kept -= 1;
        }
        let mut positions = 0..;
        records.retain(|record| positions.next() >= Some(oldest_kept) || is_protected(record));

        let used = marks.used;
        self.contents.retain(&used);
        self.history.garbage_since = None;
        self.commit()?;
        self.repack()
    }

    /// Rewrites the packs that hold unused contents, a few at a time so that it needs little free space.
    fn repack(&mut self) -> io::Result<()> {
        let mut live = HashMap::<FileId, u64>::new();
        for location in self.contents.locations()? {
            *live.entry(location.pack).or_default() += u64::from(location.size);
        }
        live.retain(|pack, bytes| *bytes < self.folder.size(*pack, PACK));
        while !live.is_empty() {
            let mut total = 0;
            let take = |_: &FileId, bytes: &mut u64| {
                total += *bytes;
                total - *bytes < REPACK_BYTES
            };
            let packs: HashSet<_> = live.extract_if(take).map(|(pack, _)| pack).collect();
            self.contents.repack(&packs)?;
            self.commit()?;
        }
        Ok(())
    }
}

/// Which contents are in use, and how much room they and their lists take.
struct Marks<'a> {
    folder: &'a Folder,
    catalog: &'a [Location],
    used: Vec<bool>,
    bytes: u64,
}

impl Marks<'_> {
    /// Returns the content's position if it was not marked before.
    fn add(&mut self, state: &State) -> Option<usize> {
        let at = position(self.catalog, &state.content()?.hash).filter(|at| !self.used[*at])?;
        self.used[at] = true;
        self.bytes += cost(self.catalog[at].size.into());
        Some(at)
    }

    fn add_index(&mut self, index: Option<FileId>) -> io::Result<()> {
        let mut entries = self.folder.reader::<Entry>(index)?;
        while let Some(entry) = entries.pop()? {
            self.add(&entry.state);
        }
        self.bytes += index.map_or(0, |index| self.folder.size(index, LIST));
        Ok(())
    }

    /// Marks the contents of some lists, unless the total would then exceed `limit`.
    fn add_changes(&mut self, lists: impl Iterator<Item = FileId>, limit: u64) -> io::Result<bool> {
        let (bytes, mut added) = (self.bytes, Vec::new());
        for list in lists {
            self.bytes += self.folder.size(list, LIST);
            let mut changes = self.folder.reader::<Change>(Some(list))?;
            while let Some(change) = changes.pop()? {
                added.extend([self.add(&change.before), self.add(&change.after)].into_iter().flatten());
            }
        }
        if self.bytes <= limit {
            return Ok(true);
        }
        added.into_iter().for_each(|at| self.used[at] = false);
        self.bytes = bytes;
        Ok(false)
    }
}
