//! Reading files, always within a bound.

use std::fs::File;
use std::io::{self, BufRead, Read};

use rustix::fs::OFlags;

use super::FileErrorKind::{Invalid, TooLarge};
use super::deadline::Deadline;
use super::encoding::TextReader;
use super::{Access, FileError, Place, Workspace, at, device};
use crate::text;

const MAX_READ_BYTES: usize = 100_000;
const DEVICE_BYTES: u64 = 256;

impl Workspace {
    /// Up to `limit` lines from line `offset` (the first is 1), with a note on how to read on.
    pub fn read(&self, path: &str, offset: Option<u64>, limit: Option<u64>) -> Result<String, FileError> {
        if let Some(device) = device(path) {
            return sample(device).map_err(at(path));
        }
        let (file, size) = self.open_file(path)?;
        let mut reader = TextReader::new(file, Deadline::start(self));
        if reader.is_binary().map_err(at(path))? {
            return Err(Invalid.because(format!(
                "{path} is a binary file ({size} bytes), not text; use exec to work with it"
            )));
        }
        let page = Self::read_lines(&mut reader, path, offset, limit)?;
        Ok(match reader.invalid_in().filter(|_| page.contains('\u{fffd}')) {
            Some(encoding) => format!(
                "{page}\n[some bytes are not valid {encoding} and are shown as \u{fffd}; \
                 if the file has another encoding, convert it with exec and iconv]"
            ),
            None => page,
        })
    }

    /// [`Self::read`] for text that was extracted from the file `path`.
    pub fn read_lines(
        mut text: impl BufRead,
        path: &str,
        offset: Option<u64>,
        limit: Option<u64>,
    ) -> Result<String, FileError> {
        let first = offset.unwrap_or(1).max(1);
        let skipped = skip_lines(&mut text, first - 1).map_err(at(path))?;
        let mut window = Vec::new();
        text.take(MAX_READ_BYTES as u64 + 4).read_to_end(&mut window).map_err(at(path))?;
        if window.is_empty() && first > 1 {
            return Err(
                Invalid.because(format!("offset {first} is past the end: {path} has {skipped} lines"))
            );
        }
        Ok(page(&window, first, limit.filter(|&lines| lines > 0).unwrap_or(u64::MAX)))
    }

    /// A regular file and its size.
    pub fn open_file(&self, path: &str) -> Result<(File, u64), FileError> {
        let target = self.admit(path, Access::Read)?;
        let file =
            Place::find(&target).and_then(|place| place.open_file(OFlags::RDONLY)).map_err(at(path))?;
        let size = file.metadata().map_err(at(path))?.len();
        Ok((file, size))
    }

    /// A whole regular file.
    pub fn load(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        load(self.open_file(path)?.0, path, max_bytes)
    }
}

pub(super) fn load(file: File, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError> {
    let mut size = file.metadata().map_err(at(path))?.len();
    let mut content = Vec::new();
    if size <= max_bytes {
        // The file may grow meanwhile.
        size = file.take(max_bytes.saturating_add(1)).read_to_end(&mut content).map_err(at(path))? as u64;
    }
    if size > max_bytes {
        return Err(
            TooLarge.because(format!("{path} is too large: {size} bytes, and the limit is {max_bytes}"))
        );
    }
    Ok(content)
}

fn sample(device: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    Ok(match File::open(device)?.take(DEVICE_BYTES).read_to_end(&mut bytes)? {
        0 => String::new(),
        count => format!("{}\n[truncated: the first {count} bytes of a binary device]", bytes.escape_ascii()),
    })
}

/// Returns how many lines there were to skip.
fn skip_lines(reader: &mut impl BufRead, lines: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < lines && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// The whole lines at the start of `window` that fit, or the start of one line that does not.
fn page(window: &[u8], first: u64, limit: u64) -> String {
    let (text, cut) = text::capped(window, MAX_READ_BYTES);
    let whole_lines = text.split_inclusive('\n').filter(|line| !cut || line.ends_with('\n'));
    let (count, end) = whole_lines.zip(1..=limit).fold((0, 0), |(_, end), (line, n)| (n, end + line.len()));
    let next = first.saturating_add(count.max(1));
    match (cut || end < text.len(), count) {
        (false, _) => text,
        (true, 0) => format!(
            "{text}\n[truncated: line {first} is over {MAX_READ_BYTES} bytes; see its rest with exec, \
             or read on with offset={next}]"
        ),
        (true, _) => {
            format!(
                "{}[truncated: showing lines {first}-{}; read on with offset={next}]",
                &text[..end],
                next - 1
            )
        }
    }
}
