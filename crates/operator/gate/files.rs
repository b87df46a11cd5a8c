//! Carrying out the plans that read and write files. Everything here blocks.

use std::sync::Arc;

use operator_sandbox::Workspace;

use super::instructions;
use super::quota::Quota;
use crate::tools::{DirEntry, EntryKind, Failure, FailureKind, INBOX, Match, Outcome, Plan};

const MAX_ENTRIES: usize = 500;
const MAX_MATCHES: usize = 200;

pub(super) fn carry_out(files: &Workspace, quota: &Arc<Quota>, plan: Plan) -> Result<Outcome, Failure> {
    Ok(match plan {
        Plan::ReadFile { path, offset, limit } => Outcome::Text(files.read(&path, offset, limit)?),
        Plan::ListDir { path } => {
            let listing = files.list(&path, MAX_ENTRIES)?;
            let entries = listing.entries.into_iter().map(|entry| DirEntry {
                kind: if entry.is_dir { EntryKind::Directory } else { EntryKind::File },
                modified_at: jiff::Timestamp::try_from(entry.modified).unwrap_or_default().to_string(),
                name: entry.name,
                path: entry.path,
                size: entry.size,
            });
            Outcome::Listing { entries: entries.collect(), truncated: listing.truncated }
        }
        Plan::Grep { pattern, path, include, max_results } => {
            let max = max_results.unwrap_or(MAX_MATCHES).min(MAX_MATCHES);
            let found = files.grep(&pattern, &path, include.as_deref(), max)?;
            let matches =
                found.matches.into_iter().map(|m| Match { file: m.file, line: m.line, content: m.content });
            Outcome::Matches { matches: matches.collect(), truncated: found.truncated }
        }
        Plan::WriteFile { path, content } => {
            quota.reserve(files, content.len())?;
            files.write(&path, content.as_bytes())?;
            Outcome::Text(format!("Wrote {} bytes to {path}.", content.len()))
        }
        Plan::AppendFile { path, content } => {
            quota.reserve(files, content.len())?;
            files.append(&path, content.as_bytes())?;
            Outcome::Text(format!("Added {} bytes to {path}.", content.len()))
        }
        Plan::EditFile { path, old_text, new_text } => {
            quota.reserve(files, new_text.len().saturating_sub(old_text.len()))?;
            files.edit(&path, &old_text, &new_text)?;
            Outcome::Text(format!("Edited {path}."))
        }
        Plan::Load { path, max_bytes } => Outcome::Bytes(files.load(&path, max_bytes)?),
        Plan::Open { path, max_bytes } => match files.open_file(&path)? {
            (file, size) if size <= max_bytes => Outcome::File { file, size },
            (_, size) => {
                return Err(FailureKind::TooLarge
                    .because(format!("{path} has {size} bytes; the limit is {max_bytes}")));
            }
        },
        Plan::Receive { name, bytes } => {
            quota.reserve(files, bytes.len())?;
            Outcome::Saved { path: files.create_new(INBOX, &name, &bytes)? }
        }
        Plan::Instructions { memory } => Outcome::Instructions(instructions::gather(files, memory)),
        other => return Err(FailureKind::Invalid.because(format!("{} works only in a chat", other.tool()))),
    })
}
