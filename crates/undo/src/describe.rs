//! Turns a list of changes into what people read.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;

use crate::Changes;
use crate::contents::Contents;
use crate::entry::{Change, Omission, State};
use crate::folder::{FileId, Folder};
use crate::path::printable;

const MAX_TEXT_BYTES: u64 = 1 << 20;
/// The diff's memory grows with the number of lines.
const MAX_TEXT_LINES: usize = 50_000;
const MAX_DIFF_BYTES: usize = 4 << 20;
const DIFF_TIME: Duration = Duration::from_secs(5);

fn for_each_own(folder: &Folder, list: FileId, mut each: impl FnMut(Change)) -> io::Result<()> {
    let mut changes = folder.reader::<Change>(Some(list))?;
    while let Some(change) = changes.pop()? {
        if change.is_the_turns() {
            each(change);
        }
    }
    Ok(())
}

pub(crate) fn count_removed(folder: &Folder, list: FileId) -> io::Result<u64> {
    let mut added = Vec::new();
    for_each_own(folder, list, |Change { before, after, .. }| {
        added.extend(identity(&after).filter(|new| Some(*new) != identity(&before)));
    })?;
    added.sort_unstable();
    // A new file can be the new name of only one removed file. Equal ones are counted at the first of them.
    let mut matched = vec![0u32; added.len()];
    let mut is_renamed = |removed: u128| {
        let first = added.partition_point(|other| *other < removed);
        let is_found =
            matched.get(first).is_some_and(|used| added.get(first + *used as usize) == Some(&removed));
        if is_found {
            matched[first] += 1;
        }
        is_found
    };
    let mut count = 0;
    for_each_own(folder, list, |Change { path, before, after, .. }| {
        let is_gone = after.is_absent() || after.folder_mode().is_some();
        let is_file = match path.repository() {
            Some(repository) => repository == path && after.is_absent(),
            None => {
                matches!(
                    before,
                    State::File { .. }
                        | State::Symlink { .. }
                        | State::Omitted { why: Omission::TooLarge, .. }
                )
            }
        };
        count += u64::from(is_gone && is_file && !identity(&before).is_some_and(&mut is_renamed));
    })?;
    Ok(count)
}

/// What stays the same when a file is renamed. Empty files are all alike, so they have none.
fn identity(state: &State) -> Option<u128> {
    match state {
        State::File { content, .. } if content.size > 0 => Some(u128::from_le_bytes(content.hash)),
        State::Omitted { why: Omission::TooLarge, fingerprint } => Some((*fingerprint).into()),
        _ => None,
    }
}

pub(crate) fn describe(
    folder: &Folder,
    list: FileId,
    contents: &mut Contents,
    may_show: &dyn Fn(&Path) -> bool,
    changes: &mut Changes,
) -> io::Result<()> {
    // A hidden file stays hidden under the name that the turn moved it to.
    let mut hidden = HashSet::new();
    for_each_own(folder, list, |change| {
        if !may_show(&change.path.to_path()) {
            hidden.extend([&change.before, &change.after].into_iter().filter_map(identity));
        }
    })?;
    let deadline = Instant::now() + DIFF_TIME;
    let mut last_repository = None;
    for_each_own(folder, list, |Change { path, before, after, .. }| {
        let repository = path.repository();
        if repository.is_some() && repository == last_repository {
            return;
        }
        let shown = repository.as_ref().unwrap_or(&path);
        let names = match (&before, &after) {
            (State::Absent, _) if *shown == path => &mut changes.added,
            (_, State::Absent) if *shown == path => &mut changes.removed,
            _ => &mut changes.changed,
        };
        names.push(shown.to_string());
        last_repository = repository;
        let is_hidden = |state| identity(state).is_some_and(|identity| hidden.contains(&identity));
        if last_repository.is_some() || is_hidden(&before) || is_hidden(&after) || !may_show(&path.to_path())
        {
            return;
        }
        changes.diff_is_cut |= Instant::now() > deadline;
        if !changes.diff_is_cut
            && let (Some(old), Some(new)) = (text(&before, contents), text(&after, contents))
        {
            let label = |side, state: &State| {
                if state.is_absent() { "/dev/null".into() } else { format!("{side}/{path}") }
            };
            let lines = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
            let diff = lines.unified_diff().header(&label("a", &before), &label("b", &after)).to_string();
            changes.diff_is_cut = changes.diff.len() + diff.len() > MAX_DIFF_BYTES;
            if !changes.diff_is_cut {
                changes.diff += &diff;
            }
        }
    })
}

/// Returns `None` for what a diff cannot show.
fn text(state: &State, contents: &mut Contents) -> Option<String> {
    match state {
        State::Absent | State::Folder { .. } => Some(String::new()),
        State::Symlink { target, .. } => Some(format!("symlink to {}\n", printable(target))),
        State::File { content, .. } if content.size <= MAX_TEXT_BYTES => {
            let bytes = contents.read(*content).ok().filter(|bytes| !bytes.contains(&0))?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
                .filter(|text| text.lines().count() <= MAX_TEXT_LINES)
        }
        _ => None,
    }
}
