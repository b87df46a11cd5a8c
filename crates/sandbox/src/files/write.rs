//! Writing and editing files.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use memchr::memmem;
use rustix::fs::{AtFlags, Mode, OFlags, fchmod, renameat, unlinkat};

use super::FileErrorKind::Invalid;
use super::{Access, FileError, Place, Workspace, at, device, place, read};

const MAX_EDIT_BYTES: u64 = 10 << 20;
const MAX_NAME_BYTES: usize = 120;
const NEW_FILE: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL);

/// Two edits of one file at the same time would lose one of them.
static EDITING: Mutex<()> = Mutex::new(());

impl Workspace {
    /// Replaces the file atomically, keeping its mode and making parent folders.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<(), FileError> {
        self.change(path, |place| replace(place, content))
    }

    pub fn append(&self, path: &str, content: &[u8]) -> Result<(), FileError> {
        self.change(path, |place| {
            place.open_file(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?.write_all(content)
        })
    }

    /// Replaces the only occurrence of `old`. Both texts take on the file's line ends.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> Result<(), FileError> {
        let target = self.admit(path, Access::Write)?;
        if let Some(reason) = self.refusal(&target, Access::Read) {
            return Err(super::denied(path, &reason));
        }
        let _editing = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
        let place = Place::find(&target).map_err(at(path))?;
        let content = read::load(place.open_file(OFlags::RDONLY).map_err(at(path))?, path, MAX_EDIT_BYTES)?;
        if read::is_binary(&content) {
            return Err(read::binary(path, content.len() as u64));
        }
        let edited =
            substitute(&content, old, new).map_err(|why| Invalid.because(format!("{path}: {why}")))?;
        replace(&place, &edited).map_err(at(path))
    }

    /// Stores `content` in `folder` under a harmless, unused form of the name, and returns its path.
    pub fn create_new(
        &self,
        folder: &str,
        untrusted_name: &str,
        content: &[u8],
    ) -> Result<String, FileError> {
        let target = self.admit(folder, Access::Write)?;
        let (stem, extension) = harmless_name(untrusted_name);
        let mut name = format!("{stem}{extension}");
        let parent = Place::with_parents(&target.join(&name)).map_err(at(folder))?.folder;
        loop {
            match place::open_file(&parent, OsStr::new(&name), NEW_FILE) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    name = format!("{stem}-{:08x}{extension}", fastrand::u32(..));
                }
                file => {
                    file.and_then(|mut file| file.write_all(content)).map_err(at(folder))?;
                    return Ok(self.display(&target.join(name)));
                }
            }
        }
    }

    fn change(&self, path: &str, action: impl FnOnce(&Place) -> io::Result<()>) -> Result<(), FileError> {
        if device(path).is_some() {
            return Ok(());
        }
        let target = self.admit(path, Access::Write)?;
        if path.ends_with('/') {
            return Err(at(path)(io::ErrorKind::IsADirectory.into()));
        }
        Place::with_parents(&target).and_then(|place| action(&place)).map_err(at(path))
    }
}

fn replace(place: &Place, content: &[u8]) -> io::Result<()> {
    let existing = place.existing()?;
    let draft = format!(".operator-{:016x}.tmp", fastrand::u64(..));
    let finish = |mut file: File| {
        if let Some(stat) = existing {
            // Only root can keep another's ownership; for anyone else the file becomes their own.
            _ = std::os::unix::fs::fchown(&file, Some(stat.st_uid), Some(stat.st_gid));
            fchmod(&file, Mode::from_raw_mode(stat.st_mode & 0o777))?;
        }
        file.write_all(content)?;
        file.sync_data()?;
        Ok(renameat(&place.folder, &draft, &place.folder, &place.name)?)
    };
    finish(place::open_file(&place.folder, OsStr::new(&draft), NEW_FILE)?)
        .inspect_err(|_| _ = unlinkat(&place.folder, &draft, AtFlags::empty()))
}

fn substitute(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    if old.is_empty() {
        return Err("old_text is empty; give the text to replace, or use write_file".into());
    }
    let crlf = memmem::find_iter(content, "\r\n").count() * 2 > memchr::memchr_iter(b'\n', content).count();
    // In a file of mixed line ends, the passage may be of the rarer kind.
    let found = [crlf, !crlf].into_iter().find_map(|crlf| {
        let old = with_line_ends(old, crlf);
        Some((memmem::find(content, old.as_bytes())?, old, crlf))
    });
    let (start, old, crlf) =
        found.ok_or("old_text was not found; it must match exactly, white space included")?;
    if memmem::find(&content[start + 1..], old.as_bytes()).is_some() {
        let count = memmem::find_iter(content, old.as_bytes()).count().max(2);
        return Err(format!(
            "old_text appears {count} times; add more of the text around it to make it unique"
        ));
    }
    Ok([&content[..start], with_line_ends(new, crlf).as_bytes(), &content[start + old.len()..]].concat())
}

fn with_line_ends(text: &str, crlf: bool) -> Cow<'_, str> {
    match (text.contains('\n'), crlf) {
        (false, _) => text.into(),
        (true, false) => text.replace("\r\n", "\n").into(),
        (true, true) => text.replace("\r\n", "\n").replace('\n', "\r\n").into(),
    }
}

/// A stem and an extension (with its dot) that name no folder, hidden file or option, and need no quoting.
fn harmless_name(untrusted: &str) -> (String, String) {
    let last = untrusted.rsplit(['/', '\\']).next().unwrap_or_default();
    let safe = last.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
    let safe = Path::new(safe.trim_matches(['.', '-']));
    let clip = |part: &OsStr, max| crate::text::capped(part.as_encoded_bytes(), max).0;
    let stem = safe.file_stem().map_or("file".into(), |stem| clip(stem, MAX_NAME_BYTES));
    (stem, safe.extension().map_or(String::new(), |extension| format!(".{}", clip(extension, 16))))
}
