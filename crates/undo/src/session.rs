//! One holder of the folder's lock: it scans, and it takes changes back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use crate::active::{Active, Phase};
use crate::apply::{apply, is_disk_full};
use crate::folder::{Damaged, FileId, LIST, OWNER};
use crate::history::{History, Kind, Pending, Record};
use crate::plan::Planner;
use crate::storage::{MAX_AGE, Storage};
use crate::tree::Tree;
use crate::{Report, Turn, Undo, Warning, attribute, now, scan};

/// What even a turn's last scan leaves free.
const MIN_FREE_BYTES: u64 = 16 << 20;

pub(crate) struct Session<'a> {
    undo: &'a Undo,
    lock: File,
    pub(crate) storage: Storage<'a>,
    pub(crate) active: Active,
    saved_active: Active,
    /// What the latest scan could not save. It is `None` until there was a scan.
    pub(crate) shortfall: Option<Option<Warning>>,
}

impl<'a> Session<'a> {
    /// Runs `work` under the lock, after finishing whatever a crash left.
    pub(crate) fn run<T>(undo: &'a Undo, work: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        // Each session opens the file anew, so the lock also holds between threads.
        let lock = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(undo.folder.0.join("lock"))?;
        lock.lock()?;
        let active = Active::load(&lock)?;
        let storage = Storage::load(&undo.folder, undo.limits)?;
        let mut session = Self { undo, lock, storage, saved_active: active.clone(), active, shortfall: None };
        // The work records where turns begin and end, so it runs even if the recovery fails.
        let recovered = session.recover().inspect_err(|error| session.repair(error));
        let result = work(&mut session).inspect_err(|error| session.repair(error));
        let saved = session.save_active();
        // A child process that was forked meanwhile shares the lock until it calls `exec`.
        session.lock.unlock()?;
        recovered.and(saved).and(result)
    }

    fn recover(&mut self) -> io::Result<()> {
        let now = now().as_secs();
        for active in &mut self.active.turns {
            let has_crashed = active.phase == Phase::Open && !self.undo.is_alive(active.owner);
            if has_crashed || active.time + MAX_AGE <= now {
                active.stop(Phase::Ended);
            }
        }
        if self.storage.history.pending.is_none() {
            // Whatever stops it now, such as a full disk, must not stop an undo.
            return self.storage.expire(now).or_else(|error| {
                self.repair(&error);
                Ok(())
            });
        }
        if !self.undo.read_only {
            self.carry_out(true)?;
        }
        Ok(())
    }

    /// Returns to the latest commit after an error. It is a best effort, since the caller reports the error itself.
    fn repair(&mut self, error: &io::Error) {
        if let Some(Damaged(list)) = error.get_ref().and_then(|inner| inner.downcast_ref())
            && let Ok(mut history) = History::load(self.storage.folder)
        {
            history.forget(*list);
            _ = history.save(self.storage.folder);
        }
        _ = self.storage.roll_back();
    }

    fn save_active(&mut self) -> io::Result<()> {
        self.active.turns.retain(|active| active.phase != Phase::Ended || active.is_writer);
        if self.active != self.saved_active {
            self.active.save(&self.lock)?;
            self.saved_active = self.active.clone();
        }
        Ok(())
    }

    pub(crate) fn stop(&mut self, turn: &Turn, phase: Phase) -> io::Result<()> {
        if let Some(active) = self.active.get(turn) {
            active.stop(phase);
        }
        self.scan_if_needed()
    }

    /// Scans if the turns that write have changed.
    pub(crate) fn scan_if_needed(&mut self) -> io::Result<()> {
        if !self.active.needs_scan() {
            return Ok(());
        }
        if self.storage.folder.free_bytes()? < self.free_bytes_for_scan() {
            self.active.scan_failed();
            return Err(ErrorKind::StorageFull.into());
        }
        self.scan()
    }

