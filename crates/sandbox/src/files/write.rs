//! Writing whole files.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, fchmod, renameat, unlinkat};
use unicode_general_category::GeneralCategory::{EnclosingMark, NonspacingMark, SpacingMark};
use unicode_general_category::get_general_category;

use super::{Access, FileError, Place, Workspace, at, device, place};

const MAX_NAME_BYTES: usize = 200;
const NEW_FILE: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL);

impl Workspace {
    /// Replaces the file atomically, keeping its mode and making parent folders.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<(), FileError> {
        self.change(path, |place| replace(place, content))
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

    pub(super) fn change(
        &self,
        path: &str,
        action: impl FnOnce(&Place) -> io::Result<()>,
    ) -> Result<(), FileError> {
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

pub(super) fn replace(place: &Place, content: &[u8]) -> io::Result<()> {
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

/// The name that [`Workspace::create_new`] gives a file, unless that name is taken.
pub fn safe_file_name(untrusted: &str) -> String {
    let (stem, extension) = harmless_name(untrusted);
    stem + &extension
}

/// A stem and an extension (with its dot) that name no folder, hidden file or option, and need no quoting.
fn harmless_name(untrusted: &str) -> (String, String) {
    let last = untrusted.rsplit(['/', '\\']).next().unwrap_or_default();
    let mut in_word = false;
    let safe = last.replace(
        |c: char| {
            in_word = c.is_alphanumeric() || (in_word && continues_word(c));
            !in_word && !"._-".contains(c)
        },
        "_",
    );
    let safe = Path::new(safe.trim_matches(['.', '-']));
    let clip = |part: &OsStr, max| crate::text::capped(part.as_encoded_bytes(), max).0;
    let stem = safe.file_stem().map_or("file".into(), |stem| clip(stem, MAX_NAME_BYTES));
    (stem, safe.extension().map_or(String::new(), |extension| format!(".{}", clip(extension, 16))))
}

/// Accents, vowel signs and tone marks, and the joiners that Persian and the Indic scripts spell with.
fn continues_word(c: char) -> bool {
    matches!(get_general_category(c), NonspacingMark | SpacingMark | EnclosingMark)
        || matches!(c, '\u{200c}' | '\u{200d}')
}
