//! When a long read, listing or search has to end.

use std::io;
use std::time::{Duration, Instant};

use super::Workspace;

const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) struct Deadline<'a> {
    at: Instant,
    workspace: &'a Workspace,
}

impl Deadline<'_> {
    pub(super) fn start(workspace: &Workspace) -> Deadline<'_> {
        Deadline { at: Instant::now() + TIME_LIMIT, workspace }
    }

    /// Whether the time is up, or the caller no longer wants the result.
    pub(super) fn has_passed(self) -> bool {
        Instant::now() > self.at || (self.workspace.is_cancelled)()
    }

    pub(super) fn check(self) -> io::Result<()> {
        if self.has_passed() {
            let message = format!("reading took over {} s; use exec for this file", TIME_LIMIT.as_secs());
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        Ok(())
    }
}