    /// Contents stop at the reserve, and lists may use half of it. A turn's last scan goes further, because without
    /// it the changes of a turn that filled the disk could not be told from later ones.
    fn free_bytes_for_scan(&self) -> u64 {
        let Storage { folder, history, limits, .. } = &self.storage;
        let is_last = self.active.turns.iter().any(|active| active.phase != Phase::Open && !active.is_new);
        let lists = history.index.filter(|_| is_last).map(|index| 4 * folder.size(index, LIST));
        lists.map_or(u64::MAX, |bytes| bytes + MIN_FREE_BYTES).min(limits.keep_free_bytes / 2)
    }

    /// Brings the index up to date, and adds what changed to the active turns' records.
    pub(crate) fn scan(&mut self) -> io::Result<()> {
        let (has_changed, mut unsaved) = self.scan_once().inspect_err(|_| self.active.scan_failed())?;
        let Storage { folder, limits, .. } = self.storage;
        let turns: Vec<_> = self.active.turns.iter().map(|active| active.turn.clone()).collect();
        self.active.scanned();
        if has_changed {
            let used = folder.used_bytes()?;
            if unsaved > 0 || used > limits.allowed(folder, used)? {
                self.storage.collect(unsaved, |record| turns.contains(&record.turn))?;
                if folder.used_bytes()? < used {
                    unsaved = self.scan_once()?.1;
                }
            }
        }
        let is_disk = unsaved > 0 && limits.allowed(folder, folder.used_bytes()?)? < limits.max_bytes;
        self.shortfall =
            Some((unsaved > 0).then_some(if is_disk { Warning::DiskFull } else { Warning::DoesNotFit }));
        Ok(())
    }

    /// Returns whether anything differed, and the room needed by what could not be saved.
    fn scan_once(&mut self) -> io::Result<(bool, u64)> {
        let Storage { folder, history, contents, .. } = &mut self.storage;
        let tree = Tree::open(&self.undo.workspace)?;
        let scanned = scan::scan(tree, folder, history.index, contents, &self.undo.excluded)?;
        let index = scanned.update_index(folder, history.index)?;
        if scanned.differences.is_none() {
            return Ok((false, scanned.unsaved_bytes));
        }
        let time = now().as_secs();
        // The first scan has nothing to compare with.
        if std::mem::replace(&mut history.index, index).is_some() {
            history.garbage_since.get_or_insert(time);
            for (turn, by) in self.active.authors() {
                let old = history.records.extract_if(.., |record| record.is_turn(turn)).last();
                let (list, has_changes) = attribute::extend(
                    folder,
                    old.as_ref().map(|old| old.changes),
                    scanned.differences,
                    index,
                    by,
                )?;
                let (time, kind) =
                    (old.map_or(time, |old| old.time), Kind::Turn { has_changes, undone: false });
                history.records.extend(list.map(|changes| Record {
                    turn: turn.clone(),
                    time,
                    changes,
                    kind,
                }));
            }
        }
        let active = &mut self.active;
        history.records.retain(|record| {
            !matches!(record.kind, Kind::Turn { has_changes: false, .. })
                || active.get(&record.turn).is_some()
        });
        self.storage.commit()?;
        Ok((true, scanned.unsaved_bytes))
    }

    /// Ends a conversation's turns and scans, as an undo and a redo need.
    pub(crate) fn prepare(&mut self, conversation: &str) -> io::Result<()> {
        if self.undo.read_only {
            return Err(io::Error::new(ErrorKind::ReadOnlyFilesystem, "the workspace is read-only"));
        }
        if self.storage.history.pending.is_some() {
            return Err(io::Error::other("an earlier undo could not be finished"));
        }
        let own = || self.active.turns.iter().filter(|active| active.turn.conversation == conversation);
        if own().any(|active| active.running_calls > 0) {
            return Err(io::Error::new(
                ErrorKind::ResourceBusy,
                "a call of this conversation is still running",
            ));
        }
        for active in self.active.turns.iter_mut().filter(|active| active.turn.conversation == conversation) {
            active.stop(Phase::Ended);
        }
        self.scan()
    }

