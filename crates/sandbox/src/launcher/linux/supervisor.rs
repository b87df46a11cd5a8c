//! Answers for the calls that Landlock cannot judge, or would refuse although they are harmless.
//!
//! A caller can change its memory and its files at any moment. So a call that Landlock would not stop
//! never proceeds on the strength of a path: the supervisor pins the file, judges what it pinned, and
//! acts on that itself.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::caller::{Caller, Reply};
use super::{family, filter};
use crate::plan::Plan;

/// Facts about the machine, which tell nothing about other processes.
const PUBLIC_IN_PROC: &str = "cpuinfo meminfo stat uptime loadavg version filesystems vmstat tty/drivers \
    sys/vm sys/fs sys/crypto sys/net/core/somaxconn sys/kernel/random sys/kernel/pid_max sys/kernel/osrelease \
    sys/kernel/ostype sys/kernel/ngroups_max sys/kernel/cap_last_cap";
const HERE: u64 = libc::AT_FDCWD as u64;
const NO_FOLLOW: u64 = libc::AT_SYMLINK_NOFOLLOW as u64;
const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

pub(super) struct Supervisor {
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// The command's `TMPDIR`, which stands in for `/dev/shm`.
    temp: PathBuf,
    landlock_allows_moves: bool,
}

/// A file held by a handle, so that its meaning can no longer change.
struct Pinned(OwnedFd);

impl Supervisor {
    pub(super) fn new(plan: &Plan, abi: i32, temp: &Path) -> Supervisor {
        Supervisor {
            readable: [&plan.read[..], &plan.write].concat(),
            writable: plan.write.clone(),
            temp: temp.into(),
            landlock_allows_moves: abi >= 2,
        }
    }

