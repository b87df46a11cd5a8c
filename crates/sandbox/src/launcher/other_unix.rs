//! The monitor where there is no subreaper and no seccomp: it knows only the command's process group.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, kill_process_group};

use super::child;
use super::scratch::Scratch;
use crate::plan::Plan;

pub(super) const DESCRIPTORS: &str = "/dev/fd";

pub(super) fn launch(
    plan: Plan,
    _scratch: &Scratch,
    stdin: OwnedFd,
    watch: impl FnOnce(Pid, Monitor) -> i32,
) -> io::Result<i32> {
    Ok(watch(child::start(plan, stdin, || Ok(()), child::command)?, Monitor))
}

pub(super) struct Monitor;

impl Monitor {
    pub(super) fn requests(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    pub(super) fn answer(&mut self, _events: PollFlags) {}

    pub(super) fn is_overrun(&mut self) -> bool {
        false
    }

    pub(super) fn terminate_all(&self, command: Pid) {
        _ = kill_process_group(command, Signal::TERM);
    }

    pub(super) fn end_all(self, command: Pid) -> bool {
        kill_process_group(command, Signal::KILL).is_ok()
    }
}