    /// Takes a list of changes back. For a redo, it is the list of an undo.
    pub(crate) fn take_back(
        &mut self,
        turn: Turn,
        changes: FileId,
        all: bool,
        is_redo: bool,
    ) -> io::Result<Report> {
        let Storage { folder, history, contents, .. } = &mut self.storage;
        let mut report = Report { turn, is_redo, ..Report::default() };
        let tree = Tree::open(&self.undo.workspace)?;
        let plan =
            Planner { folder, contents, tree, index: history.index, changes, all }.plan(&mut report)?;
        let (redoes, report) = (is_redo.then_some(changes), serde_json::to_string(&report)?);
        history.pending = Some(Pending { journal: plan.journal, rest: plan.rest, redoes, all, report });
        // What the undo changes is no turn's work, but a running call's changes cannot be told from it.
        for active in &mut self.active.turns {
            active.is_writer = false;
        }
        self.active.scan_failed();
        self.save_active()?;
        self.storage.commit()?;
        let report = self.carry_out(false)?;
        // The undo is done whether or not this works. After a failure, the next scan makes up for it.
        if !self.active.turns.is_empty()
            && let Err(error) = self.scan()
        {
            self.repair(&error);
        }
        Ok(report)
    }

    /// Carries out the pending journal, and records the outcome.
    fn carry_out(&mut self, after_crash: bool) -> io::Result<Report> {
        let Storage { folder, history, contents, .. } = &mut self.storage;
        let Some(Pending { journal, rest, redoes, all, report }) = history.pending.take() else {
            return Ok(Report::default());
        };
        let mut report: Report = serde_json::from_str(&report).unwrap_or_default();
        let tree = Tree::open(&self.undo.workspace)?;
        let is_complete =
            journal.map_or(Ok(true), |journal| apply(folder, journal, tree, contents, &mut report))?;
        let (turn, time) = (&report.turn, now().as_secs());
        if let Some(changes) = journal.filter(|_| all && redoes.is_some()) {
            // It replaced later work, so it counts as a turn, which `undo` can take back.
            let turn = Turn { id: format!("{}-redo-{changes:08x}", turn.id), ..turn.clone() };
            let kind = Kind::Turn { has_changes: true, undone: false };
            history.records.push(Record { turn, time, changes, kind });
        }
        match redoes {
            // A command that met a full disk can be repeated.
            Some(_) if !is_complete => {}
            Some(undo) => {
                history.records.retain(|record| record.changes != undo);
                let undone = history.records.iter().any(|record| record.is_undo() && record.turn == *turn);
                history.set_undone(turn, undone);
                let left = |changes| Record { turn: turn.clone(), time, changes, kind: Kind::LeftByRedo };
                history.records.extend(rest.map(left));
            }
            None => {
                let changes = journal.map_or_else(|| folder.empty_list(), Ok)?;
                history.records.push(Record { turn: turn.clone(), time, changes, kind: Kind::Undo { rest } });
                history.set_undone(turn, is_complete);
            }
        }
        if after_crash {
            history.unreported.push(serde_json::to_string(&report)?);
        }
        history.garbage_since.get_or_insert(time);
        self.storage.commit()?;
        Ok(report)
    }

    /// Removes the files of processes that have ended, and everything if no turn has written for seven days.
    pub(crate) fn tidy(&mut self) -> io::Result<()> {
        let folder = self.storage.folder;
        for owner in folder.files(OWNER)?.into_iter().filter(|owner| !self.undo.is_alive(*owner)) {
            _ = fs::remove_file(folder.path(owner, OWNER));
        }
        let History { index, records, pending, .. } = &self.storage.history;
        let is_idle = self.lock.metadata()?.modified()?.elapsed().is_ok_and(|idle| idle.as_secs() >= MAX_AGE);
        if is_idle
            && index.is_some()
            && records.is_empty()
            && pending.is_none()
            && self.active.turns.is_empty()
        {
            self.storage.clear()
        } else {
            self.storage.roll_back()
        }
    }
}

pub(crate) fn warning_for(error: &io::Error) -> Warning {
    if is_disk_full(error) { Warning::DiskFull } else { Warning::Failed(error.to_string()) }
}
