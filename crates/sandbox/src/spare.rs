//! A launcher that has set up the last command's sandbox again, and waits for the words of the next one.
//!
//! Setting up takes longer than a short command runs. Each launcher still serves one command, and only one that would
//! have got the same sandbox from a new launcher.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit};
use tokio::task::AbortHandle;

use crate::launched::Launched;
use crate::plan::Plan;

/// The caller passes the last result on first. Commands that follow each other faster than this get no spare.
const PAUSE: Duration = Duration::from_millis(20);
/// Long enough for a model to choose its next command.
const KEPT: Duration = Duration::from_secs(30);
const INHERITED_LIMITS: [Resource; 7] = [
    Resource::As,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Stack,
];

#[derive(Debug, Default)]
pub(crate) struct Spare(Mutex<Option<Keeper>>);

/// Dropping this ends the launcher.
#[derive(Debug)]
struct Keeper {
    task: AbortHandle,
    /// The task owns it, so that the launcher also ends with the runtime.
    ready: Weak<Mutex<Option<(Conditions, Launched)>>>,
}

/// What a launcher's sandbox depends on.
#[derive(Debug, PartialEq)]
struct Conditions {
    plan: Vec<u8>,
    /// A rule holds on to the file that its path led to, which may have been replaced or created since.
    files: Vec<Option<(u64, u64)>>,
    limits: [Rlimit; INHERITED_LIMITS.len()],
}

impl Spare {
    /// Replaces the spare launcher with one for `plan`.
    pub(crate) fn renew(&self, plan: Plan) {
        let place = Arc::new(Mutex::new(None));
        let ready = Arc::downgrade(&place);
        let task = tokio::spawn(async move {
            tokio::time::sleep(PAUSE).await;
            // After a failure the next command starts its own launcher, and so gets the error.
            let prepared = prepare(plan).await.ok();
            *lock(&place) = prepared;
            tokio::time::sleep(KEPT).await;
        });
        *lock(&self.0) = Some(Keeper { task: task.abort_handle(), ready });
    }

    pub(crate) fn is_ready(&self) -> bool {
        let place = lock(&self.0).as_ref().and_then(|keeper| keeper.ready.upgrade());
        place.is_some_and(|place| lock(&place).is_some())
    }

    /// The spare launcher, if it suits `plan`. Otherwise it is ended.
    pub(crate) fn take(&self, plan: &Plan) -> Option<Launched> {
        let keeper = lock(&self.0).take()?;
        let place = keeper.ready.upgrade()?;
        let (conditions, launched) = lock(&place).take()?;
        (conditions == Conditions::now(plan).ok()?).then_some(launched)
    }
}

async fn prepare(plan: Plan) -> io::Result<(Conditions, Launched)> {
    let conditions = Conditions::now(&plan)?;
    let mut launched = Launched::start()?;
    launched.send_plan(&plan, File::open("/dev/null")?.into()).await?;
    Ok((conditions, launched))
}

impl Conditions {
    fn now(plan: &Plan) -> io::Result<Conditions> {
        let paths = plan.read.iter().chain(&plan.write).chain(&plan.system).chain([&plan.workspace]);
        Ok(Conditions {
            plan: serde_json::to_vec(plan)?,
            files: paths.map(|path| path.metadata().ok().map(|file| (file.dev(), file.ino()))).collect(),
            limits: INHERITED_LIMITS.map(getrlimit),
        })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
