//! Reading instruction files, memory and skills from a workspace. What cannot be read is left out.

use std::io::Read;

use operator_sandbox::Workspace;

use crate::text::clip;
use crate::tools::{Instructions, Skill};

const DOCUMENTS: [&str; 4] = ["AGENTS.md", "SOUL.md", "USER.md", "IDENTITY.md"];
const MEMORY: &str = "memory/MEMORY.md";
const MAX_DOCUMENT_BYTES: usize = 16_000;
const MAX_FRONT_MATTER_BYTES: usize = 4_000;
const MAX_SKILLS: usize = 100;

pub(super) fn gather(files: &Workspace, memory: bool) -> Instructions {
    // This runs for every message, and most are missing. Looking is far cheaper than a confined open.
    let exists = |path: &&str| files.root().join(path).symlink_metadata().is_ok();
    let paths = DOCUMENTS.into_iter().chain(memory.then_some(MEMORY)).filter(exists);
    let documents =
        paths.filter_map(|path| Some((path.to_owned(), beginning(files, path, MAX_DOCUMENT_BYTES)?)));
    let listing = Some("skills").filter(exists).and_then(|path| files.list(path, MAX_SKILLS).ok());
    let skills = listing.into_iter().flat_map(|listing| listing.entries).filter_map(|folder| {
        let path = format!("skills/{}/SKILL.md", folder.name);
        let text = beginning(files, &path, MAX_FRONT_MATTER_BYTES)?;
        let name = front_matter(&text, "name").unwrap_or(folder.name);
        let description = front_matter(&text, "description").unwrap_or_default();
        Some(Skill { name: clip(&name, 64).into(), description: clip(&description, 1024).into(), path })
    });
    Instructions { documents: documents.collect(), skills: skills.collect() }
}

fn beginning(files: &Workspace, path: &str, max_bytes: usize) -> Option<String> {
    let mut bytes = Vec::new();
    files.open_file(path).ok()?.0.take(max_bytes as u64 + 4).read_to_end(&mut bytes).ok()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Some(clip(text.trim(), max_bytes).into_owned()).filter(|text| !text.is_empty())
}

/// One value of the YAML between the leading `---` lines: plain, quoted, or folded over indented lines.
fn front_matter(text: &str, key: &str) -> Option<String> {
    let mut lines = text.strip_prefix("---")?.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let first = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
    let first = if first.starts_with(['>', '|']) { "" } else { first };
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value =
        std::iter::once(first).chain(rest).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(&value).to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::front_matter;

    #[test]
    fn values_are_read_in_the_forms_that_people_write() {
        for written in [
            "Tides: all ports",
            "\"Tides: all ports\"",
            ">-\r\n  Tides:\r\n  all ports",
            "Tides:\n  all ports",
        ] {
            let text = format!("---\r\ndescription: {written}\r\nname: tides\r\n---\r\nname: body");
            assert_eq!(front_matter(&text, "description").as_deref(), Some("Tides: all ports"), "{written}");
            assert_eq!(front_matter(&text, "name").as_deref(), Some("tides"));
        }
        assert_eq!(front_matter("---\nother: x\n---\nname: body", "name"), None);
    }
}
