//! Records what each turn changes in a workspace, and takes it back.
//!
//! Every method blocks, so call it off the async runtime. A scan of a large workspace uses up to eight threads.
//! Any number of threads and processes may use one folder;
//! a file lock makes them take turns. Turns and results are plain serde data, so the calls can sit behind a route.
//!
//! # Using it
//!
//! Keep one [`Undo`] for each workspace for as long as the process lives. Dropping it ends its open turns, as a
//! crash does.
//!
//! | When | Call | It scans |
//! | --- | --- | --- |
//! | At the start, and about once an hour | [`Undo::maintain`] | after a crash |
//! | Before every call that can write | [`Undo::before_call`] | before a turn's first, and when another turn wrote last |
//! | After that call, however it ended | [`Undo::after_call`] | if another turn's call is running |
//! | When the turn waits for an approval | [`Undo::pause`] | if it has written; the next `before_call` resumes it |
//! | When the turn ends or is stopped | [`Undo::finish`] | if it has written |
//! | For the chat commands | [`Undo::changes`], [`Undo::undo`], [`Undo::redo`] | `undo` and `redo` do |
//!
//! `finish` need not delay the reply, but the workspace's next effect must wait for it. A turn that never called
//! `before_call` needs no other call. A turn that goes on after a crash calls `before_call` with the same id again.
//! The caller does the rest: it waits for the conversation's running turn before `undo`, passes the gate, and
//! tells the chat and the model. To turn undo off, open nothing, and delete the folder.
//!
//! # Whose change it is
//!
//! The changes between two scans belong to the turns whose calls ran in between. If there was more than one such
//! turn, or if someone else also changed a path while the turn waited, `undo` leaves the path alone and `undo all`
//! takes it back. The same goes for a path that changed after the turn. The changes made between a crash and the
//! next scan count as the interrupted turn's. Whatever an undo replaces or removes is saved first, for `redo`.
//!
//! # What is left out
//!
//! - `node_modules`, `__pycache__`, and folders that hold a `pyvenv.cfg` or a `CACHEDIR.TAG`, unless files in them
//!   were tracked before the marker appeared. A change is noticed in the 1,000 entries nearest to such a folder's top.
//! - Files over 100 MB, pipes, sockets, devices, what cannot be read, paths over 8,192 bytes and [`Settings::excluded`].
//! - Times, extended attributes and hard links: a restored file is a new file. Only root restores owners.
//!
//! # The stored format
//!
//! The folder has mode 0700. Values are encoded with [postcard], so a change to a stored type needs a new format number.
//! `tests/formats/undo-1/` is a folder of format 1, which every later release must open.
//!
//! | File | Content |
//! | --- | --- |
//! | `history` | `undo`, the format number 1, and a `History`, which names every list in use. Replacing it is the only commit |
//! | `lock` | The lock, and the turns that have not ended. It is overwritten without fsync, so a power cut can lose an open turn |
//! | `ID.owner` | Empty. A process keeps its own locked, which is how others notice its crash |
//! | `ID.list` | Items, each after its length as a little-endian `u32`, and then a length of zero |
//! | `ID.pack` | File contents end to end, uncompressed. A content over 1 MiB is alone in its pack, as a reflink if possible |
//!
//! `ID` is eight random hex digits. There are three kinds of list. The index has an `Entry` for each path of the latest
//! scan. The catalog maps the first 16 bytes of each content's BLAKE3 hash to its place in a pack. A list of `Change`s
//! holds what a turn did, or is the journal of an undo, which then serves as the list that `redo` takes back.
//! Lists of paths are sorted depth first and merged as streams, so only the catalog and the names of the open folders
//! are in memory. Files are synced before the history names them, and never change afterwards, except for the
//! index's cached stamps. A file that the history does not name is removed.
//!
//! While a journal is carried out, a folder of the workspace briefly holds `.undo-ID-N.new` and `.undo-ID-N.old`.

mod active;
mod apply;
mod attribute;
mod contents;
mod describe;
mod entry;
mod folder;
mod history;
mod path;
mod plan;
mod preload;
mod report;
mod scan;
mod session;
mod storage;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use crate::active::{ActiveTurn, Phase};
use crate::contents::Limits;
use crate::folder::{FileId, Folder, OWNER};
use crate::history::{Kind, Record};
use crate::path::RelPath;
pub use crate::report::{Changes, Finished, Listed, Reason, Report, Turn, Warning};
use crate::session::{Session, warning_for};
#[cfg(test)]
use crate::tests::crash_point;

