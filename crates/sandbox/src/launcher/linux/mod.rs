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
use std::path::Path;
use std::process::Command;

pub(crate) use rules::landlock_abi;
use rustix::event::PollFlags;
use rustix::process::{Pid, getpid, set_child_subreaper};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::child;
use super::scratch::Scratch;
use crate::plan::{self, Confinement, LandlockMode, Plan};
use family::Census;
use network::Network;
use supervisor::Supervisor;

pub(super) const DESCRIPTORS: &str = "/proc/self/fd";

/// Sets up the command's view of the host, starts it there, and has `watch` watch over it.
pub(super) fn launch(
    mut plan: Plan,
    scratch: &Scratch,
    stdin: OwnedFd,
    watch: impl FnOnce(Pid, Monitor) -> i32,
) -> io::Result<i32> {
    let start = |plan: Plan, replaced: &[&Path], build: Build| {
        let (supervision, mut enter) = prepare(&plan, scratch.temp(), replaced)?;
        let confine = move || family::yield_to_the_daemon().and_then(|()| enter());
        let command = child::start(plan, stdin, confine, build)?;
        Ok(watch(command, Monitor { census: Census::new(), supervision }))
    };
    match plan.confinement.clone() {
        Confinement::Bubblewrap { program } => {
            let replacements = layout::arrange_for_bubblewrap(&mut plan, scratch);
            return start(
                plan,
                &[],
                Box::new(move |plan| bubblewrap::command(&program, plan, &replacements)),
            );
        }
        Confinement::Landlock { abi, mode: LandlockMode::Namespaces } => {
            if let Some(replacements) = layout::arrange(&mut plan, scratch) {
                let replaced: Vec<_> = replacements.iter().map(|each| each.folder).collect();
                return namespaces::run(plan, &replacements, |plan| {
                    start(plan, &replaced, Box::new(child::command))
                });
            }
            plan.confinement = Confinement::Landlock { abi, mode: LandlockMode::Supervised };
        }
        _ => {}
    }
    start(plan, &[], Box::new(child::command))
}

/// Makes the program to run, once the plan has its words.
type Build = Box<dyn Fn(&Plan) -> io::Result<Command> + Send + Sync>;

/// What the command's process does between fork and exec to enter the sandbox.
type Enter = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

/// Does the part of the confinement that comes before the fork.
fn prepare(plan: &Plan, temp: &Path, replaced: &[&Path]) -> io::Result<(Option<Supervision>, Enter)> {
    set_child_subreaper(Some(getpid()))?;
    let Confinement::Landlock { abi, mode } = plan.confinement else {
        return Ok((None, Box::new(|| Ok(()))));
    };
    let network = plan.firewall.as_ref().map(Network::new).transpose()?;
    let (handover, enter) = confine(plan, abi, mode)?;
    let supervision = handover.map(|handover| Supervision {
        supervisor: Supervisor::new(plan, abi, temp, replaced, network),
        handover,
        listener: None,
    });
    Ok((supervision, enter))
}

/// Answers a command's supervised calls, and ends what it leaves behind.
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

    pub(super) fn terminate_all(&self, _command: Pid) {
        family::terminate_all();
    }

    /// Returns whether there was anything to end.
    pub(super) fn end_all(self, _command: Pid) -> bool {
        family::end_all()
    }
}

/// Builds the rules and the filter. If supervised, it also returns the socket that brings the listener.
fn confine(plan: &Plan, abi: i32, mode: LandlockMode) -> io::Result<(Option<UnixStream>, Enter)> {
    // Here and not in the child, so that the supervisor can do no more than the command could.
    drop_privileges()?;
    let mut ruleset = Some(rules::build(plan, abi, mode).map_err(io::Error::other)?);
    let supervised = mode != LandlockMode::Unsupervised;
    let program = filter::for_landlock(abi, mode, filter::Reach::of(plan));
    let (ours, theirs) = UnixStream::pair()?;
    let enter = move || {
        rules::enforce(ruleset.take().ok_or(io::ErrorKind::InvalidInput)?)?;
        if supervised {
            plan::send_fds(&theirs, &[bpf::install_with_listener(&program)?.as_fd()])
        } else {
            bpf::install(&program)
        }
    };
    Ok((supervised.then_some(ours), Box::new(enter)))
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
