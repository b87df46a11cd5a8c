//! Finding the skills in a workspace, and reading their front matter. Everything here blocks.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;

use operator_sandbox::{FileErrorKind, Workspace};
use serde::Deserialize;

use super::outcome::{Instructions, Skill};
use crate::text::clip;

pub(super) const FOLDER: &str = "skills";
const MAX_DEPTH: usize = 4;
const MAX_SKILLS: usize = 100;
/// The search runs for every message, so the number of folders that it visits is limited.
const MAX_FOLDERS: usize = 1_000;
const MAX_FRONT_MATTER_BYTES: u64 = 16_000;
const SKIPPED_FOLDERS: [&str; 2] = [".git", "node_modules"];

#[derive(Default, Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

/// A folder with a `SKILL.md` is a skill, and its subfolders hold that skill's own files.
pub(super) fn find(files: &Workspace, found: &mut Instructions) {
    let mut folders = VecDeque::from([(FOLDER.to_owned(), 0)]);
    let (mut room, mut complete) = (MAX_FOLDERS, true);
    while let Some((folder, depth)) = folders.pop_front() {
        let path = format!("{folder}/SKILL.md");
        match (depth > 0).then(|| files.open_file(&path)) {
            Some(Ok(_)) if found.skills.len() == MAX_SKILLS => {
                complete = false;
                break;
            }
            Some(Ok((file, _))) => found.skills.push(read_skill(file, &folder, path)),
            Some(Err(error)) if error.kind != FileErrorKind::NotFound => complete = false,
            _ if depth == MAX_DEPTH => {}
            _ => match files.list(&folder, room) {
                Ok(listing) => {
                    complete &= !listing.truncated;
                    for entry in listing.entries {
                        if entry.is_dir && !SKIPPED_FOLDERS.contains(&entry.name.as_str()) {
                            folders.push_back((format!("{folder}/{}", entry.name), depth + 1));
                            room -= 1;
                        }
                    }
                }
                Err(_) => complete = false,
            },
        }
    }
    if !complete {
        found.omissions.push(format!("Some skills are not listed. Look in {FOLDER}/ for the rest."));
    }
}

/// A skill with broken front matter is still listed, by its folder's name.
fn read_skill(file: File, folder: &str, path: String) -> Skill {
    let mut bytes = Vec::new();
    let read = file.take(MAX_FRONT_MATTER_BYTES).read_to_end(&mut bytes).map_err(|error| error.to_string());
    let (front, problem) = match read.and_then(|_| front_matter(&encoding_rs::UTF_8.decode(&bytes).0)) {
        Ok(front) => (front, None),
        Err(why) => (FrontMatter::default(), Some(why)),
    };
    let one_line = |text: &str, max_bytes| {
        clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), max_bytes).into_owned()
    };
    let name = front.name.as_deref().filter(|name| !name.is_empty()).or(folder.rsplit('/').next());
    Skill {
        name: one_line(name.unwrap_or_default(), 64),
        description: one_line(&front.description.unwrap_or_default(), 1024),
        path,
        problem,
    }
}

/// Reads the YAML between the leading `---` lines.
fn front_matter(text: &str) -> Result<FrontMatter, String> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let lines: Vec<_> = text.trim_start().lines().collect();
    if !lines.first().is_some_and(is_fence) {
        return Ok(FrontMatter::default());
    }
    let length = lines[1..].iter().position(is_fence);
    let length = length.ok_or(format!("it has no closing --- within {MAX_FRONT_MATTER_BYTES} bytes"))?;
    // The first fence stays, so that an error's line number is that of the file.
    match serde_saphyr::from_str::<Option<FrontMatter>>(&lines[..=length].join("\n")) {
        Ok(front) => Ok(front.unwrap_or_default()),
        // The error's other lines quote the file.
        Err(error) => Err(clip(error.to_string().lines().next().unwrap_or_default(), 200).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::front_matter;

    #[test]
    fn values_are_read_in_the_forms_that_people_write() {
        for written in
            ["'Tides: all ports' # a comment", r#""Tides:\x20all ports""#, ">-\r\n  Tides:\r\n  all ports"]
        {
            let text =
                format!("---\r\ndescription: {written}\r\nname: 2048\r\nmore: [1]\r\n---\r\nname: body");
            let front = front_matter(&text).unwrap();
            assert_eq!(front.description.as_deref(), Some("Tides: all ports"), "{written}");
            assert_eq!(front.name.as_deref(), Some("2048"));
        }
        for text in ["---\nother: x\n---\nname: body", "---\n---\n", "name: body"] {
            assert_eq!(front_matter(text).unwrap().name, None, "{text}");
        }
    }

    #[test]
    fn any_front_matter_is_read_or_refused_in_one_line() {
        let parts: Vec<_> = "name|description|: |\n|  |---|\"|'|[|{|&a |*a|#|>|語|\t".split('|').collect();
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2_000 {
            let yaml: String = (0..random.u8(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
            if let Err(why) = front_matter(&format!("---\n{yaml}\n---\n")) {
                assert_eq!(why.lines().count(), 1, "{yaml:?}");
            }
        }
    }
}
