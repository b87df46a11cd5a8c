//! Without namespaces, `/proc` and `/dev/pts` mix the command's own files with everyone else's.

use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::OFlags;

use super::caller::Caller;
use super::family;
use super::pinned::Pinned;
use crate::system::{PROC, PUBLIC_IN_PROC, TERMINALS};

/// A file in `/proc` that is about the machine or about one of the command's own processes.
pub(super) fn in_proc(caller: &Caller, folder: u64, path: &Path) -> Option<Pinned> {
    let in_proc = |path: &Path| path.starts_with(PROC);
    if !(in_proc(path) || path.is_relative() && in_proc(&caller.descriptor(folder).read_link().ok()?)) {
        return None;
    }
    let file = Pinned::at(&caller.locate(folder, path), OFlags::empty()).ok()?;
    let real = file.real_path().ok()?;
    let below = real.strip_prefix(PROC).ok()?;
    let permitted = match below.iter().next().and_then(OsStr::to_str)?.parse() {
        Ok(pid) => family::owns(pid).is_ok(),
        Err(_) => PUBLIC_IN_PROC.split(' ').any(|public| below.starts_with(public)),
    };
    permitted.then_some(file)
}

/// A pseudo-terminal whose master one of the command's processes holds.
pub(super) fn terminal(path: &Path) -> Option<Pinned> {
    let number: u32 = path.strip_prefix(TERMINALS).ok()?.to_str()?.parse().ok()?;
    // Pinned first: if the number passes from another's terminal to the command's, this can no longer be opened.
    let file = Pinned::exactly(&Path::new(TERMINALS).join(number.to_string())).ok()?;
    family::pids().any(|pid| holds_master(pid, number)).then_some(file)
}

fn holds_master(pid: u32, number: u32) -> bool {
    let line = format!("tty-index:\t{number}");
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter(|fd| fd.path().read_link().is_ok_and(|target| target.ends_with("ptmx"))).any(|fd| {
        let details = std::fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", fd.file_name().display()));
        details.is_ok_and(|details| details.lines().any(|each| each == line))
    })
}
