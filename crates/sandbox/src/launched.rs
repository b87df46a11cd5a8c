//! Starting a launcher, and handing it its plan.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStderr, ChildStdout};

use crate::plan::{self, LAUNCHER_FLAG, Plan};

/// A launcher has the daemon's limits as they were at its start, so one that was kept waiting is not used.
const LONGEST_STANDBY: Duration = Duration::from_millis(250);
/// How long a launcher gets to end its command.
pub(crate) const TIME_TO_END: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Launched {
    pub(crate) at: Instant,
    pub(crate) launcher: Child,
    /// The launcher ends everything when this closes, which it also does if the daemon is killed.
    pub(crate) lifeline: tokio::net::UnixStream,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// A launcher that was started ahead, for whichever command comes next. Dropping this ends it if none came.
#[derive(Debug)]
pub struct Standby(Arc<Mutex<Option<Launched>>>);

/// Knows the one launcher that stands by.
#[derive(Debug, Default)]
pub(crate) struct Launchers(Mutex<Weak<Mutex<Option<Launched>>>>);

impl Launchers {
    pub(crate) fn stand_by(&self) -> Option<Standby> {
        let standby = Standby(Arc::new(Mutex::new(Some(self.next().ok()?))));
        *self.0.lock().ok()? = Arc::downgrade(&standby.0);
        Some(standby)
    }

    pub(crate) fn next(&self) -> io::Result<Launched> {
        let waiting = || self.0.lock().ok()?.upgrade()?.lock().ok()?.take();
        waiting().filter(|launched| launched.at.elapsed() < LONGEST_STANDBY).map_or_else(Launched::start, Ok)
    }
}

impl Launched {
    pub(crate) fn start() -> io::Result<Launched> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let lifeline = tokio::net::UnixStream::from_std(ours)?;
        // The link in /proc still works after an upgrade has replaced the file.
        let executable =
            if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut launcher = tokio::process::Command::new(executable)
            .arg(LAUNCHER_FLAG)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = launcher.stdout.take().zip(launcher.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Launched { at: Instant::now(), launcher, lifeline, stdout, stderr })
    }

    pub(crate) async fn send_plan(&mut self, plan: &Plan, stdin: OwnedFd) -> io::Result<()> {
        let claims = plan.firewall.as_ref().and_then(|firewall| firewall.claims.as_ref());
        let descriptors: Vec<_> = [&stdin].into_iter().chain(claims).map(AsFd::as_fd).collect();
        plan::send_fds(&self.lifeline, &descriptors)?;
        self.lifeline.write_all(&line(plan)?).await
    }

    /// The launcher then starts the command.
    pub(crate) async fn send_words(&mut self, plan: &Plan) -> io::Result<()> {
        self.lifeline.write_all(&line(&plan.words)?).await
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
