//! Watching over a running command until it and all that it started are gone.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, wait};

use super::{exit_code, os::Monitor, say};

const KILLED: i32 = 128 + libc::SIGKILL;
/// Also how long stragglers, such as the reader in `>(…)`, get to finish.
const TICK: Duration = Duration::from_millis(100);
/// The time between SIGTERM and SIGKILL. It is short because `stop` has to end everything within a second.
const GRACE: Duration = Duration::from_millis(500);

static WAKER: AtomicI32 = AtomicI32::new(-1);

/// A socket that gets readable when a child exits. Requests to terminate are swallowed: they are the
/// daemon's to act on, and the launcher must outlive it to clean up.
pub(super) fn catch_signals() -> io::Result<UnixStream> {
    extern "C" fn wake(_signal: libc::c_int) {
        // SAFETY: `write` is async-signal-safe, and the descriptor is never closed.
        unsafe { libc::write(WAKER.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
    }
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    WAKER.store(writer.into_raw_fd(), Ordering::Relaxed);
    for signal in [libc::SIGCHLD, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: the handler is async-signal-safe.
        unsafe { libc::signal(signal, wake as *const () as libc::sighandler_t) };
    }
    Ok(reader)
}

/// Returns the command's exit code, once nothing of it is left.
pub(super) fn until_the_end(
    command: Pid,
    mut monitor: Monitor,
    signals: &UnixStream,
    ends_gracefully: bool,
) -> i32 {
    let (code, note) = watch(command, &mut monitor, signals, ends_gracefully);
    let ended_any = monitor.end_all(command);
    if let Some(note) = note.filter(|_| ended_any) {
        say(&format!("\n[{note}]"));
    }
    code
}

/// The exit code, and what to say if processes have to be ended.
fn watch(
    command: Pid,
    monitor: &mut Monitor,
    mut signals: &UnixStream,
    ends_gracefully: bool,
) -> (i32, Option<&'static str>) {
    const LEFT_BEHIND: &str = "background processes were still running and had to be ended (killed)";
    let mut code = None;
    let mut last_tick = Instant::now();
    let lifeline = io::stdin();
    loop {
        let [released, signalled, asked] =
            wait_for_events([Some(lifeline.as_fd()), Some(signals.as_fd()), monitor.requests()]);
        if !released.is_empty() {
            if ends_gracefully {
                let_clean_up(command, monitor, signals);
            }
            return (KILLED, None);
        }
        if !asked.is_empty() {
            monitor.answer(asked);
        }
        if !signalled.is_empty() {
            _ = signals.read(&mut [0; 256]);
            let children_left = reap(|pid, status| {
                if pid == command && code.is_none() {
                    (code, last_tick) = (Some(exit_code(status)), Instant::now());
                }
            });
            if !children_left {
                return (code.unwrap_or(KILLED), Some(LEFT_BEHIND));
            }
        }
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            if let Some(code) = code {
                return (code, Some(LEFT_BEHIND));
            } else if monitor.is_overrun() {
                return (KILLED, Some("the command started too many processes and was ended"));
            }
        }
    }
}

/// Sends SIGTERM, and returns once no process is left or the grace period is over.
fn let_clean_up(command: Pid, monitor: &mut Monitor, mut signals: &UnixStream) {
    let deadline = Instant::now() + GRACE;
    monitor.terminate_all(command);
    while reap(|_, _| {}) && Instant::now() < deadline && !monitor.is_overrun() {
        // Cleaning up may take supervised calls, such as opening a file.
        let [signalled, asked] = wait_for_events([Some(signals.as_fd()), monitor.requests()]);
        if !asked.is_empty() {
            monitor.answer(asked);
        }
        if !signalled.is_empty() {
            _ = signals.read(&mut [0; 256]);
        }
    }
}

/// Waits for at most one tick. Only the last source may be missing.
fn wait_for_events<const N: usize>(sources: [Option<BorrowedFd<'_>>; N]) -> [PollFlags; N] {
    let mut fds: Vec<_> = sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    // An interruption reports no events, and the caller comes back.
    _ = poll(&mut fds, Some(&Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() }));
    std::array::from_fn(|index| fds.get(index).map_or(PollFlags::empty(), PollFd::revents))
}

/// Collects the children that have exited, and returns whether any remain.
pub(super) fn reap(mut exited: impl FnMut(Pid, ExitStatus)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => exited(pid, ExitStatus::from_raw(status.as_raw())),
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}
