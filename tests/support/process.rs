//! The binary as a child process.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle};

pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::wait::{Watched, eventually};

/// Tests that run at the same time hold more connections than the usual limit of 1,024 allows.
pub(super) fn allow_many_open_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.map(|limit| limit.min(16_384)), maximum }).unwrap();
}

/// What a process has written so far.
pub(crate) type Output = Arc<Watched<Vec<u8>>>;

pub(crate) fn output() -> Output {
    Arc::new(Watched::new(Vec::new()))
}

pub(crate) fn text(output: &Output) -> String {
    String::from_utf8_lossy(&output.lock()).into_owned()
}

/// Killed when dropped. Its output goes through pipes, so that a limit on file sizes spares it.
pub(crate) struct Process {
    child: Child,
    readers: [JoinHandle<()>; 2],
}

impl Process {
    pub(crate) fn spawn(mut command: Command, stdout: &Output, stderr: &Output) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let readers =
            [collect(child.stdout.take().unwrap(), stdout), collect(child.stderr.take().unwrap(), stderr)];
        Self { child, readers }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its id may be another's.
        if !self.has_ended() {
            rustix::process::kill_process(self.pid(), signal).unwrap();
        }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the exit and for the last of the output.
    #[track_caller]
    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the process to end", || {
            self.has_ended() && self.readers.iter().all(JoinHandle::is_finished)
        });
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(super) fn collect(mut pipe: impl Read + Send + 'static, output: &Output) -> JoinHandle<()> {
    let output = output.clone();
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            output.update(|bytes| bytes.extend(&buffer[..count]));
        }
    })
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// `None` after a signal.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

#[track_caller]
pub(crate) fn run(mut command: Command, input: &str) -> Finished {
    let (stdout, stderr) = (output(), output());
    command.stdin(Stdio::piped());
    let mut process = Process::spawn(command, &stdout, &stderr);
    // It may end without reading.
    let _ = process.child.stdin.take().unwrap().write_all(input.as_bytes());
    Finished { code: process.wait().code(), stdout: text(&stdout), stderr: text(&stderr) }
}

/// A long `sleep` command that no other test runs, for [`running`] to look for.
pub(crate) fn unique_sleep() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("sleep 280.{}{:04}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Whether some process has exactly this command line. It goes by words, as ids differ between namespaces.
pub(crate) fn running(command: &str) -> bool {
    let wanted = format!("{}\0", command.replace(' ', "\0")).into_bytes();
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|entry| std::fs::read(entry.path().join("cmdline")).is_ok_and(|line| line == wanted))
}
