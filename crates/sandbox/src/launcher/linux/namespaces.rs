//! New mount and PID namespaces, with a `/proc`, `/dev/pts`, `/dev/shm` and `/tmp` of the command's own.
//!
//! Landlock can grant these whole, so no opening of a file needs the supervisor. Everything else is
//! confined as it is without namespaces.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{fs, io};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, mkdirat, mknodat, unlinkat};
use rustix::io::{Errno, retry_on_intr};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change,
};
use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal, waitpid};

use super::layout::Replacement;
use super::pinned::Pinned;
use crate::launcher::{cannot_confine, close_output, exit_code};
use crate::plan::Plan;
use crate::system::{PROC, PUBLIC_IN_PROC, TERMINALS};

const NO_PROGRAMS: MountFlags = MountFlags::NOSUID.union(MountFlags::NOEXEC);

/// Runs `launch` as the first process of the new namespaces, and returns its exit code. This process
/// stays outside, where it can still remove the command's private folders.
pub(super) fn run(
    plan: Plan,
    replacements: &[Replacement],
    launch: impl FnOnce(Plan) -> io::Result<i32>,
) -> io::Result<i32> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // Root needs no user namespace, in which other users' files would lose their owners.
    let (child, has_own_users) = match fork_into(0) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            (fork_into(libc::CLONE_NEWUSER)?, true)
        }
        child => (child?, false),
    };
    let Some(child) = child else {
        let inside = || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if has_own_users {
                fs::write("/proc/self/setgroups", "deny")?;
                fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
                fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
            }
            mount_all(&plan, replacements)?;
            launch(plan)
        };
        std::process::exit(inside().unwrap_or_else(|error| cannot_confine(&error)));
    };
    // It holds the command's input open.
    drop(launch);
    close_output();
    let (_, status) = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?.ok_or(Errno::CHILD)?;
    Ok(exit_code(ExitStatus::from_raw(status.as_raw())))
}

/// Like `fork`: the child gets None.
fn fork_into(more_namespaces: libc::c_int) -> io::Result<Option<Pid>> {
    let flags = libc::CLONE_NEWNS | libc::CLONE_NEWPID | more_namespaces | libc::SIGCHLD;
    // SAFETY: without a stack of its own the child gets a copy of this process, which has one thread.
    match unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0usize, 0usize, 0usize, 0usize) } {
        ..0 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid as i32)),
    }
}

fn mount_all(plan: &Plan, replacements: &[Replacement]) -> io::Result<()> {
    // Nothing that is mounted here may reach the host.
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    // One source may lie in a folder that another replaces, so all are opened first.
    let sources: Vec<_> =
        replacements.iter().map(|each| Pinned::exactly(&each.source)).collect::<Result<_, _>>()?;
    for (Replacement { folder, .. }, source) in replacements.iter().zip(sources) {
        let inside =
            || plan.write.iter().chain(&plan.read).filter(|path| path.starts_with(folder) && path != folder);
        let outermost =
            inside().filter(|path| !inside().any(|outer| *path != outer && path.starts_with(outer)));
        cover(folder, outermost.cloned(), || mount_bind(source.handle(), *folder))?;
    }
    mount("devpts", TERMINALS, "devpts", NO_PROGRAMS, c"newinstance,ptmxmode=0666,mode=0600,max=256")?;
    mount("proc", PROC, "proc", NO_PROGRAMS | MountFlags::NODEV, None)?;
    hide_private_parts_of_proc()
}

/// A new `/proc` has only the command's processes, but all of the kernel's settings and statistics.
fn hide_private_parts_of_proc() -> io::Result<()> {
    let public: Vec<PathBuf> = PUBLIC_IN_PROC.split(' ').map(|name| Path::new(PROC).join(name)).collect();
    let mut empty: Option<PathBuf> = None;
    for entry in fs::read_dir(PROC)? {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type()?);
        let kept: Vec<_> =
            public.iter().filter(|each| each.starts_with(&path) && each.exists()).cloned().collect();
        if kind.is_symlink() || entry.file_name() == "1" || kept.contains(&path) {
            continue;
        } else if !kind.is_dir() {
            mount_bind("/dev/null", &path)?;
        } else if let Some(empty) = empty.as_ref().filter(|_| kept.is_empty()) {
            mount_bind(empty, &path)?;
        } else {
            empty = kept.is_empty().then(|| path.clone()).or(empty);
            cover(&path, kept, || mount("tmpfs", &path, "tmpfs", NO_PROGRAMS, c"mode=0755"))?;
        }
    }
    Ok(())
}

/// Mounts something on `folder`, and then brings back the paths within it that are to be kept.
fn cover(
    folder: &Path,
    kept: impl IntoIterator<Item = PathBuf>,
    mount_over: impl FnOnce() -> Result<(), Errno>,
) -> io::Result<()> {
    let kept: Vec<_> =
        kept.into_iter().filter_map(|path| Some((Pinned::exactly(&path).ok()?, path))).collect();
    mount_over()?;
    for (source, path) in kept {
        let mut names = path.iter().skip(folder.iter().count()).peekable();
        let mut point = Pinned::at(folder, OFlags::DIRECTORY)?;
        while let Some(name) = names.next() {
            point = mount_point(&point, name, names.peek().is_some() || source.is_dir())?;
        }
        mount_bind_recursive(source.handle(), point.handle())?;
    }
    Ok(())
}

/// Commands can write in `parent`, so this follows no symlink and removes one that is in the way.
fn mount_point(parent: &Pinned, name: &OsStr, is_dir: bool) -> io::Result<Pinned> {
    let find = || parent.child(name).ok().filter(|found| !found.is_symlink() && found.is_dir() == is_dir);
    if let Some(found) = find() {
        return Ok(found);
    }
    _ = unlinkat(parent, name, AtFlags::empty());
    let made = match is_dir {
        true => mkdirat(parent, name, Mode::RWXU),
        false => mknodat(parent, name, FileType::RegularFile, Mode::RUSR, 0),
    };
    Ok(find().ok_or(made.err().unwrap_or(Errno::EXIST))?)
}
