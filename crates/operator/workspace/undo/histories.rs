//! Finding the undo history of a workspace.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use operator_undo::Report;

use super::history::History;
use crate::store::{self, Millis};

/// Each history keeps a file open, so the idle ones are closed once there are this many.
const MAX_HISTORIES: usize = 256;

/// The histories of all workspaces. It outlasts reloads, since dropping a history ends its open turns.
pub(in crate::workspace) struct Histories {
    by_root: DashMap<PathBuf, Arc<History>>,
    /// The undos that a crash cut short, and that were finished since.
    pub(super) recovered: Mutex<Vec<Report>>,
    pub(super) started_at: Millis,
}

impl Default for Histories {
    fn default() -> Self {
        Self { by_root: DashMap::new(), recovered: Mutex::default(), started_at: store::now() }
    }
}

impl Histories {
    pub(super) fn of(&self, root: &Path) -> Arc<History> {
        if self.by_root.len() >= MAX_HISTORIES && !self.by_root.contains_key(root) {
            // A queued job and a running call each hold a clone.
            self.by_root.retain(|_, history| Arc::strong_count(history) > 1 || history.has_open_turns());
        }
        Arc::clone(&self.by_root.entry(root.into()).or_insert_with(|| History::new(root.into())))
    }

    pub(super) fn existing(&self, root: &Path) -> Option<Arc<History>> {
        self.by_root.get(root).map(|history| Arc::clone(&history))
    }
}
