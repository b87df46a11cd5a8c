//! The launcher: a small process that stands between the daemon and one command. It has one thread until
//! the command has started.

#![allow(unsafe_code)]

mod child;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other_unix;
mod scratch;
mod seatbelt;
mod watch;

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(target_os = "linux")]
pub(crate) use linux::landlock_abi;
#[cfg(not(target_os = "linux"))]
use other_unix as os;
use serde::de::DeserializeOwned;

use crate::plan::{self, Confinement, LAUNCHER_FLAG, Plan};
use scratch::Scratch;

/// As in a shell.
const CANNOT_RUN: i32 = 126;
/// For backends that run the command themselves, so that they report a missing program as a shell does.
const THROUGH_SHELL: [&str; 4] = ["/bin/sh", "-c", r#"exec "$@""#, "sh"];

/// Call this first in `main`, before any thread starts. In an ordinary start it returns at once.
pub fn run_launcher_if_asked() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == LAUNCHER_FLAG) {
        std::process::exit(launch().unwrap_or_else(|error| cannot_confine(&error)));
    }
}

pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn launch() -> io::Result<i32> {
    let signals = watch::catch_signals()?;
    withhold_inherited_descriptors()?;
    let (stdin, claims) = plan::receive_fds(io::stdin())?;
    let mut plan: Plan = receive()?;
    if let Some(firewall) = &mut plan.firewall {
        firewall.claims = claims;
    }

    drop_redirected_grants(&mut plan);
    let scratch = Scratch::provide(&mut plan)?;
    let Plan { reports_end, ends_gracefully, .. } = plan;
    let _readers = ends_gracefully.then(keep_output_open);
    os::launch(plan, &scratch, stdin, |command, monitor| {
        let code = watch::until_the_end(command, monitor, &signals, ends_gracefully);
        if reports_end {
            _ = rustix::io::write(io::stdin(), &[code as u8]);
            close_output();
        }
        code
    })
}

/// Waits for the daemon's next line.
fn receive<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    serde_json::from_str(&line).map_err(|_| io::Error::other("the plan is incomplete"))
}

/// While these readers exist, a command that prints as it cleans up gets no SIGPIPE, even if the daemon has gone.
fn keep_output_open() -> [io::Result<File>; 2] {
    [libc::STDOUT_FILENO, libc::STDERR_FILENO]
        .map(|stream| File::open(format!("{}/{stream}", os::DESCRIPTORS)))
}

/// Lets the daemon see the end of the output before this process has exited.
fn close_output() {
    let Ok(null) = File::options().write(true).open("/dev/null") else { return };
    for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: the standard streams stay open, and only lead elsewhere.
        unsafe { libc::dup2(null.as_raw_fd(), stream) };
    }
}

/// Whoever started the daemon may have left descriptors open, and each would lead out of the sandbox.
fn withhold_inherited_descriptors() -> io::Result<()> {
    for entry in Path::new(os::DESCRIPTORS).read_dir()? {
        if let Ok(fd @ 3..) = entry?.file_name().to_string_lossy().parse() {
            // SAFETY: setting this flag touches no memory and closes nothing in this process.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// A granted path below a folder that commands write may have been replaced by a symlink to anywhere.
/// Those that stay become real paths.
fn drop_redirected_grants(plan: &mut Plan) {
    let tainted: Vec<PathBuf> =
        plan.write.iter().chain([&plan.workspace]).flat_map(|p| p.canonicalize()).collect();
    // Bubblewrap needs the names as given, since they are its mount points.
    let keeps_names = matches!(plan.confinement, Confinement::Bubblewrap { .. });
    let sound = |path: &PathBuf| {
        let real = path.canonicalize().ok()?;
        let above = path.ancestors().skip(1).flat_map(Path::canonicalize);
        let is_sound = above.filter(|folder| tainted.contains(folder)).all(|folder| real.starts_with(folder));
        is_sound.then(|| if keeps_names { path.clone() } else { real })
    };
    for grants in [&mut plan.read, &mut plan.write] {
        *grants = grants.iter().filter_map(sound).collect();
    }
}

fn cannot_confine(error: &io::Error) -> i32 {
    say(&format!("sandbox: cannot start the command: {error}"));
    CANNOT_RUN
}

/// Nobody may be listening any more, which is no reason to skip the cleanup.
fn say(message: &str) {
    _ = writeln!(io::stderr(), "{message}");
}
