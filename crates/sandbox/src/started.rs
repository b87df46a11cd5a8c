//! A command that runs until it ends or is told to, while the caller reads its output.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use crate::firewall::{self, MAX_REFUSAL_BYTES};
use crate::launched::{Launched, TIME_TO_END};
use crate::plan::Plan;
use crate::{Command, Sandbox, TempFolder, launcher};

/// Dropping this ends the command and all that it started, with SIGTERM and shortly afterwards SIGKILL.
#[derive(Debug)]
pub struct Started {
    launcher: Child,
    lifeline: UnixStream,
    _temp_folder: Option<TempFolder>,
}

impl Started {
    /// Starts `command` with a pipe for each of its standard streams. It waits while an output pipe is full.
    pub async fn new(
        sandbox: &Sandbox,
        command: Command,
    ) -> io::Result<(Started, ChildStdin, ChildStdout, ChildStderr)> {
        let _temp_folder = command.temp_folder.clone();
        let (reader, writer) = io::pipe()?;
        let stdin = ChildStdin::from_std(OwnedFd::from(writer).into())?;
        let plan = Plan { ends_gracefully: true, ..sandbox.plan(command)? };
        let Launched { launcher, lifeline, stdout, stderr, .. } =
            sandbox.launch_anew(&plan, reader.into()).await?;
        Ok((Started { launcher, lifeline, _temp_folder }, stdin, stdout, stderr))
    }

    /// The exit code, which is 128 + n after signal n. Waiting can be cancelled and taken up again.
    pub async fn wait(&mut self) -> i32 {
        self.launcher.wait().await.map_or(-1, launcher::exit_code)
    }

    /// Waits until the list of hosts refuses a destination. None once the command has ended.
    pub async fn next_refused_hosts(&mut self) -> Option<Vec<String>> {
        let mut lines = Vec::with_capacity(MAX_REFUSAL_BYTES);
        let length = self.lifeline.read_buf(&mut lines).await.ok()?;
        (length > 0).then(|| firewall::refusals_in(&lines))
    }

    /// Ends the command, and waits until its ports and files are free.
    pub async fn end(mut self) {
        drop(self.lifeline);
        _ = tokio::time::timeout(TIME_TO_END, self.launcher.wait()).await;
    }
}
