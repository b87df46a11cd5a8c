//! Whether a systemd unit has closed enough of `/proc` for commands to be granted the rest.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::system::{PROC, PUBLIC_IN_PROC};

/// Our units close the parts of `/proc` that are not public, this one among them.
pub(crate) fn is_hardened() -> bool {
    std::fs::File::open("/proc/cmdline").is_err()
}

/// An entry that commands may not read, but this process can. A unit lists names, and kernels differ in theirs.
pub(crate) fn open_entry_in_proc() -> Option<PathBuf> {
    open_entry_in(Path::new(PROC))
}

fn open_entry_in(folder: &Path) -> Option<PathBuf> {
    let Ok(entries) = folder.read_dir() else {
        return access(folder, Access::EXEC_OK).is_ok().then(|| folder.into());
    };
    entries.flatten().find_map(|entry| {
        let path = entry.path();
        let is_process =
            folder == Path::new(PROC) && entry.file_name().to_string_lossy().parse::<u32>().is_ok();
        let is_public = PUBLIC_IN_PROC.split(' ').any(|name| path == Path::new(PROC).join(name));
        match path.symlink_metadata().ok().filter(|_| !is_process && !is_public)? {
            found if found.is_dir() => open_entry_in(&path),
            // What is not a regular file is a link, or a device that hides the entry.
            found => (found.is_file() && access(&path, Access::READ_OK).is_ok()).then_some(path),
        }
    })
}
