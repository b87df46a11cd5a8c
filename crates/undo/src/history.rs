//! The one file whose replacement commits everything else.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::folder::{FileId, Folder};
use crate::{Turn, crash_point};

const FORMAT: u8 = 1;
const NAME: &str = "history";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    pub(crate) index: Option<FileId>,
    pub(crate) catalog: Option<FileId>,
    /// The oldest comes first.
    pub(crate) records: Vec<Record>,
    pub(crate) pending: Option<Pending>,
    /// The reports, as JSON, of the undos and redos that were finished after a crash.
    pub(crate) unreported: Vec<String>,
    /// Since when there may be contents that nothing refers to, in Unix seconds.
    pub(crate) garbage_since: Option<u64>,
}

/// A list of changes that can be taken back.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) turn: Turn,
    /// In Unix seconds.
    pub(crate) time: u64,
    pub(crate) changes: FileId,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// What a turn did. `has_changes` is false while the list holds only other people's changes.
    Turn { has_changes: bool, undone: bool },
    /// What an undo did, which a redo takes back. `rest` lists what it left for `undo all`.
    Undo { rest: Option<FileId> },
    /// The part of an undo that a redo left alone. It keeps the replaced versions within reach of `redo all`.
    LeftByRedo,
}

/// An undo or a redo that has begun to write to the workspace.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) journal: Option<FileId>,
    pub(crate) rest: Option<FileId>,
    /// For a redo, the list of the undo that it takes back.
    pub(crate) redoes: Option<FileId>,
    /// Whether it also replaces what others changed.
    pub(crate) all: bool,
    /// The report so far, as JSON.
    pub(crate) report: String,
}

impl Record {
    pub(crate) fn is_turn(&self, turn: &Turn) -> bool {
        matches!(self.kind, Kind::Turn { .. }) && self.turn == *turn
    }

    pub(crate) fn is_undo(&self) -> bool {
        matches!(self.kind, Kind::Undo { .. })
    }

    pub(crate) fn has_changes(&self) -> bool {
        matches!(self.kind, Kind::Turn { has_changes: true, .. })
    }

    pub(crate) fn rest(&self) -> Option<FileId> {
        if let Kind::Undo { rest } = self.kind { rest } else { None }
    }

    pub(crate) fn lists(&self) -> impl Iterator<Item = FileId> + use<> {
        [self.changes].into_iter().chain(self.rest())
    }
}

impl History {
    /// A damaged history starts again from nothing. One of a later format is refused and left as it is.
    pub(crate) fn load(folder: &Folder) -> io::Result<Self> {
        let bytes = match fs::read(folder.0.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            bytes => bytes?,
        };
        match bytes.strip_prefix(b"undo") {
            Some([FORMAT, body @ ..]) => Ok(postcard::from_bytes(body).unwrap_or_default()),
            Some([_, ..]) => {
                Err(io::Error::other(format!("{} belongs to a later release", folder.0.display())))
            }
            _ => Ok(Self::default()),
        }
    }

    pub(crate) fn save(&self, folder: &Folder) -> io::Result<()> {
        let temporary = folder.0.join("history.new");
        let mut file = File::create(&temporary)?;
        file.write_all(&postcard::to_stdvec(&(b"undo", FORMAT, self)).map_err(io::Error::other)?)?;
        file.sync_data()?;
        crash_point();
        fs::rename(temporary, folder.0.join(NAME))?;
        crash_point();
        folder.sync()
    }

    pub(crate) fn lists(&self) -> HashSet<FileId> {
        let pending = self.pending.iter().flat_map(|pending| [pending.journal, pending.rest]);
        let others = [self.index, self.catalog].into_iter().chain(pending).flatten();
        self.records.iter().flat_map(Record::lists).chain(others).collect()
    }

    /// A conversation's records, newest first, or only those of one of its turns.
    pub(crate) fn newest_first(
        &self,
        conversation: &str,
        turn: Option<&str>,
    ) -> impl Iterator<Item = &Record> {
        let records =
            self.records.iter().rev().filter(move |record| record.turn.conversation == conversation);
        records.filter(move |record| turn.is_none_or(|id| record.turn.id == id))
    }

    pub(crate) fn set_undone(&mut self, turn: &Turn, value: bool) {
        for record in self.records.iter_mut().filter(|record| record.turn == *turn) {
            if let Kind::Turn { undone, .. } = &mut record.kind {
                *undone = value;
            }
        }
    }

    /// Drops whatever depends on a damaged list.
    pub(crate) fn forget(&mut self, list: FileId) {
        if self.catalog == Some(list) {
            *self = Self::default();
        }
        self.index.take_if(|index| *index == list);
        self.pending.take_if(|pending| pending.journal == Some(list));
        self.records.retain(|record| record.lists().all(|id| id != list));
    }
}
