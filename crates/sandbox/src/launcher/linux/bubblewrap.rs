//! The `bubblewrap` backend: new namespaces in which only the granted paths exist.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::IntoRawFd;
use std::path::Path;
use std::process::Command;

use rustix::fs::{MemfdFlags, memfd_create};

use super::layout::Replacement;
use super::{bpf, filter};
use crate::launcher::THROUGH_SHELL;
use crate::plan::Plan;

const ISOLATION: &str = "--unshare-user-try --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try \
    --cap-drop ALL --proc /proc --remount-ro /proc --dev /dev --tmpfs /dev/shm";

/// `bwrap` itself is unconfined, so the command's environment reaches it only as options, in a file.
pub(super) fn command(program: &Path, plan: &Plan, replacements: &[Replacement]) -> io::Result<Command> {
    let filter = inherited_file(&bpf::to_bytes(&filter::for_bubblewrap(filter::Reach::of(plan))))?;
    let mut command = Command::new(program);
    command.args(["--args", &inherited_file(&options(plan, replacements))?, "--seccomp", &filter, "--"]);
    command.args(THROUGH_SHELL).args(&plan.words);
    Ok(command)
}

fn options(plan: &Plan, replacements: &[Replacement]) -> Vec<u8> {
    let mut words: Vec<&OsStr> = ISOLATION.split(' ').map(OsStr::new).collect();
    if !plan.network {
        words.push("--unshare-net".as_ref());
    }
    // A later mount covers an earlier one, so what is writable comes last.
    let readable = plan.system.iter().chain(&plan.read).map(|path| ("--ro-bind-try", path));
    for (option, path) in readable.chain(plan.write.iter().map(|path| ("--bind", path))) {
        let source = replacements.iter().find(|each| each.folder == path).map_or(path, |each| &each.source);
        words.extend([option.as_ref(), source.as_os_str(), path.as_os_str()]);
    }
    for (name, value) in &plan.env {
        words.extend(["--setenv".as_ref(), name.as_ref(), value.as_os_str()]);
    }
    let folder = plan.working_dir.as_os_str();
    words.extend(["--dir".as_ref(), folder, "--chdir".as_ref(), folder]);
    words.extend(["--remount-ro", "/dev", "--remount-ro", "/"].map(OsStr::new));
    words.iter().flat_map(|word| word.as_encoded_bytes().iter().chain(&[0])).copied().collect()
}

/// The number of a descriptor from which `bwrap` can read `contents`.
fn inherited_file(contents: &[u8]) -> io::Result<String> {
    let mut file = File::from(memfd_create("bwrap", MemfdFlags::empty())?);
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file.into_raw_fd().to_string())
}
