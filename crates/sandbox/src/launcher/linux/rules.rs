//! The Landlock ruleset.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope,
};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::pinned::Pinned;
use crate::plan::{LandlockMode, Plan};
use crate::system::{DEVICES, PROC, TERMINAL_DEVICES, TERMINALS};

/// The newest version that both the kernel and the `landlock` crate know; 0 without Landlock.
pub(crate) fn landlock_abi() -> i32 {
    const ASK_VERSION: usize = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    ABI::from(version as i32) as i32
}

pub(super) fn build(plan: &Plan, abi: i32, mode: LandlockMode) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(abi);
    let all = AccessFs::from_all(abi);
    let read = AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir;
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut ruleset = Ruleset::default().handle_access(all)?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    // Where they also hold what is not the command's, the supervisor opens the files that are.
    let in_proc = if mode.hides_other_processes() { read } else { AccessFs::ReadDir.into() };
    let terminals = (mode == LandlockMode::Namespaces).then_some(TERMINALS);
    let devices = DEVICES.into_iter().chain(TERMINAL_DEVICES).chain(terminals);
    let fixed = (plan.system.iter().map(|path| (path.as_path(), read)))
        .chain(devices.map(|path| (Path::new(path), AccessFs::from_file(abi))))
        .chain([(Path::new(PROC), in_proc)])
        .filter_map(|(path, access)| Some(PathBeneath::new(Pinned::at(path, OFlags::empty()).ok()?, access)));
    let granted = (plan.read.iter().map(|path| (path, read)))
        .chain(plan.write.iter().map(|path| (path, write)))
        .filter_map(|(path, access)| Some(PathBeneath::new(Pinned::exactly(path).ok()?, access)));
    ruleset.create()?.add_rules(fixed.chain(granted).map(Ok))
}

/// Runs `work` on a thread that can make sockets only in `folders`. Landlock binds just that thread.
pub(super) fn with_sockets_only_in<'a>(
    folders: impl Iterator<Item = &'a Path>,
    work: impl FnOnce() -> Result<(), Errno> + Send,
) -> Result<(), Errno> {
    let folders = folders.filter_map(|path| Pinned::exactly(path).ok()).filter(Pinned::is_dir);
    let rules = folders.map(|folder| Ok::<_, RulesetError>(PathBeneath::new(folder, AccessFs::MakeSock)));
    let ruleset =
        Ruleset::default().handle_access(AccessFs::MakeSock).and_then(|it| it.create()?.add_rules(rules));
    let confined = || enforce(ruleset.or(Err(Errno::ACCESS))?).or(Err(Errno::ACCESS)).and_then(|()| work());
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, confined).or(Err(Errno::AGAIN))?;
        thread.join().unwrap_or(Err(Errno::IO))
    })
}

pub(super) fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::Error::other("Landlock is not enforced")),
        _ => Ok(()),
    }
}
