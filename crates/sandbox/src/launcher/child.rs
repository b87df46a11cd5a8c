//! The command's own process. It is confined before it gets its words, so that a spare launcher has little left to do.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, setrlimit, setsid};

use super::{CANNOT_RUN, cannot_confine, receive, say, seatbelt};
use crate::plan::{Confinement, Plan};

/// As in a shell.
const NOT_FOUND: i32 = 127;

/// Starts a process that runs `confine`, waits for the words, and executes what `build` makes of them.
/// It returns once that program runs or the process has exited, so the launcher never reads the words itself.
pub(super) fn start(
    mut plan: Plan,
    stdin: OwnedFd,
    mut confine: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
    build: impl Fn(&Plan) -> io::Result<Command> + Send + Sync + 'static,
) -> io::Result<Pid> {
    let mut prepare = move || {
        detach()?;
        confine()?;
        plan.words = receive()?;
        let mut command = build(&plan)?;
        command.stdin(stdin.try_clone()?);
        Ok(command)
    };
    let run = move || std::process::exit(prepare().map_or_else(|error| cannot_confine(&error), execute));
    // The hook never returns, so this needs no program. Dropping it closes the launcher's copy of the command's input.
    let mut fork = Command::new("");
    // SAFETY: the launcher has one thread, so anything may run between fork and exec.
    unsafe { fork.pre_exec(run) };
    Ok(Pid::from_child(&fork.spawn()?))
}

/// The command for every backend but bubblewrap.
pub(super) fn command(plan: &Plan) -> io::Result<Command> {
    let words = match &plan.confinement {
        Confinement::Seatbelt => seatbelt::words(plan),
        _ => plan.words.iter().map(Into::into).collect(),
    };
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).envs(&plan.env).current_dir(&plan.working_dir);
    Ok(command)
}

/// A session of its own leaves the command no terminal and no process group to share with the launcher.
fn detach() -> io::Result<()> {
    setsid()?;
    // A unit may filter this call; a core dump is a nuisance, not a breach.
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    Ok(())
}

/// Returns only if the program cannot be run, with the exit code for that.
fn execute(mut command: Command) -> i32 {
    let (error, program) = (command.exec(), command.get_program().display());
    if error.kind() == io::ErrorKind::NotFound {
        say(&format!("{program}: command not found"));
        NOT_FOUND
    } else {
        say(&format!("{program}: {error}"));
        CANNOT_RUN
    }
}
