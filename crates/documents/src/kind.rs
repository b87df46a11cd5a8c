//! Telling what a file is from its first bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;

const ZIP: &[u8] = b"PK\x03\x04";
/// The container of the old Office formats, and of the new ones when they have a password.
pub(crate) const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// A kind of file that this crate can parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An image, with its media type.
    Image(&'static str),
    Pdf,
    /// A container that may hold an Office document.
    Office,
}

impl Kind {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x89, b'P', b'N', b'G', ..] => Some(Self::Image("image/png")),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Image("image/jpeg")),
            [b'G', b'I', b'F', b'8', ..] => Some(Self::Image("image/gif")),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
                Some(Self::Image("image/webp"))
            }
            _ if start.starts_with(ZIP) || start.starts_with(COMPOUND_FILE) => Some(Self::Office),
            _ => pdf_in(start).map(|_| Self::Pdf),
        }
    }

    /// Like [`Self::of`], for an open file. This blocks.
    pub fn of_file(file: &File) -> Option<Self> {
        let mut start = [0; 64];
        let length = file.read_at(&mut start, 0).ok()?;
        Self::of(&start[..length])
    }
}

/// A PDF without the byte-order mark or blank lines that some servers put before it.
pub(crate) fn pdf_in(bytes: &[u8]) -> Option<&[u8]> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start();
    bytes.starts_with(b"%PDF-").then_some(bytes)
}