/// Start from [`Settings::default`], and set the fields that differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The bound on the folder's size, 1 GiB by default. The oldest turns go first.
    pub max_bytes: u64,
    /// No content is saved that would leave less than this free on the folder's disk. The default is 256 MiB.
    pub(crate) keep_free_bytes: u64,
    /// Absolute paths to leave out. Those that are not inside the workspace are ignored.
    pub excluded: Vec<PathBuf>,
    /// Never write to the workspace: `undo` and `redo` fail, and an interrupted one is not finished.
    pub read_only: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_bytes: 1 << 30, keep_free_bytes: 256 << 20, excluded: Vec::new(), read_only: false }
    }
}

/// The undo history of one workspace.
pub struct Undo {
    workspace: PathBuf,
    folder: Folder,
    limits: Limits,
    excluded: Vec<RelPath>,
    read_only: bool,
    /// This handle's locked file.
    owner: (FileId, File),
    /// The conversations that were warned. It is kept in memory, because the disk may be the problem.
    warned: Mutex<HashSet<String>>,
}

impl Undo {
    /// Creates `folder` if needed. It must belong to this workspace alone, and lie where commands cannot reach it.
    pub fn open(workspace: &Path, folder: &Path, settings: &Settings) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let (workspace, folder) = (workspace.canonicalize()?, Folder(folder.canonicalize()?));
        if folder.0.starts_with(&workspace) {
            let message = format!("undo's folder {} lies inside the workspace", folder.0.display());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let owner = loop {
            let (id, file) = folder.create(OWNER)?;
            file.lock()?;
            // Another process may have tidied it away before it was locked.
            if folder.path(id, OWNER).try_exists()? {
                break (id, file);
            }
        };
        let (limits, excluded, read_only, warned) = Default::default();
        let mut undo = Self { workspace, folder, limits, excluded, read_only, owner, warned };
        undo.configure(settings);
        Ok(undo)
    }

    /// Changes the settings without ending the open turns.
    pub fn configure(&mut self, settings: &Settings) {
        let relative = |path: &PathBuf| {
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            real.strip_prefix(&self.workspace).ok().map(RelPath::new)
        };
        self.excluded =
            settings.excluded.iter().filter_map(relative).filter(|path| !path.is_root()).collect();
        self.limits = Limits { max_bytes: settings.max_bytes, keep_free_bytes: settings.keep_free_bytes };
        self.read_only = settings.read_only;
    }

    /// Saves what is needed to undo the call. The call should run whatever this returns.
    ///
    /// A conversation gets a warning once, and again only after a scan has saved everything.
    /// Any other turn of the same conversation is ended.
    pub fn before_call(&self, turn: &Turn) -> Option<Warning> {
        let shortfall = Session::run(self, |session| {
            let turns = &mut session.active.turns;
            for other in turns.iter_mut().filter(|other| other.turn.conversation == turn.conversation) {
                if other.turn != *turn {
                    other.stop(Phase::Ended);
                }
            }
            let old = turns.extract_if(.., |active| active.turn == *turn).last();
            turns.push(ActiveTurn {
                turn: turn.clone(),
                owner: self.owner.0,
                time: now().as_secs(),
                phase: Phase::Open,
                running_calls: old.as_ref().map_or(0, |old| old.running_calls) + 1,
                is_new: old.is_none(),
                is_writer: old.is_some_and(|old| old.is_writer),
            });
            session.scan_if_needed()?;
            Ok(session.shortfall.take())
        });
        self.warn_once(turn, shortfall)
    }

    /// Notes that a call is over. After a failure here, `undo` leaves alone what it cannot be sure of.
    pub fn after_call(&self, turn: &Turn) {
        _ = Session::run(self, |session| {
            if let Some(active) = session.active.get(turn) {
                active.running_calls = active.running_calls.saturating_sub(1);
            }
            session.scan_if_needed()
        });
    }

    /// Makes the changes from now until the turn's next call someone else's. A pause outlasts a restart.
    pub fn pause(&self, turn: &Turn) {
        _ = Session::run(self, |session| session.stop(turn, Phase::Paused));
    }

    /// Ends a turn. Calling it again gives the same count.
    pub fn finish(&self, turn: &Turn) -> Finished {
        let mut removed_files = 0;
        let shortfall = Session::run(self, |session| {
            session.stop(turn, Phase::Ended)?;
            if let Some(record) = session.storage.history.records.iter().find(|record| record.is_turn(turn)) {
                removed_files = describe::count_removed(&self.folder, record.changes)?;
            }
            Ok(session.shortfall.take())
        });
        Finished { removed_files, warning: self.warn_once(turn, shortfall) }
    }

