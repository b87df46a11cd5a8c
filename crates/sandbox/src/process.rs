//! The daemon's side of a running command.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, Shutdown, recv, shutdown};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStdin, ChildStdout};

use crate::capture::Capture;
use crate::launched::{Launched, Launchers, Standby, TIME_TO_END};
use crate::plan::{Confinement, LandlockMode, Plan};
use crate::spare::Spare;
use crate::{Command, TempFolder, firewall, launcher};

const MAX_STDOUT_BYTES: usize = 100_000;
const MAX_STDERR_BYTES: usize = 50_000;
const TAIL_BYTES: usize = 2_000;

/// A way to run commands that is known to work on this host.
#[derive(Debug)]
pub struct Sandbox {
    pub(crate) confinement: Confinement,
    gaps: Vec<String>,
    /// Set at first, and whenever a launcher was killed before it could clean up.
    needs_sweep: AtomicBool,
    launchers: Launchers,
    spare: Spare,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// -1 after a timeout, 128 + n after signal n, 127 for a missing program.
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
    pub duration: Duration,
    pub truncated: bool,
    pub timed_out: bool,
    /// The destinations that the list of hosts kept it from.
    pub refused_hosts: Vec<String>,
}

/// A long-lived command. Dropping this ends it and all that it started.
#[derive(Debug)]
pub struct Process {
    lifeline: tokio::net::UnixStream,
    _temp_folder: Option<TempFolder>,
    tail: Arc<Mutex<Vec<u8>>>,
}

impl Sandbox {
    /// No confinement. Commands still get a clean environment and leave no process behind.
    pub fn bare() -> Sandbox {
        Sandbox::new(Confinement::Bare)
    }

    pub(crate) fn new(confinement: Confinement) -> Sandbox {
        Sandbox {
            gaps: confinement.gaps(),
            confinement,
            needs_sweep: AtomicBool::new(true),
            launchers: Launchers::default(),
            spare: Spare::default(),
        }
    }

    /// The backend and what it enforces.
    pub fn describe(&self) -> String {
        self.confinement.describe()
    }

    /// Where this host falls short, a sentence each.
    pub fn gaps(&self) -> &[String] {
        &self.gaps
    }

    /// Whether a [`TempFolder`] can appear as `/tmp`. That takes a mount namespace.
    pub fn can_replace_tmp(&self) -> bool {
        self.confinement.landlock_mode() == Some(LandlockMode::Namespaces)
            || matches!(self.confinement, Confinement::Bubblewrap { .. })
    }

    /// Whether a list of hosts can be enforced. If not, a command that has one gets no network.
    pub fn enforces_allowed_hosts(&self) -> bool {
        self.confinement.is_supervised()
    }

    /// Starts the next command's launcher now, since that takes as long as a short command does.
    pub fn stand_by(&self) -> Option<Standby> {
        if self.spare.is_ready() { None } else { self.launchers.stand_by() }
    }

