//! Confinement on Linux.
//!
//! With the `landlock` backend, Landlock decides about files, a seccomp filter refuses what Landlock
//! cannot see, and the few calls that are harmless inside but harmful outside go to the supervisor.
//! Namespaces, where the host allows them, only spare the supervisor some of that work.

mod bpf;
mod bubblewrap;
mod caller;
mod family;
mod filter;
mod layout;
mod metadata;
mod namespaces;
mod network;
mod own_files;
mod pinned;
mod rules;
mod sockets;
mod supervisor;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

pub(crate) use rules::landlock_abi;
use rustix::event::PollFlags;
use rustix::process::{Pid, getpid, set_child_subreaper};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::scratch::Scratch;
use crate::plan::{self, Confinement, LandlockMode, Plan};
use family::Census;
use network::Network;
use supervisor::Supervisor;

pub(super) const DESCRIPTORS: &str = "/proc/self/fd";

/// Sets up the command's view of the host, and has `run` start it and watch over it there.
pub(super) fn launch(
    mut plan: Plan,
    scratch: &Scratch,
    run: impl FnOnce(Command, Monitor) -> i32,
) -> io::Result<i32> {
    let start = |plan: &Plan, mut command, replaced: &[&Path]| {
        let monitor = Monitor::prepare(plan, scratch.temp(), replaced, &mut command)?;
        Ok(run(command, monitor))
    };
    match plan.confinement.clone() {
        Confinement::Bubblewrap { program } => {
            let replacements = layout::arrange_for_bubblewrap(&mut plan, scratch);
            return start(&plan, bubblewrap::command(&program, &plan, &replacements)?, &[]);
        }
        Confinement::Landlock { abi, mode: LandlockMode::Namespaces } => {
            if let Some(replacements) = layout::arrange(&mut plan, scratch) {
                let replaced: Vec<_> = replacements.iter().map(|each| each.folder).collect();
                return namespaces::run(&plan, &replacements, || {
                    start(&plan, super::command(&plan)?, &replaced)
                });
            }
            plan.confinement = Confinement::Landlock { abi, mode: LandlockMode::Supervised };
        }
        _ => {}
    }
    start(&plan, super::command(&plan)?, &[])
}

/// Confines a command, answers its supervised calls, and ends what it leaves behind.
pub(super) struct Monitor {
    census: Census,
    supervision: Option<Supervision>,
}

struct Supervision {
    supervisor: Supervisor,
    /// Brings the listener, which only the filtered process can create.
    handover: UnixStream,
    listener: Option<OwnedFd>,
}

impl Monitor {
    fn prepare(plan: &Plan, temp: &Path, replaced: &[&Path], command: &mut Command) -> io::Result<Monitor> {
        set_child_subreaper(Some(getpid()))?;
        // SAFETY: the launcher has one thread, so anything may run between fork and exec.
        unsafe { command.pre_exec(family::yield_to_the_daemon) };
        let supervision = match plan.confinement {
            Confinement::Landlock { abi, mode } => {
                let network = plan.firewall.as_ref().map(Network::new).transpose()?;
                confine(plan, abi, mode, command)?.map(|handover| Supervision {
                    supervisor: Supervisor::new(plan, abi, temp, replaced, network),
                    handover,
                    listener: None,
                })
            }
            _ => None,
        };
        Ok(Monitor { census: Census::new(), supervision })
    }

    pub(super) fn requests(&self) -> Option<BorrowedFd<'_>> {
        self.supervision.as_ref().map(|it| it.listener.as_ref().map_or(it.handover.as_fd(), AsFd::as_fd))
    }

    pub(super) fn answer(&mut self, events: PollFlags) {
        let Some(supervision) = self.supervision.as_mut().filter(|_| events.contains(PollFlags::IN)) else {
            // Every filtered process is gone.
            self.supervision = None;
            return;
        };
        match &supervision.listener {
            Some(listener) => supervision.supervisor.serve(listener.as_fd()),
            None => match plan::receive_fds(&supervision.handover) {
                Ok((listener, _)) => supervision.listener = Some(caller::hand_off_directly(listener)),
                Err(_) => self.supervision = None,
            },
        }
    }

    pub(super) fn is_overrun(&mut self) -> bool {
        self.census.is_over_limit()
    }

    /// Returns whether there was anything to end.
    pub(super) fn end_all(self, _command: Pid) -> bool {
        family::end_all()
    }
}

/// Arranges for `command` to enter the sandbox. If supervised, returns the socket that brings the listener.
fn confine(
    plan: &Plan,
    abi: i32,
    mode: LandlockMode,
    command: &mut Command,
) -> io::Result<Option<UnixStream>> {
    // Here and not in the child, so that the supervisor can do no more than the command could.
    drop_privileges()?;
    let mut ruleset = Some(rules::build(plan, abi, mode).map_err(io::Error::other)?);
    let supervised = mode != LandlockMode::Unsupervised;
    let program = filter::for_landlock(abi, mode, filter::Reach::of(plan));
    let (ours, theirs) = UnixStream::pair()?;
    let mut enter = move || {
        rules::enforce(ruleset.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        if supervised {
            plan::send_fds(&theirs, &[bpf::install_with_listener(&program)?.as_fd()])
        } else {
            bpf::install(&program)
        }
    };
    let enter_or_exit = move || enter().or_else(|error| std::process::exit(super::cannot_confine(&error)));
    // SAFETY: the launcher has one thread, so anything may run between fork and exec.
    unsafe { command.pre_exec(enter_or_exit) };
    Ok(supervised.then_some(ours))
}

/// With no new privileges, not even root gets capabilities back from `exec`.
fn drop_privileges() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    // A hardened unit has no capabilities, and filters the call that drops them.
    if !thread::capabilities(None)?.permitted.is_empty() {
        let none = CapabilitySet::empty();
        thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
    }
    Ok(())
}
