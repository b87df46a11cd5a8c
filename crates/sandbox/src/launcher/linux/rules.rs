//! The Landlock ruleset.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};

use crate::plan::Plan;
use crate::system::DEVICES;

/// The newest version that both the kernel and the `landlock` crate know; 0 without Landlock.
pub(crate) fn landlock_abi() -> i32 {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    ABI::from(version as i32) as i32
}

pub(super) fn build(plan: &Plan, abi: i32) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(abi);
    let all = AccessFs::from_all(abi);
    let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut ruleset = Ruleset::default().handle_access(all)?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let fixed = (plan.system.iter().map(|path| (path.as_path(), read)))
        .chain(DEVICES.map(|path| (Path::new(path), AccessFs::from_file(abi))))
        // Names only. The supervisor opens the files that are the command's own.
        .chain([(Path::new("/proc"), AccessFs::ReadDir.into())]);
    let fixed = fixed.filter_map(|(path, access)| Some(PathBeneath::new(open(path)?, access)));
    let granted =
        plan.read.iter().map(|path| (path, read)).chain(plan.write.iter().map(|path| (path, write)));
    let granted = granted.filter_map(|(path, access)| Some(PathBeneath::new(open_exactly(path)?, access)));
    ruleset.create()?.add_rules(fixed.chain(granted).map(Ok))
}

fn open(path: &Path) -> Option<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

/// Another command may have put a symlink into the real path since it was judged.
fn open_exactly(real: &Path) -> Option<OwnedFd> {
    let link = |handle: &OwnedFd| Path::new(super::DESCRIPTORS).join(handle.as_raw_fd().to_string());
    open(real).filter(|handle| link(handle).read_link().is_ok_and(|opened| opened == real))
}

pub(super) fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::Error::other("Landlock is not enforced")),
        _ => Ok(()),
    }
}