    /// Runs a command with empty input. Dropping the future ends it and all that it started.
    pub async fn run(&self, command: Command, timeout: Duration) -> io::Result<Output> {
        let started = Instant::now();
        let on_output = Arc::clone(&command.on_output);
        let [mut out, mut err] =
            [MAX_STDOUT_BYTES, MAX_STDERR_BYTES].map(|max| Capture::new(max, command.keeps_end));
        let _in_use = command.temp_folder.clone();
        let is_one_of_many = command.is_one_of_many;
        let mut plan = self.plan(command)?;
        let reports_end = is_one_of_many && plan.secrets.is_empty() && plan.firewall.is_none();
        plan.reports_end = reports_end;
        let Launched { mut launcher, lifeline, stdout, stderr, .. } =
            self.launch_with_empty_input(&plan).await?;
        let next_plan = reports_end.then_some(Plan { sweep: false, ..plan });
        let refused_hosts;
        let status = {
            let mut finished = std::pin::pin!(async {
                let out = drain(stdout, |bytes| {
                    on_output(bytes);
                    out.add(bytes);
                });
                let err = drain(stderr, |bytes| {
                    on_output(bytes);
                    err.add(bytes);
                });
                tokio::join!(out, err);
                match reports_end.then(|| reported_status(&lifeline)).flatten() {
                    Some(status) => {
                        tokio::spawn(async move { launcher.wait().await });
                        Ok(status)
                    }
                    None => launcher.wait().await,
                }
            });
            let status = tokio::time::timeout(timeout, &mut finished).await.ok();
            refused_hosts = if reports_end { Vec::new() } else { firewall::take_refusals(&lifeline) };
            if status.is_none() {
                _ = shutdown(&lifeline, Shutdown::Write);
                _ = tokio::time::timeout(TIME_TO_END, finished).await;
            }
            status.transpose()?
        };
        let has_exited = status.is_some_and(|status| status.code().is_some());
        self.needs_sweep.fetch_or(!has_exited, Ordering::Relaxed);
        if let Some(plan) = next_plan.filter(|_| has_exited) {
            self.spare.renew(plan);
        }
        let (stdout, stdout_cut) = out.finish();
        let (stderr, stderr_cut) = err.finish();
        Ok(Output {
            exit_code: status.map_or(-1, launcher::exit_code),
            stdout,
            stderr,
            duration: started.elapsed(),
            truncated: stdout_cut || stderr_cut,
            timed_out: status.is_none(),
            refused_hosts,
        })
    }

    /// Starts a command to talk to over its standard input and output.
    pub async fn spawn(&self, command: Command) -> io::Result<(Process, ChildStdin, ChildStdout)> {
        let _temp_folder = command.temp_folder.clone();
        let (reader, writer) = io::pipe()?;
        let stdin = ChildStdin::from_std(OwnedFd::from(writer).into())?;
        let Launched { mut launcher, lifeline, stdout, stderr, .. } =
            self.launch_anew(&self.plan(command)?, reader.into()).await?;
        let process = Process { lifeline, _temp_folder, tail: Arc::default() };
        let tail = Arc::clone(&process.tail);
        tokio::spawn(async move {
            drain(stderr, |bytes| keep_tail(&mut tail.lock().unwrap_or_else(PoisonError::into_inner), bytes))
                .await;
            launcher.wait().await
        });
        Ok((process, stdin, stdout))
    }

    pub(crate) fn plan(&self, command: Command) -> io::Result<Plan> {
        let mut plan = command.into_plan()?;
        plan.confinement = self.confinement.clone();
        plan.settle_firewall()?;
        plan.sweep = self.needs_sweep.swap(false, Ordering::Relaxed);
        Ok(plan)
    }

    pub(crate) async fn launch_anew(&self, plan: &Plan, stdin: OwnedFd) -> io::Result<Launched> {
        let mut launched = self.launchers.next()?;
        launched.send_plan(plan, stdin).await?;
        // A launcher that could not set up the sandbox has gone, and its output says why.
        _ = launched.send_words(plan).await;
        Ok(launched)
    }

    async fn launch_with_empty_input(&self, plan: &Plan) -> io::Result<Launched> {
        if let Some(mut spare) = self.spare.take(plan)
            && spare.send_words(plan).await.is_ok()
        {
            return Ok(spare);
        }
        self.launch_anew(plan, File::open("/dev/null")?.into()).await
    }
}

impl Process {
    /// The destinations that the list of hosts has kept it from since the last call.
    pub fn take_refused_hosts(&self) -> Vec<String> {
        firewall::take_refusals(&self.lifeline)
    }

    /// The end of what the command has written to standard error.
    pub fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(&self.tail.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}

/// A launcher sends it before it closes its output, unless it failed or was killed.
fn reported_status(lifeline: &tokio::net::UnixStream) -> Option<ExitStatus> {
    let mut code = [0u8];
    let (length, _) = recv(lifeline, &mut code, RecvFlags::DONTWAIT).ok()?;
    (length == 1).then(|| ExitStatus::from_raw(i32::from(code[0]) << 8))
}

async fn drain(mut pipe: impl AsyncRead + Unpin, mut keep: impl FnMut(&[u8])) {
    let mut buffer = Vec::with_capacity(64 << 10);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        keep(&buffer);
        buffer.clear();
    }
}

fn keep_tail(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend_from_slice(bytes);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
}
