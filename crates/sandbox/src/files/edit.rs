//! Changing part of a text file. The rest keeps its bytes, and the new text takes on the file's encoding.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use memchr::memmem;
use rustix::fs::OFlags;

use super::FileErrorKind::Invalid;
use super::deadline::Deadline;
use super::encoding::{self, TextReader};
use super::{Access, FileError, Place, Workspace, at, mismatch, read, write};

const MAX_EDIT_BYTES: u64 = 10 << 20;
const BINARY: &str = "it is a binary file, not text; use exec to work with it";
const UNKNOWN_ENCODING: &str = "it is not valid UTF-8, and this change could corrupt it; \
    convert it first with exec, such as `iconv -f cp1252 -t utf-8`";
const DAMAGED_UTF_16: &str =
    "it is not valid UTF-16, and this change could corrupt it; use exec to repair it";

/// Two edits of one file at the same time would lose one of them.
static EDITING: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy)]
struct Replacement<'a> {
    old: &'a str,
    new: &'a str,
    all: bool,
}

impl Workspace {
    /// Adds to the end of a file, making it and its parent folders if need be.
    pub fn append(&self, path: &str, content: &[u8]) -> Result<(), FileError> {
        self.change(path, |place| {
            let mut file = place.open_file(OFlags::RDWR | OFlags::APPEND | OFlags::CREATE)?;
            let addition = match str::from_utf8(content) {
                Ok(text) => encoded_like(&file, text, Deadline::start(self))?,
                Err(_) => content.into(),
            };
            file.write_all(&addition)
        })
    }

    /// Replaces the only occurrence of `old`. Both texts take on the file's line ends.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Result<(), FileError> {
        self.apply(path, Replacement { old, new, all: false }).map(drop)
    }

    /// Like [`Self::edit`] for every occurrence. Returns how many there were.
    pub fn edit_all(&self, path: &str, old: &str, new: &str) -> Result<usize, FileError> {
        self.apply(path, Replacement { old, new, all: true })
    }

    fn apply(&self, path: &str, replacement: Replacement) -> Result<usize, FileError> {
        let target = self.admit(path, Access::Write)?;
        if let Some(reason) = self.refusal(&target, Access::Read) {
            return Err(super::denied(path, &reason));
        }
        let _editing = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
        let place = Place::find(&target).map_err(at(path))?;
        let content = read::load(place.open_file(OFlags::RDONLY).map_err(at(path))?, path, MAX_EDIT_BYTES)?;
        let (edited, count) =
            edited(&content, replacement).map_err(|why| Invalid.because(format!("{path}: {why}")))?;
        write::replace(&place, &edited).map(|()| count).map_err(at(path))
    }
}

fn encoded_like<'a>(file: &File, text: &'a str, deadline: Deadline) -> io::Result<Cow<'a, [u8]>> {
    let refuse = |reason| Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    let mut reader = TextReader::new(file.take(MAX_EDIT_BYTES), deadline);
    if reader.is_binary()? {
        return refuse(BINARY);
    }
    let (mut mark, size) = ([0; 2], file.metadata()?.len());
    file.read_at(&mut mark, 0)?;
    if let Some(encoding) = encoding::utf_16(&mark) {
        return if size % 2 == 0 {
            Ok(encoding::to_utf_16(text, encoding).into())
        } else {
            refuse(DAMAGED_UTF_16)
        };
    }
    // ASCII is the same in the older encodings. Other text needs a file whose start is valid UTF-8.
    if !text.is_ascii() {
        // The limit stops short of the reader's end, where a character may be cut in two.
        io::copy(&mut (&mut reader).take(MAX_EDIT_BYTES / 2), &mut io::sink())?;
        if reader.invalid_in().is_some() {
            return refuse(UNKNOWN_ENCODING);
        }
    }
    Ok(text.as_bytes().into())
}

/// The new content, and the number of replacements.
fn edited(content: &[u8], replacement: Replacement) -> Result<(Vec<u8>, usize), String> {
    let Some(encoding) = encoding::utf_16(content) else { return substitute(content, replacement) };
    // The byte-order mark stays in the text as U+FEFF, and so is written back.
    let text = encoding.decode_without_bom_handling_and_without_replacement(content).ok_or(DAMAGED_UTF_16)?;
    let (edited, count) = substitute(text.as_bytes(), replacement)?;
    Ok((encoding::to_utf_16(&String::from_utf8_lossy(&edited), encoding), count))
}

fn substitute(
    content: &[u8],
    Replacement { old, new, all }: Replacement,
) -> Result<(Vec<u8>, usize), String> {
    if content.contains(&0) {
        return Err(BINARY.into());
    } else if old.is_empty() {
        return Err("old_text is empty; give the text to replace, or use write_file".into());
    }
    let crlf = memmem::find_iter(content, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', content).count();
    // In a file of mixed line ends, the passage may be of the rarer kind.
    let spellings = [crlf, !crlf].map(|crlf| (with_line_ends(old, crlf), with_line_ends(new, crlf)));
    let found = spellings.iter().find(|(old, _)| memmem::find(content, old.as_bytes()).is_some());
    let starts = || found.into_iter().flat_map(|(old, _)| memmem::find_iter(content, old.as_bytes()));
    // In GBK and Shift JIS, the second byte of a character can look like an ASCII letter or digit.
    let may_split_character = starts().any(|start| {
        content[start] >= b'0' && content[..start].last().is_some_and(|before| !before.is_ascii())
    });
    if (may_split_character || !old.is_ascii() || !new.is_ascii()) && str::from_utf8(content).is_err() {
        return Err(UNKNOWN_ENCODING.into());
    }
    let ((old, new), first) = found.zip(starts().next()).ok_or_else(|| mismatch::not_found(content, old))?;
    let count = starts().count();
    if !all && count > 1 {
        return Err(mismatch::ambiguous(content, starts()));
    } else if !all && let Some(overlapping) = memmem::find(&content[first + 1..], old.as_bytes()) {
        return Err(mismatch::ambiguous(content, [first, first + 1 + overlapping].into_iter()));
    } else if count > 1 && count.saturating_mul(new.len().saturating_sub(old.len())) as u64 > MAX_EDIT_BYTES {
        return Err(format!("{count} replacements would add more than {} MB", MAX_EDIT_BYTES >> 20));
    }
    let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
    for start in starts() {
        edited.extend_from_slice(&content[copied..start]);
        edited.extend_from_slice(new.as_bytes());
        copied = start + old.len();
    }
    edited.extend_from_slice(&content[copied..]);
    Ok((edited, count))
}

fn with_line_ends(text: &str, crlf: bool) -> Cow<'_, str> {
    match (text.contains('\n'), crlf) {
        (false, _) => text.into(),
        (true, false) => text.replace("\r\n", "\n").into(),
        (true, true) => text.replace("\r\n", "\n").replace('\n', "\r\n").into(),
    }
}
