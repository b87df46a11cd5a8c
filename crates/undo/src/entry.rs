//! What is stored about one path: its state, and a change of that state.

use serde::{Deserialize, Serialize};

use crate::Reason;
use crate::path::RelPath;

/// The first half of a BLAKE3 hash.
pub(crate) type Hash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) hash: Hash,
    pub(crate) size: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

/// Why a scan did not look into something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Omission {
    Rebuildable,
    TooLarge,
    Excluded,
    Unreadable,
    Special,
    TooDeep,
}

impl From<Omission> for Reason {
    fn from(omission: Omission) -> Self {
        match omission {
            Omission::Rebuildable => Self::Rebuildable,
            Omission::TooLarge => Self::TooLarge,
            Omission::Excluded => Self::Excluded,
            Omission::Unreadable => Self::Unreadable,
            Omission::Special => Self::Special,
            Omission::TooDeep => Self::TooDeep,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum State {
    #[default]
    Absent,
    File {
        mode: u32,
        owner: Owner,
        content: Content,
    },
    Folder {
        mode: u32,
        owner: Owner,
    },
    Symlink {
        target: Vec<u8>,
        owner: Owner,
    },
    /// The fingerprint only tells whether it changed.
    Omitted {
        why: Omission,
        fingerprint: u64,
    },
}

/// Owners are not compared, since only root can restore them.
impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        use State::{Absent, File, Folder, Omitted, Symlink};
        match (self, other) {
            (Absent, Absent) => true,
            (File { mode, content, .. }, File { mode: m, content: c, .. }) => mode == m && content == c,
            (Folder { mode, .. }, Folder { mode: m, .. }) => mode == m,
            (Symlink { target, .. }, Symlink { target: t, .. }) => target == t,
            (Omitted { why, fingerprint }, Omitted { why: w, fingerprint: f }) => {
                why == w && fingerprint == f
            }
            _ => false,
        }
    }
}

impl State {
    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn content(&self) -> Option<Content> {
        if let Self::File { content, .. } = self { Some(*content) } else { None }
    }

    pub(crate) fn folder_mode(&self) -> Option<u32> {
        if let Self::Folder { mode, .. } = self { Some(*mode) } else { None }
    }

    pub(crate) fn omission(&self) -> Option<Omission> {
        if let Self::Omitted { why, .. } = self { Some(*why) } else { None }
    }
}

/// A hash of a file's inode, size, mode and times. While it stays the same, the file is not read again.
pub(crate) type Stamp = [u8; 8];

/// The stamp of a file that the next scan must read, whatever its times say.
pub(crate) const NO_STAMP: Stamp = [0; 8];

/// One path as the latest scan found it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// It comes first, so that it can be overwritten in place.
    pub(crate) stamp: Stamp,
    pub(crate) path: RelPath,
    pub(crate) state: State,
    /// The file's content was not saved, or the folder could not be listed.
    pub(crate) incomplete: bool,
}

/// An entry that differs from the previous scan's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub(crate) entry: Entry,
    /// It is missing if only our knowledge of the path changed.
    pub(crate) before: Option<State>,
}

/// Who made a change, as one turn sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Author {
    Turn,
    /// Someone else did, while the turn was waiting or between its calls.
    Other,
    /// Both did, or it cannot be told which.
    Shared,
    /// The path did not change. It is listed to complete a `.git` folder, or as a read-only parent.
    Nobody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) path: RelPath,
    pub(crate) before: State,
    pub(crate) after: State,
    pub(crate) by: Author,
}

impl Change {
    pub(crate) fn none(path: RelPath, state: State) -> Self {
        Self { path, before: state.clone(), after: state, by: Author::Nobody }
    }

    pub(crate) fn is_the_turns(&self) -> bool {
        matches!(self.by, Author::Turn | Author::Shared) && self.before != self.after
    }
}

/// An item of a list that is sorted by path.
pub(crate) trait HasPath {
    fn path(&self) -> &RelPath;
}

impl HasPath for Entry {
    fn path(&self) -> &RelPath {
        &self.path
    }
}

impl HasPath for Difference {
    fn path(&self) -> &RelPath {
        &self.entry.path
    }
}

impl HasPath for Change {
    fn path(&self) -> &RelPath {
        &self.path
    }
}
