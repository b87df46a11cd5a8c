//! Unix stream sockets of the command's own, for kernels whose Landlock cannot judge them.
//!
//! The command never holds a Unix socket that can still connect. `socket` gives it one end of a pair as
//! a stand-in, and `bind` or `connect` replaces that with a socket that the supervisor has already set
//! listening or connected. So a call for any other kind of address can proceed, whatever the caller
//! changes meanwhile.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result, ioctl_fionbio};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::{Caller, HERE, Reply};
use super::pinned::Granted;
use super::rules;

/// How long the supervisor, and so every other supervised call, waits for room in a listener's queue.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn create(caller: &Caller) -> Result<Reply> {
    let flags = SocketFlags::from_bits_truncate(caller.arguments()[1] as u32);
    let (file, _) = net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    ioctl_fionbio(&file, flags.contains(SocketFlags::NONBLOCK))?;
    Ok(Reply::Opened { file, close_on_exec: flags.contains(SocketFlags::CLOEXEC) })
}

pub(super) fn bind(caller: &Caller, writable: &Granted) -> Result<Reply> {
    replace(caller, |socket, path, _| {
        // Programs read the address back, so it is bound as it was written, and Landlock judges it.
        rustix::process::chdir(caller.descriptor(HERE))?;
        rules::with_sockets_only_in(writable.paths(), || net::bind(socket, &SocketAddrUnix::new(path)?))?;
        net::listen(socket, libc::SOMAXCONN)
    })
}

pub(super) fn connect(caller: &Caller, writable: &Granted) -> Result<Reply> {
    replace(caller, |socket, path, blocks| {
        let target = writable.pin(&caller.locate(HERE, path), OFlags::empty(), Errno::ACCESS)?;
        set_socket_timeout(socket, Timeout::Send, blocks.then_some(PATIENCE))?;
        net::connect(socket, &SocketAddrUnix::new(target.handle())?)?;
        set_socket_timeout(socket, Timeout::Send, None)
    })
}

/// `prepare` gets the new socket, the path in the call, and whether the socket blocks.
fn replace(caller: &Caller, prepare: impl FnOnce(&OwnedFd, &Path, bool) -> Result<()>) -> Result<Reply> {
    let Some(path) = unix_path(caller) else { return Ok(Reply::Proceed) };
    if path.as_os_str().is_empty() {
        // An abstract address has no path that tells whose it is.
        return Err(Errno::ACCESS);
    }
    let fd = caller.arguments()[0];
    let flags = caller.descriptor_flags(fd)?;
    let file = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    ioctl_fionbio(&file, flags.contains(OFlags::NONBLOCK))?;
    prepare(&file, &path, !flags.contains(OFlags::NONBLOCK))?;
    Ok(Reply::Replaced { fd: fd as u32, file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

/// The path in the call's address, if that is a Unix address.
fn unix_path(caller: &Caller) -> Option<PathBuf> {
    let [_, address, length, ..] = caller.arguments();
    let bytes = caller.bytes(address, (length as u32 as usize).min(size_of::<libc::sockaddr_un>())).ok()?;
    let path = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())?;
    Some(OsStr::from_bytes(path.split(|&byte| byte == 0).next()?).into())
}
