//! Background processes, on this machine or on a worker.

mod handle;
mod local;
mod log;
mod protocol;
mod tails;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use operator_sandbox::{Command, Sandbox, Started};

pub(crate) use self::handle::ProcessHandle;
use self::local::LocalProcess;
use self::log::Log;
pub(crate) use self::protocol::{ProcessReport, ProcessRequest};
use self::tails::Tails;
pub(crate) use self::tails::foreground_key;
use super::id::WorkspaceId;
use super::outcome::{Failure, FailureKind};

const MAX_PER_WORKSPACE: usize = 8;
/// The output of an ended process can be read for this long, or until this many later ones have ended.
const KEEP_OUTPUT: Duration = Duration::from_secs(3600);
const MAX_ENDED: usize = 64;

/// The processes on this machine. A reload keeps them.
#[derive(Default)]
pub(super) struct Processes {
    entries: Mutex<Vec<Entry>>,
    pub(super) foreground: Tails,
}

struct Entry {
    key: String,
    workspace: WorkspaceId,
    process: Arc<LocalProcess>,
}

impl Processes {
    /// Starts a process, which ends soon unless somebody sends it [`ProcessRequest::Wait`].
    pub(super) async fn start(
        self: &Arc<Self>,
        sandbox: &Sandbox,
        state_dir: &Path,
        workspace: &WorkspaceId,
        key: &str,
        command: Command,
        time_limit: Duration,
    ) -> Result<(), Failure> {
        let cannot_start =
            |error| FailureKind::Unavailable.because(format!("the command could not start: {error}"));
        let log = Log::create(state_dir.to_owned()).await.map_err(cannot_start)?;
        let process = Arc::new(LocalProcess::new(log));
        let listing =
            self.add(Entry { key: key.into(), workspace: workspace.clone(), process: Arc::clone(&process) })?;
        let (started, stdin, stdout, stderr) = Started::new(sandbox, command).await.map_err(cannot_start)?;
        process.connect_input(stdin).await;
        tokio::spawn(async move {
            process.supervise(started, stdout, stderr, time_limit).await;
            listing.processes.forget_oldest_ended();
            drop(process);
            tokio::time::sleep(KEEP_OUTPUT).await;
            drop(listing);
        });
        Ok(())
    }

    fn add(self: &Arc<Self>, entry: Entry) -> Result<Listing, Failure> {
        let mut entries = self.entries();
        let running =
            entries.iter().filter(|each| each.workspace == entry.workspace && each.process.is_running());
        if running.count() >= MAX_PER_WORKSPACE {
            return Err(FailureKind::Invalid.because(format!(
                "this workspace has {MAX_PER_WORKSPACE} background processes, which is the limit; stop one first"
            )));
        }
        let listing = Listing { processes: Arc::clone(self), key: entry.key.clone() };
        entries.push(entry);
        Ok(listing)
    }

    fn find(&self, key: &str) -> Option<Arc<LocalProcess>> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| Arc::clone(&entry.process))
    }

    /// Each ended process keeps a file open.
    fn forget_oldest_ended(&self) {
        let mut entries = self.entries();
        let ended =
            entries.iter().enumerate().filter_map(|(at, entry)| Some((entry.process.ended_at()?, at)));
        if ended.clone().count() > MAX_ENDED
            && let Some((_, at)) = ended.min()
        {
            entries.remove(at);
        }
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Takes a process off the list when it is dropped.
struct Listing {
    processes: Arc<Processes>,
    key: String,
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.processes.entries().retain(|entry| entry.key != self.key);
    }
}
