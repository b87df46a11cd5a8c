//! The plain data that callers pass in and get back.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a turn. Both parts are opaque.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub conversation: String,
    pub id: String,
}

/// Why some of the work cannot be undone. The work goes on regardless.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Warning {
    /// The workspace does not fit in [`Settings::max_bytes`](crate::Settings::max_bytes).
    DoesNotFit,
    DiskFull,
    Failed(String),
}

/// What to tell the chat when a turn ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finished {
    /// The files and symlinks that the turn removed. A renamed file does not count, and a `.git` folder counts once.
    pub removed_files: u64,
    pub warning: Option<Warning>,
}

/// The first 1,000 items of a list, and how many it has in all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub count: u64,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { items: Vec::new(), count: 0 }
    }
}

impl<T: PartialEq> Listed<T> {
    /// Adds an item unless it repeats the last one, as the files of one `.git` folder do.
    pub(crate) fn push(&mut self, item: T) {
        if self.items.last() != Some(&item) {
            self.count += 1;
            if self.items.len() < 1000 {
                self.items.push(item);
            }
        }
    }
}

/// What one turn did.
///
/// Here and in [`Report`], paths are relative to the workspace and meant for display: control characters and
/// invalid UTF-8 are escaped, and a `.git` folder stands for everything in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changes {
    pub turn: Turn,
    pub added: Listed<String>,
    pub changed: Listed<String>,
    pub removed: Listed<String>,
    /// A unified diff of the text files of up to 1 MiB.
    pub diff: String,
    /// The diff reached its limit of 4 MiB or of five seconds, so some files are missing from it.
    pub diff_is_cut: bool,
}

/// What an undo or a redo did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    pub turn: Turn,
    pub is_redo: bool,
    pub restored: Listed<String>,
    pub removed: Listed<String>,
    pub left_alone: Listed<(String, Reason)>,
}

/// Why a path was left alone. It displays as a clause, such as "it changed afterwards".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// It changed after the turn or, for a redo, after the undo. `undo all` or `redo all` replaces it.
    ChangedLater,
    /// Someone else may have changed it too during the turn. `undo all` takes it back.
    ChangedMeanwhile,
    /// Only someone else changed it during the turn, so no undo of this turn touches it.
    NotThisTurn,
    FolderNotEmpty,
    Rebuildable,
    TooLarge,
    Excluded,
    Unreadable,
    Special,
    TooDeep,
    NotSaved,
    /// Repeating the command tries it again.
    DiskFull,
    Failed(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ChangedLater => "it changed afterwards",
            Self::ChangedMeanwhile => "someone else may have changed it during the turn",
            Self::NotThisTurn => "someone else changed it during the turn",
            Self::FolderNotEmpty => "the folder holds other files, or files that cannot be read",
            Self::Rebuildable => "it can be rebuilt, so it is not saved",
            Self::TooLarge => "files over 100 MB are not saved",
            Self::Excluded => "it is excluded from undo",
            Self::Unreadable => "it could not be read",
            Self::Special => "pipes, sockets and devices are not saved",
            Self::TooDeep => "its path is too long",
            Self::NotSaved => "there was no room to save it",
            Self::DiskFull => "the disk is full",
            Self::Failed(error) => error,
        })
    }
}
