//! Checks a large index against the workspace on several threads, since `stat` is most of a scan's cost.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crate::entry::{Entry, NO_STAMP, Omission};
use crate::folder::{FileId, Folder, LIST};
use crate::path::RelPath;
use crate::tree::Tree;

/// About a thousand entries, which take far longer to check than a thread takes to start.
const BYTES_PER_THREAD: u64 = 64 << 10;
const MAX_THREADS: usize = 8;
const BATCH: usize = 256;
/// Deeper entries are left to the scan, so that the threads keep few handles open.
const MAX_DEPTH: usize = 24;

/// Returns the sorted offsets of the index entries that the scan must examine, or `None` for all of them.
pub(crate) fn suspects(
    tree: &Tree,
    folder: &Folder,
    index: Option<FileId>,
    excluded: &[RelPath],
    now: Duration,
) -> io::Result<Option<Vec<u64>>> {
    let useful = index.map_or(0, |index| folder.size(index, LIST) / BYTES_PER_THREAD) as usize;
    if useful < 2 {
        return Ok(None);
    }
    let threads = useful.min(MAX_THREADS).min(thread::available_parallelism().map_or(1, usize::from));
    let next_batch = AtomicUsize::new(0);
    let check = || -> io::Result<Vec<u64>> {
        let (mut tree, mut entries) = (tree.try_clone()?, folder.reader::<Entry>(index)?);
        let (mut suspects, mut position) = (Vec::new(), 0);
        while entries.peek().is_some() {
            let start = next_batch.fetch_add(BATCH, Ordering::Relaxed);
            entries.skip(start - position)?;
            position = start + BATCH;
            for _ in 0..BATCH {
                let offset = entries.offset();
                let Some(entry) = entries.pop()? else { break };
                if excluded.contains(&entry.path) || !is_current(&entry, &mut tree, now) {
                    suspects.push(offset);
                }
            }
        }
        Ok(suspects)
    };
    thread::scope(|scope| {
        // If a thread cannot start, the others take its batches.
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, check)).collect();
        let mut suspects = check()?;
        for helper in helpers {
            suspects.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        suspects.sort_unstable();
        Ok(Some(suspects))
    })
}

fn is_current(entry: &Entry, tree: &mut Tree, now: Duration) -> bool {
    entry.stamp != NO_STAMP
        && !entry.incomplete
        && entry.state.omission() != Some(Omission::Rebuildable)
        && entry.path.depth() <= MAX_DEPTH
        && matches!(tree.status(&entry.path), Ok(Some(status)) if status.stamp(now) == entry.stamp)
}
