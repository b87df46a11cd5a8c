//! The calls on a file's metadata that the supervisor carries out, once it has pinned and judged the file.

use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::caller::{Caller, Reply, done};
use super::pinned::Pinned;

const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

impl Pinned {
    pub(super) fn chmod(&self, mode: u64) -> Result<Reply> {
        done(fs::chmod(self.handle(), Mode::from_raw_mode(mode as u32)))
    }

    pub(super) fn chown(&self, user: u64, group: u64) -> Result<Reply> {
        let given = |id: u64| Some(id as u32).filter(|&id| id != u32::MAX);
        match fs::chown(self.handle(), given(user).map(Uid::from_raw), given(group).map(Gid::from_raw)) {
            // Seeing that it is root, `tar` insists on restoring owners, which it no longer has the power to do.
            Err(Errno::PERM) if rustix::process::geteuid().is_root() => Ok(Reply::Done),
            result => done(result),
        }
    }

    pub(super) fn set_times(&self, caller: &Caller, address: u64) -> Result<Reply> {
        let mut numbers = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW];
        if address != 0 {
            let bytes = caller.bytes(address, size_of_val(&numbers))?;
            numbers = std::array::from_fn(|index| i64::from_ne_bytes(bytes.as_chunks().0[index]));
        }
        let time = |at: usize| Timespec { tv_sec: numbers[at], tv_nsec: numbers[at + 1] };
        let times = Timestamps { last_access: time(0), last_modification: time(2) };
        done(fs::utimensat(CWD, self.handle(), &times, AtFlags::empty()))
    }

    pub(super) fn truncate(&self, length: u64) -> Result<Reply> {
        done(fs::ftruncate(self.reopen(OFlags::WRONLY | OFlags::NONBLOCK)?, length))
    }

    pub(super) fn set_attribute(&self, caller: &Caller) -> Result<Reply> {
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

    pub(super) fn get_attribute(&self, caller: &Caller) -> Result<Reply> {
        let [_, name, address, room, ..] = caller.arguments();
        let name = caller.text(name)?;
        fill(caller, address, room, |buffer| fs::getxattr(self.handle(), name, buffer))
    }

    pub(super) fn list_attributes(&self, caller: &Caller) -> Result<Reply> {
        let [_, address, room, ..] = caller.arguments();
        fill(caller, address, room, |buffer| fs::listxattr(self.handle(), buffer))
    }

    pub(super) fn remove_attribute(&self, caller: &Caller) -> Result<Reply> {
        done(fs::removexattr(self.handle(), caller.text(caller.arguments()[1])?))
    }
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
