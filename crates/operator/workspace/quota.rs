//! The workspace quota. Small workspaces are measured each time; large ones in the background.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use operator_sandbox::{TempFolder, Workspace};

use super::outcome::{Failure, FailureKind};

/// A walk that takes longer than this is too slow to repeat for every call.
const CHEAP_WALK: Duration = Duration::from_millis(10);
/// A measured size is reused for this many times as long as its walk took.
const REUSE_FACTOR: u32 = 20;
const MEGABYTE: u64 = 1 << 20;

pub(super) struct Quota {
    limit: Option<u64>,
    large: DashMap<PathBuf, Reading>,
}

struct Reading {
    bytes: u64,
    /// None while a new walk is under way.
    stale_at: Option<Instant>,
}

impl Quota {
    pub(super) fn new(limit: Option<u64>) -> Self {
        Self { limit, large: DashMap::new() }
    }

    /// Fails unless `bytes` more fit in the workspace and its temporary folder together.
    pub(super) fn reserve(
        self: &Arc<Self>,
        files: &Workspace,
        temp: Option<TempFolder>,
        bytes: usize,
    ) -> Result<(), Failure> {
        let Some(limit) = self.limit else { return Ok(()) };
        let fits = |used: u64| used.saturating_add(bytes as u64) <= limit;
        // Measure again before refusing, so that deleting files helps at once.
        let used =
            self.remembered(files, temp).filter(|&used| fits(used)).unwrap_or_else(|| self.measure(files));
        if !fits(used) {
            return Err(FailureKind::OverQuota.because(format!(
                "the workspace has no room left in its quota of {} MB ({} MB used); delete files, also in $TMPDIR, to make room",
                limit / MEGABYTE,
                used.div_ceil(MEGABYTE)
            )));
        }
        if let Some(mut reading) = self.large.get_mut(files.root()) {
            reading.bytes += bytes as u64;
        }
        Ok(())
    }

    fn remembered(self: &Arc<Self>, files: &Workspace, temp: Option<TempFolder>) -> Option<u64> {
        let mut reading = self.large.get_mut(files.root())?;
        if reading.stale_at.take_if(|at| *at <= Instant::now()).is_some() {
            let (quota, root) = (Arc::clone(self), files.root().to_owned());
            tokio::task::spawn_blocking(move || match Workspace::open(&root) {
                Ok(files) => drop(quota.measure(&temp.iter().fold(files, Workspace::temp_folder))),
                Err(_) => drop(quota.large.remove(&root)),
            });
        }
        Some(reading.bytes)
    }

    fn measure(&self, files: &Workspace) -> u64 {
        let started = Instant::now();
        let bytes = files.disk_usage();
        let took = started.elapsed();
        if took < CHEAP_WALK {
            self.large.remove(files.root());
        } else {
            let reading = Reading { bytes, stale_at: Some(Instant::now() + took * REUSE_FACTOR) };
            self.large.insert(files.root().to_owned(), reading);
        }
        bytes
    }
}
