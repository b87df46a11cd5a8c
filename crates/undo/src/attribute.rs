//! Adds what a scan found to a turn's list of changes.

use std::collections::BTreeSet;
use std::io;

use crate::entry::{Author, Change, Difference, Entry};
use crate::folder::{FileId, Folder, first};

/// Returns the new list, and whether any of it is the turn's own.
///
/// A `.git` folder that the turn touched is listed in full, so that it can be checked and taken back as a whole.
pub(crate) fn extend(
    folder: &Folder,
    list: Option<FileId>,
    differences: Option<FileId>,
    index: Option<FileId>,
    by: Author,
) -> io::Result<(Option<FileId>, bool)> {
    let mut repositories = BTreeSet::new();
    let mut found = folder.reader::<Difference>(differences.filter(|_| by != Author::Other))?;
    while let Some(Difference { entry, before }) = found.pop()? {
        repositories.extend(before.and_then(|_| entry.path.repository()));
    }

    let mut old = folder.reader::<Change>(list)?;
    let mut found = folder.reader::<Difference>(differences)?;
    let mut index = folder.reader::<Entry>(index.filter(|_| !repositories.is_empty()))?;
    let (mut new, mut has_changes) = (folder.writer(), false);
    while let Some(path) = first([old.next_path(), found.next_path(), index.next_path()]) {
        let repository = path.repository();
        let later = found.take(&path)?.and_then(|Difference { entry, before }| {
            Some(Change { path: entry.path, before: before?, after: entry.state, by })
        });
        let unchanged = index
            .take(&path)?
            .filter(|_| repository.as_ref().is_some_and(|repository| repositories.contains(repository)))
            .map(|entry| Change::none(entry.path, entry.state));
        let change = match (old.take(&path)?, later) {
            (Some(earlier), Some(later)) => Some(combine(earlier, later, repository.is_some())),
            (earlier, later) => earlier.or(later).or(unchanged),
        };
        if let Some(change) = change.filter(|change| repository.is_some() || change.before != change.after) {
            has_changes |= change.is_the_turns();
            new.push(&change)?;
        }
    }
    Ok((new.finish()?, has_changes))
}

fn combine(earlier: Change, later: Change, in_repository: bool) -> Change {
    let by = match (earlier.by, later.by) {
        (Author::Nobody, by) => by,
        (Author::Other, Author::Other) => Author::Other,
        (Author::Turn, Author::Turn) if earlier.after == later.before => Author::Turn,
        (_, Author::Other) => return Change { by: Author::Shared, ..earlier },
        // Taking the turn's change back keeps the other person's earlier one. A `.git` folder needs one moment for all its files.
        (Author::Other, _) if !in_repository => return Change { by: Author::Shared, ..later },
        _ => Author::Shared,
    };
    Change { before: earlier.before, by, ..later }
}
