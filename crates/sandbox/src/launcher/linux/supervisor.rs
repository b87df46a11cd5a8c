//! Answers for the calls that Landlock cannot judge, or would refuse although they are harmless.
//!
//! A caller can change its memory and its files at any moment. So a call that Landlock would not stop
//! never proceeds on the strength of a path: the supervisor pins the file, judges what it pinned, and
//! acts on that itself.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::caller::{Caller, HERE, Reply, done};
use super::network::Network;
use super::pinned::{Granted, Pinned};
use super::{family, filter, own_files, sockets};
use crate::plan::Plan;
use crate::system::SHARED_MEMORY;

const NO_FOLLOW: u64 = libc::AT_SYMLINK_NOFOLLOW as u64;

pub(super) struct Supervisor {
    readable: Granted,
    writable: Granted,
    /// The command's private folder, which stands in for `/dev/shm` unless it is mounted there.
    temp: Option<PathBuf>,
    landlock_allows_moves: bool,
    /// Present if the command has a list of hosts.
    network: Option<Network>,
}

impl Supervisor {
    pub(super) fn new(
        plan: &Plan,
        abi: i32,
        temp: &Path,
        replaced: &[&Path],
        network: Option<Network>,
    ) -> Supervisor {
        Supervisor {
            readable: Granted::new(plan.read.iter().chain(&plan.write), replaced),
            writable: Granted::new(&plan.write, replaced),
            temp: (!replaced.contains(&Path::new(SHARED_MEMORY))).then(|| temp.into()),
            landlock_allows_moves: abi >= 2,
            network,
        }
    }

    pub(super) fn serve(&mut self, listener: BorrowedFd) {
        if let Ok(caller) = Caller::next(listener) {
            let reply = self.network.as_mut().and_then(|network| network.decide(&caller, &self.writable));
            let reply = reply.unwrap_or_else(|| self.decide(&caller));
            caller.reply(reply);
        }
    }

