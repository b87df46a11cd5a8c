//! A process that waits in a supervised call: its arguments, its view of paths, and the reply to it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::family;

/// Stands for the working directory where a call takes a folder's descriptor.
pub(super) const HERE: u64 = libc::AT_FDCWD as u64;
const PAGE: u64 = 4096;
/// Names that mean something else to each process, and what they are below `/proc/PID`.
const OWN_NAMES: [(&str, &str); 4] =
    [("/proc/self", ""), ("/dev/fd", "fd"), ("/proc/mounts", "mounts"), ("/proc/net", "net")];

pub(super) enum Reply {
    /// The kernel carries the call out, and Landlock judges it.
    Proceed,
    /// The supervisor has carried it out.
    Done,
    /// The supervisor has carried it out, and the call returns this size.
    Size(usize),
    /// Another thread replies, with what [`Caller::answer_later`] returned.
    Later,
    Opened {
        file: OwnedFd,
        close_on_exec: bool,
    },
    /// The call succeeds, and `file` takes the place of the caller's descriptor `fd`.
    Replaced {
        fd: u32,
        file: OwnedFd,
        close_on_exec: bool,
    },
}

pub(super) fn done(result: Result<()>) -> Result<Reply> {
    result.map(|()| Reply::Done)
}

pub(super) struct Caller<'a> {
    listener: BorrowedFd<'a>,
    request: libc::seccomp_notif,
}

/// From Linux 6.6, a request and its reply switch tasks on one processor, which is several times faster.
pub(super) fn hand_off_directly(listener: OwnedFd) -> OwnedFd {
    const SYNC_WAKE_UP: usize = 1;
    // SAFETY: this request takes a number, not a pointer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    listener
}

impl<'a> Caller<'a> {
    pub(super) fn next(listener: BorrowedFd<'a>) -> Result<Caller<'a>> {
        // SAFETY: the structure holds only integers, and is the one that this request fills in.
        unsafe {
            let mut request: libc::seccomp_notif = std::mem::zeroed();
            control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request)?;
            Ok(Caller { listener, request })
        }
    }

    pub(super) fn answer_later(&self) -> Result<impl FnOnce(Result<Reply>) + Send + use<>> {
        let (listener, request) = (self.listener.try_clone_to_owned().or(Err(Errno::MFILE))?, self.request);
        Ok(move |reply| Caller { listener: listener.as_fd(), request }.reply(reply))
    }

    pub(super) fn reply(self, reply: Result<Reply>) {
        let mut response = libc::seccomp_notif_resp { id: self.request.id, val: 0, error: 0, flags: 0 };
        match reply {
            Ok(Reply::Later) => return,
            Ok(Reply::Proceed) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            _ => {}
        }
        let value = reply.and_then(|reply| match reply {
            Reply::Proceed | Reply::Done | Reply::Later => Ok(0),
            Reply::Size(size) => Ok(size as i32),
            Reply::Opened { file, close_on_exec } => self.give(file.as_fd(), None, close_on_exec),
            Reply::Replaced { fd, file, close_on_exec } => {
                self.give(file.as_fd(), Some(fd), close_on_exec).and(Ok(0))
            }
        });
        match value {
            Ok(value) => response.val = value.into(),
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        // SAFETY: this request takes this structure. It fails only if the caller is gone.
        _ = unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    fn give(&self, file: BorrowedFd, number: Option<u32>, close_on_exec: bool) -> Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: self.request.id,
            flags: if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD as u32 } else { 0 },
            srcfd: file.as_raw_fd() as u32,
            newfd: number.unwrap_or(0),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request takes this structure.
        unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    pub(super) fn call(&self) -> libc::c_long {
        self.request.data.nr.into()
    }

    pub(super) fn arguments(&self) -> [u64; 6] {
        self.request.data.args
    }

    pub(super) fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: `local` is exactly the buffer; the kernel checks `remote` in the other process.
        let read = unsafe { libc::process_vm_readv(self.request.pid as i32, &local, 1, &remote, 1, 0) };
        if read == length as isize { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    /// Fills a buffer of the caller's.
    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let memory = File::options().write(true).open(format!("/proc/{}/mem", self.request.pid));
        // If the call is still waiting, its number had not passed to another process when this was opened.
        // SAFETY: this request takes the id of a call.
        unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.request.id }) }?;
        memory.and_then(|memory| memory.write_all_at(bytes, address)).map_err(|_| Errno::FAULT)
    }

    /// A C string. It is read page by page, as the next page may not exist.
    pub(super) fn text(&self, address: u64) -> Result<OsString> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let next = address.wrapping_add(text.len() as u64);
            text.extend(self.bytes(next, (PAGE - next % PAGE).min(512) as usize)?);
            if let Some(end) = memchr::memchr(0, &text) {
                text.truncate(end);
                return Ok(OsString::from_vec(text));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The link in `/proc` to one of the caller's descriptors, or to its working directory.
    pub(super) fn descriptor(&self, fd: u64) -> PathBuf {
        match fd as i32 {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.request.pid).into(),
            fd => format!("/proc/{}/fd/{fd}", self.request.pid).into(),
        }
    }

    /// The status flags of one of the caller's descriptors, with `O_CLOEXEC`.
    pub(super) fn descriptor_flags(&self, fd: u64) -> Result<OFlags> {
        let details = std::fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.request.pid, fd as i32));
        let flags = |line: &str| u32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok();
        details
            .ok()
            .and_then(|text| text.lines().find_map(flags))
            .map(OFlags::from_bits_retain)
            .ok_or(Errno::BADF)
    }

    /// A path by which the supervisor reaches what `path`, relative to `folder`, means to the caller.
    pub(super) fn locate(&self, folder: u64, path: &Path) -> PathBuf {
        for (name, below) in OWN_NAMES {
            if let Ok(rest) = path.strip_prefix(name) {
                let process = family::process_of(self.request.pid).to_string();
                return Path::new("/proc").join(process).join(below).join(rest).components().collect();
            }
        }
        self.descriptor(folder).join(path)
    }
}

/// # Safety
/// `T` must be the structure that `request` takes.
unsafe fn control<T>(listener: BorrowedFd, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
    // SAFETY: promised by the caller.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
        ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        result => Ok(result),
    }
}
