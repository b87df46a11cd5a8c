//! Reading instruction files and memory from a workspace. What cannot be read is left out, with a note.

use std::io::{self, Read, Seek, SeekFrom};

use operator_sandbox::Workspace;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::outcome::Instructions;
use super::skills;
use crate::store::Person;

const DOCUMENTS: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "IDENTITY.md"];
const MEMORY: &str = "memory/MEMORY.md";
/// How much is read from each end of a document. It is more than the prompt takes, also in UTF-16.
const END_BYTES: u64 = 2 * Instructions::MAX_DOCUMENT_BYTES as u64;

/// The file of facts about one person. The id is escaped, so that it cannot lead to another file.
pub(crate) fn person_file(person: &Person) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    format!("memory/people/{}-{}.md", person.platform, utf8_percent_encode(&person.id, ESCAPED))
}

/// `memory` is whether to read the shared memory, and `person` the path of one person's.
pub(super) fn gather(files: &Workspace, memory: bool, person: Option<&str>) -> Instructions {
    // This runs for every message, and most of the files are missing. This check is far cheaper than a confined open.
    let exists = |path: &&str| files.root().join(path).symlink_metadata().is_ok();
    let mut found = Instructions::default();
    for path in DOCUMENTS.into_iter().chain(memory.then_some(MEMORY)).chain(person).filter(exists) {
        match read_document(files, path) {
            Ok(text) => found.documents.push((path.into(), text)),
            Err(_) => found.omissions.push(format!("{path} could not be read.")),
        }
    }
    if exists(&skills::FOLDER) {
        skills::find(files, &mut found);
    }
    found
}

fn read_document(files: &Workspace, path: &str) -> io::Result<String> {
    let (mut file, size) = files.open_file(path).map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    (&file).take(END_BYTES).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(size.saturating_sub(END_BYTES).max(END_BYTES)))?;
    file.take(END_BYTES).read_to_end(&mut bytes)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Instructions::shorten(&text, Instructions::MAX_DOCUMENT_BYTES).trim().into())
}