    /// Describes the named turn, or else the turn that `undo` would take back. It is `None` if there is no such turn.
    ///
    /// `may_show` gets paths relative to the workspace. A file that it refuses is listed, but kept out of the diff.
    pub fn changes(
        &self,
        conversation: &str,
        turn: Option<&str>,
        may_show: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<Changes>> {
        Session::run(self, |session| {
            session
                .scan_if_needed()
                .or_else(|error| if apply::is_disk_full(&error) { Ok(()) } else { Err(error) })?;
            let storage = &mut session.storage;
            let is_wanted = |record: &&Record| record.has_changes() && (turn.is_some() || can_undo(record));
            let Some(record) = storage.history.newest_first(conversation, turn).find(is_wanted) else {
                return Ok(None);
            };
            let mut changes = Changes { turn: record.turn.clone(), ..Changes::default() };
            describe::describe(&self.folder, record.changes, &mut storage.contents, &may_show, &mut changes)?;
            Ok(Some(changes))
        })
    }

    /// Takes back the named turn, or else the conversation's latest turn with changes that is not undone yet.
    /// It is `None` if there is no such turn.
    ///
    /// `all` includes what others changed too. Right after an undo that left such files alone, it takes back those.
    ///
    /// The error's kind is `ResourceBusy` while a call of the conversation runs, and `ReadOnlyFilesystem` under
    /// [`Settings::read_only`]. An undo that fails half-way is finished by the next call of any method.
    pub fn undo(&self, conversation: &str, turn: Option<&str>, all: bool) -> io::Result<Option<Report>> {
        Session::run(self, |session| {
            session.prepare(conversation)?;
            let records = || session.storage.history.newest_first(conversation, turn);
            let next = records().find(|record| can_undo(record));
            // An undo that met a full disk is repeated in full.
            let latest = records().find(|record| record.is_undo() || can_undo(record));
            let latest = latest.filter(|latest| all && next.is_none_or(|next| next.turn != latest.turn));
            let rest = latest.and_then(|record| Some((record.turn.clone(), record.rest()?)));
            let chosen = rest.or(next.map(|record| (record.turn.clone(), record.changes)));
            chosen.map(|(turn, changes)| session.take_back(turn, changes, all, false)).transpose()
        })
    }

    /// Takes back the conversation's latest undo, and leaves alone what changed since. It fails as [`Self::undo`] does.
    ///
    /// `all` replaces that too, also right after a redo that left it alone. `undo` then takes this redo back.
    pub fn redo(&self, conversation: &str, all: bool) -> io::Result<Option<Report>> {
        Session::run(self, |session| {
            session.prepare(conversation)?;
            let undo = session
                .storage
                .history
                .newest_first(conversation, None)
                .find(|record| record.is_undo() || (all && record.kind == Kind::LeftByRedo))
                .cloned();
            undo.map(|record| session.take_back(record.turn, record.changes, all, true)).transpose()
        })
    }

    /// Ends the turns that a crash cut short, finishes an interrupted undo or redo, and drops what is seven days old.
    /// Returns, once, the report of each undo or redo that was finished after a crash.
    pub fn maintain(&self) -> io::Result<Vec<Report>> {
        Session::run(self, |session| {
            session.scan_if_needed()?;
            session.tidy()?;
            let reports = std::mem::take(&mut session.storage.history.unreported);
            if !reports.is_empty() {
                session.storage.commit()?;
            }
            Ok(reports.iter().filter_map(|report| serde_json::from_str(report).ok()).collect())
        })
    }

    /// Whether the handle that made this owner file still exists.
    fn is_alive(&self, owner: FileId) -> bool {
        owner == self.owner.0
            || match File::open(self.folder.path(owner, OWNER)) {
                Ok(file) => file.try_lock_shared().is_err(),
                Err(error) => error.kind() != io::ErrorKind::NotFound,
            }
    }

    fn warn_once(&self, turn: &Turn, shortfall: io::Result<Option<Option<Warning>>>) -> Option<Warning> {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        let warning = shortfall.unwrap_or_else(|error| Some(Some(warning_for(&error))))?;
        if warning.is_none() {
            warned.clear();
        }
        warning.filter(|_| warned.insert(turn.conversation.clone()))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        _ = std::fs::remove_file(self.folder.path(self.owner.0, OWNER));
    }
}

fn can_undo(record: &Record) -> bool {
    record.kind == Kind::Turn { has_changes: true, undone: false }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Marks a moment at which the tests kill the process.
#[cfg(not(test))]
fn crash_point() {}