    fn decide(&self, caller: &Caller) -> Result<Reply> {
        let [a, b, c, d, e, _] = caller.arguments();
        let named = |folder, path, flags| self.named(caller, folder, path, flags);
        let held = |fd| self.changeable(&caller.descriptor(fd), OFlags::empty());
        // Landlock has the last word on these, so whatever is not the supervisor's business proceeds.
        let or_proceed = |reply: Option<Result<Reply>>| reply.unwrap_or(Ok(Reply::Proceed));
        match caller.call() {
            libc::SYS_openat => or_proceed(self.open(caller, a, b, c, d)),
            libc::SYS_unlinkat => or_proceed(self.unlink(caller, b)),
            libc::SYS_linkat if e == 0 => or_proceed(self.link(caller, [a, b], [c, d])),
            libc::SYS_linkat => Ok(Reply::Proceed),
            libc::SYS_renameat => or_proceed(self.rename(caller, [a, b], [c, d], 0)),
            libc::SYS_renameat2 => or_proceed(self.rename(caller, [a, b], [c, d], e)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => or_proceed(self.open(caller, HERE, a, b, c)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => or_proceed(self.unlink(caller, a)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => or_proceed(self.link(caller, [HERE, a], [HERE, b])),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rename => or_proceed(self.rename(caller, [HERE, a], [HERE, b], 0)),

            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => named(HERE, a, 0)?.chmod(b),
            libc::SYS_fchmod => held(a)?.chmod(b),
            libc::SYS_fchmodat => named(a, b, 0)?.chmod(c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chown => named(HERE, a, 0)?.chown(b, c),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_lchown => named(HERE, a, NO_FOLLOW)?.chown(b, c),
            libc::SYS_fchown => held(a)?.chown(b, c),
            libc::SYS_fchownat => named(a, b, e)?.chown(c, d),
            libc::SYS_utimensat if b == 0 => held(a)?.set_times(caller, c),
            libc::SYS_utimensat => named(a, b, d)?.set_times(caller, c),
            libc::SYS_truncate => named(HERE, a, 0)?.truncate(b),
            libc::SYS_setxattr => named(HERE, a, 0)?.set_attribute(caller),
            libc::SYS_lsetxattr => named(HERE, a, NO_FOLLOW)?.set_attribute(caller),
            libc::SYS_fsetxattr => held(a)?.set_attribute(caller),
            libc::SYS_removexattr => named(HERE, a, 0)?.remove_attribute(caller),
            libc::SYS_lremovexattr => named(HERE, a, NO_FOLLOW)?.remove_attribute(caller),
            libc::SYS_fremovexattr => held(a)?.remove_attribute(caller),
            libc::SYS_getxattr => self.inspectable(caller, OFlags::empty())?.get_attribute(caller),
            libc::SYS_lgetxattr => self.inspectable(caller, OFlags::NOFOLLOW)?.get_attribute(caller),
            libc::SYS_listxattr => self.inspectable(caller, OFlags::empty())?.list_attributes(caller),
            libc::SYS_llistxattr => self.inspectable(caller, OFlags::NOFOLLOW)?.list_attributes(caller),

            libc::SYS_socket => sockets::create(caller),
            libc::SYS_bind => sockets::bind(caller, &self.writable),
            libc::SYS_connect => sockets::connect(caller, &self.writable),

            // These name their target by number, which the caller cannot change any more.
            libc::SYS_fcntl => on_own_process(c),
            libc::SYS_setpriority if a == 0 => on_own_process(b),
            libc::SYS_ioprio_set if a == 1 => on_own_process(b),
            call if filter::SIGNALS.contains(&call) || filter::ON_PROCESS.contains(&call) => {
                on_own_process(a)
            }
            _ => Err(Errno::PERM),
        }
    }

    /// The file that the arguments of an `…at` call name, if the command may change it.
    fn named(&self, caller: &Caller, folder: u64, path: u64, flags: u64) -> Result<Pinned> {
        let path = caller.text(path)?;
        if path.is_empty() && flags & libc::AT_EMPTY_PATH as u64 != 0 {
            return self.changeable(&caller.descriptor(folder), OFlags::empty());
        } else if path.is_empty() {
            return Err(Errno::NOENT);
        }
        let follow = if flags & NO_FOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
        self.changeable(&caller.locate(folder, path.as_ref()), follow)
    }

    /// The file that the first argument names, if the command may read its attributes. Any other file
    /// seems to support none, since `ls -l` prints every other error.
    fn inspectable(&self, caller: &Caller, flags: OFlags) -> Result<Pinned> {
        let path = caller.text(caller.arguments()[0])?;
        self.readable.pin(&caller.locate(HERE, path.as_ref()), flags, Errno::NOTSUP)
    }

    fn changeable(&self, path: &Path, flags: OFlags) -> Result<Pinned> {
        self.writable.pin(path, flags, Errno::PERM)
    }

    fn open(&self, caller: &Caller, folder: u64, path: u64, flags: u64, mode: u64) -> Option<Result<Reply>> {
        let path = PathBuf::from(caller.text(path).ok()?);
        let flags = OFlags::from_bits_retain(flags as u32);
        let file = if let Some((temp, name)) = self.shared_memory(&path) {
            let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            fs::openat(temp, name, flags, Mode::from_raw_mode(mode as u32 & 0o700))
        } else if let Some(terminal) = own_files::terminal(&path) {
            terminal.reopen(flags & (OFlags::RDWR | OFlags::NONBLOCK))
        } else if flags.contains(OFlags::RDWR) {
            return None;
        } else {
            own_files::in_proc(caller, folder, &path)?.reopen(OFlags::RDONLY | OFlags::NONBLOCK)
        };
        Some(file.map(|file| Reply::Opened { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }))
    }

    /// Where a POSIX semaphore or shared memory object of this command really is.
    fn shared_memory(&self, path: &Path) -> Option<(Pinned, OsString)> {
        let name = path.file_name().filter(|_| path.parent() == Some(Path::new(SHARED_MEMORY)))?;
        // A command that may write the folder above can replace its `TMPDIR` with a symlink.
        Some((self.changeable(self.temp.as_ref()?, OFlags::DIRECTORY).ok()?, name.into()))
    }

    fn unlink(&self, caller: &Caller, path: u64) -> Option<Result<Reply>> {
        let (temp, name) = self.shared_memory(caller.text(path).ok()?.as_ref())?;
        Some(done(fs::unlinkat(temp, name, AtFlags::empty())))
    }

    fn link(&self, caller: &Caller, from: [u64; 2], to: [u64; 2]) -> Option<Result<Reply>> {
        let ((from, old), (to, new)) = (self.entry(caller, from)?, self.entry(caller, to)?);
        Some(done(fs::linkat(from, old, to, new, AtFlags::empty())))
    }

    fn rename(&self, caller: &Caller, from: [u64; 2], to: [u64; 2], flags: u64) -> Option<Result<Reply>> {
        let ((from, old), (to, new)) = (self.entry(caller, from)?, self.entry(caller, to)?);
        Some(done(fs::renameat_with(from, old, to, new, RenameFlags::from_bits(flags as u32)?)))
    }

    /// A writable folder and a name in it, for a link or a move that Landlock would wrongly refuse.
    fn entry(&self, caller: &Caller, [folder, path]: [u64; 2]) -> Option<(Pinned, OsString)> {
        let path = PathBuf::from(caller.text(path).ok()?);
        let shared = self.shared_memory(&path);
        if shared.is_some() || self.landlock_allows_moves || path.as_os_str().as_bytes().ends_with(b"/.") {
            return shared;
        }
        let parent = self.changeable(&caller.locate(folder, path.parent()?), OFlags::DIRECTORY).ok()?;
        Some((parent, path.file_name()?.into()))
    }
}

/// `target` is as for `kill`: 0 stays within the command's session, and a negative number is a group.
fn on_own_process(target: u64) -> Result<Reply> {
    match target as i32 {
        0 => Ok(()),
        pid @ 1.. => family::owns(pid as u32),
        -1 => Err(Errno::PERM),
        group => family::owns_group(group.unsigned_abs()),
    }
    .map(|()| Reply::Proceed)
}