    pub(super) fn serve(&self, listener: BorrowedFd) {
        if let Ok(caller) = Caller::next(listener) {
            let reply = self.decide(&caller);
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
        let file = Pinned::at(&caller.locate(HERE, path.as_ref()), flags)?;
        let real = file.real_path()?;
        if self.readable.iter().any(|folder| real.starts_with(folder)) {
            Ok(file)
        } else {
            Err(Errno::NOTSUP)
        }
    }

    fn changeable(&self, path: &Path, flags: OFlags) -> Result<Pinned> {
        let file = Pinned::at(path, flags)?;
        let real = file.real_path()?;
        if self.writable.iter().any(|folder| real.starts_with(folder)) { Ok(file) } else { Err(Errno::PERM) }
    }

    fn open(&self, caller: &Caller, folder: u64, path: u64, flags: u64, mode: u64) -> Option<Result<Reply>> {
        let path = PathBuf::from(caller.text(path).ok()?);
        let flags = OFlags::from_bits_retain(flags as u32);
        let file = if let Some((temp, name)) = self.shared_memory(&path) {
            let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            fs::openat(temp.0, name, flags, Mode::from_raw_mode(mode as u32 & 0o700))
        } else if flags.contains(OFlags::RDWR) {
            return None;
        } else {
            own_in_proc(caller, folder, &path)?.reopen(OFlags::RDONLY)
        };
        Some(file.map(|file| Reply::Opened { file, close_on_exec: flags.contains(OFlags::CLOEXEC) }))
    }

    /// Where a POSIX semaphore or shared memory object of this command really is.
    fn shared_memory(&self, path: &Path) -> Option<(Pinned, OsString)> {
        let name = path.file_name().filter(|_| path.parent() == Some(Path::new("/dev/shm")))?;
        // A command that may write the folder above can replace its `TMPDIR` with a symlink.
        Some((self.changeable(&self.temp, OFlags::DIRECTORY).ok()?, name.into()))
    }

    fn unlink(&self, caller: &Caller, path: u64) -> Option<Result<Reply>> {
        let (temp, name) = self.shared_memory(caller.text(path).ok()?.as_ref())?;
        Some(done(fs::unlinkat(temp.0, name, AtFlags::empty())))
    }

    fn link(&self, caller: &Caller, from: [u64; 2], to: [u64; 2]) -> Option<Result<Reply>> {
        let ((from, old), (to, new)) = (self.entry(caller, from)?, self.entry(caller, to)?);
        Some(done(fs::linkat(from.0, old, to.0, new, AtFlags::empty())))
    }

    fn rename(&self, caller: &Caller, from: [u64; 2], to: [u64; 2], flags: u64) -> Option<Result<Reply>> {
        let ((from, old), (to, new)) = (self.entry(caller, from)?, self.entry(caller, to)?);
        Some(done(fs::renameat_with(from.0, old, to.0, new, RenameFlags::from_bits(flags as u32)?)))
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

/// A file in `/proc` that is about the machine or about one of the command's own processes.
fn own_in_proc(caller: &Caller, folder: u64, path: &Path) -> Option<Pinned> {
    let in_proc = |path: &Path| path.starts_with("/proc");
    if !(in_proc(path) || path.is_relative() && in_proc(&caller.descriptor(folder).read_link().ok()?)) {
        return None;
    }
    let file = Pinned::at(&caller.locate(folder, path), OFlags::empty()).ok()?;
    let real = file.real_path().ok()?;
    let below = real.strip_prefix("/proc").ok()?;
    let permitted = match below.iter().next().and_then(OsStr::to_str)?.parse() {
        Ok(pid) => family::owns(pid).is_ok(),
        Err(_) => PUBLIC_IN_PROC.split(' ').any(|public| below.starts_with(public)),
    };
    permitted.then_some(file)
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

fn done(result: Result<()>) -> Result<Reply> {
    result.map(|()| Reply::Done)
}

/// Answers a call that fills a buffer, or that asks for the size by offering no room.
fn fill(
    caller: &Caller,
    address: u64,
    room: u64,
    read: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result<Reply> {
    let mut buffer = vec![0; room.min(MAX_ATTRIBUTE_BYTES) as usize];
    let size = read(&mut buffer)?;
    if let Some(bytes @ [_, ..]) = buffer.get(..size) {
        caller.write(address, bytes)?;
    }
    Ok(Reply::Size(size))
}

impl Pinned {
    fn at(path: &Path, flags: OFlags) -> Result<Pinned> {
        fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map(Pinned)
    }

    /// A path that leads to this very file, even if it is a symlink.
    fn handle(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    fn real_path(&self) -> Result<PathBuf> {
        Ok(OsString::from_vec(fs::readlink(self.handle(), Vec::new())?.into_bytes()).into())
    }

    fn reopen(&self, flags: OFlags) -> Result<OwnedFd> {
        fs::open(self.handle(), flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
    }

    fn chmod(&self, mode: u64) -> Result<Reply> {
        done(fs::chmod(self.handle(), Mode::from_raw_mode(mode as u32)))
    }

    fn chown(&self, user: u64, group: u64) -> Result<Reply> {
        let given = |id: u64| Some(id as u32).filter(|&id| id != u32::MAX);
        match fs::chown(self.handle(), given(user).map(Uid::from_raw), given(group).map(Gid::from_raw)) {
            // Seeing that it is root, `tar` insists on restoring owners, which it no longer has the power to do.
            Err(Errno::PERM) if rustix::process::geteuid().is_root() => Ok(Reply::Done),
            result => done(result),
        }
    }

    fn set_times(&self, caller: &Caller, address: u64) -> Result<Reply> {
        let mut numbers = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW];
        if address != 0 {
            let bytes = caller.bytes(address, size_of_val(&numbers))?;
            numbers = std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index]));
        }
        let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
        let times = Timestamps { last_access: time(0), last_modification: time(2) };
        done(fs::utimensat(CWD, self.handle(), &times, AtFlags::empty()))
    }

    fn truncate(&self, length: u64) -> Result<Reply> {
        done(fs::ftruncate(self.reopen(OFlags::WRONLY)?, length))
    }

    fn set_attribute(&self, caller: &Caller) -> Result<Reply> {
        let [_, name, value, length, flags, _] = caller.arguments();
        if length > MAX_ATTRIBUTE_BYTES {
            return Err(Errno::TOOBIG);
        }
        let value = caller.bytes(value, length as usize)?;
        done(fs::setxattr(
            self.handle(),
            caller.text(name)?,
            &value,
            XattrFlags::from_bits_retain(flags as u32),
        ))
    }

    fn get_attribute(&self, caller: &Caller) -> Result<Reply> {
        let [_, name, address, room, ..] = caller.arguments();
        let name = caller.text(name)?;
        fill(caller, address, room, |buffer| fs::getxattr(self.handle(), name, buffer))
    }

    fn list_attributes(&self, caller: &Caller) -> Result<Reply> {
        let [_, address, room, ..] = caller.arguments();
        fill(caller, address, room, |buffer| fs::listxattr(self.handle(), buffer))
    }

    fn remove_attribute(&self, caller: &Caller) -> Result<Reply> {
        done(fs::removexattr(self.handle(), caller.text(caller.arguments()[1])?))
    }
}
