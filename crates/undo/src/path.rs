//! Paths inside the workspace.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path relative to the workspace, stored as its names with a NUL before each.
///
/// Byte order then puts a folder directly before everything in it, which is the order of a scan.
/// The workspace itself is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RelPath(Vec<u8>);

impl RelPath {
    pub(crate) fn new(relative: &Path) -> Self {
        relative.iter().fold(Self::default(), |path, name| path.join(name.as_bytes()))
    }

    pub(crate) fn join(&self, name: &[u8]) -> Self {
        Self([&self.0, &[0][..], name].concat())
    }

    pub(crate) fn pop(&mut self) {
        self.0.truncate(self.parent().len());
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes of the parent's path.
    pub(crate) fn parent(&self) -> &[u8] {
        &self.0[..self.0.iter().rposition(|&byte| byte == 0).unwrap_or(0)]
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.0.rsplit(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn depth(&self) -> usize {
        names(&self.0).count()
    }

    /// The path of the first `depth` names.
    pub(crate) fn ancestor(&self, depth: usize) -> Self {
        Self(self.0[..names(&self.0).take(depth).map(|name| name.len() + 1).sum()].to_vec())
    }

    pub(crate) fn is_inside(&self, folder: &Self) -> bool {
        self.0.get(folder.0.len()) == Some(&0) && self.0.starts_with(&folder.0)
    }

    /// The outermost `.git` that this path is, or lies in.
    pub(crate) fn repository(&self) -> Option<Self> {
        names(&self.0).position(|name| name == b".git").map(|position| self.ancestor(position + 1))
    }

    pub(crate) fn to_path(&self) -> PathBuf {
        names(&self.0).map(OsStr::from_bytes).collect()
    }
}

/// The names in the bytes of a [`RelPath`].
pub(crate) fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == 0).skip(1)
}

/// How many leading names two paths have in common.
pub(crate) fn shared_depth(one: &[u8], other: &[u8]) -> usize {
    names(one).zip(names(other)).take_while(|(one, other)| one == other).count()
}

/// Makes one line of text from any bytes, by escaping control characters and invalid UTF-8.
pub(crate) fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                text.extend(character.escape_default())
            } else {
                text.push(character)
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() {
            f.write_str(".")
        } else {
            f.write_str(&printable(self.to_path().as_os_str().as_bytes()))
        }
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(bytes.to_vec()))
    }
}
