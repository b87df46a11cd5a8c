//! UDP, which carries nothing but queries to the host's resolvers, and those only if the list has `*`.
//!
//! A filter cannot see the address in `sendmsg`, so the command never holds a UDP socket that can send.
//! The supervisor sends its queries for it.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result, ioctl_fionbio, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, sockopt};

use super::address::{self, Address};
use super::judge::{DNS_PORT, Judge};
use super::threads::Threads;
use crate::launcher::linux::caller::{Caller, Reply, done};

const MAX_DATAGRAM_BYTES: usize = 65_535;

/// Nothing undoes this. Programs still use such a socket to ask about interfaces and routes.
pub(super) fn unable_to_send(socket: OwnedFd) -> Result<OwnedFd> {
    match net::shutdown(&socket, Shutdown::Write) {
        // Linux shuts an unconnected socket down in spite of this error.
        Ok(()) | Err(Errno::NOTCONN) => Ok(socket),
        Err(errno) => Err(errno),
    }
}

/// A socket that connects to a resolver is replaced by one end of a pair, whose messages are passed on.
pub(super) fn connect(
    caller: &Caller,
    socket: &OwnedFd,
    destination: SocketAddr,
    judge: &Judge,
    threads: &Threads,
) -> Result<Reply> {
    let target = address::in_family_of(socket, destination)?;
    if destination.port() != DNS_PORT {
        // This sends nothing. `getaddrinfo` does it to sort its results.
        return done(net::connect(socket, &target));
    }
    check(judge, destination)?;
    let resolver = another_like(socket)?;
    net::connect(&resolver, &target)?;
    let (file, ours) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    let fd = caller.arguments()[0];
    let flags = caller.descriptor_flags(fd)?;
    ioctl_fionbio(&file, flags.contains(OFlags::NONBLOCK))?;
    threads.start(move || _ = relay(&ours, &resolver))?;
    Ok(Reply::Replaced { fd: fd as u32, file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

/// The query leaves from a second socket on the same port, so the answer arrives at the command's.
pub(super) fn send_to(caller: &Caller, socket: &OwnedFd, judge: &Judge) -> Result<Reply> {
    let [_, data, size, _, pointer, length] = caller.arguments();
    let Address::Internet(asked) = Address::read(caller, pointer, length)? else { return Err(Errno::INVAL) };
    let destination = address::destination(asked);
    check(judge, destination)?;
    if size > MAX_DATAGRAM_BYTES as u64 {
        return Err(Errno::MSGSIZE);
    }
    let target = address::in_family_of(socket, destination)?;
    if net::getpeername(socket).is_err() {
        net::connect(socket, &target)?;
    }
    let sender = another_like(socket)?;
    sockopt::set_socket_reuseaddr(socket, true).and(sockopt::set_socket_reuseaddr(&sender, true))?;
    net::bind(&sender, &net::getsockname(socket)?)?;
    net::sendto(&sender, &caller.bytes(data, size as usize)?, SendFlags::DONTWAIT, &target).map(Reply::Size)
}

fn check(judge: &Judge, destination: SocketAddr) -> Result<()> {
    if judge.is_allowed_resolver(destination) {
        return Ok(());
    }
    let protocol = if destination.port() == DNS_PORT { "DNS" } else { "UDP" };
    judge.report(format_args!("{destination} ({protocol})"));
    Err(Errno::ACCESS)
}

fn another_like(socket: &OwnedFd) -> Result<OwnedFd> {
    net::socket_with(sockopt::socket_domain(socket)?, SocketType::DGRAM, SocketFlags::CLOEXEC, None)
}

/// Runs until the command closes its end, or the resolver turns out to be unreachable.
fn relay(command: &OwnedFd, resolver: &OwnedFd) -> Result<()> {
    let mut message = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let mut ends = [PollFd::new(command, PollFlags::IN), PollFd::new(resolver, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ends, None))?;
        let (from, to) = if ends[0].revents().is_empty() { (resolver, command) } else { (command, resolver) };
        match net::recv(from, &mut message[..], RecvFlags::DONTWAIT)? {
            (0, _) => return Ok(()),
            (size, _) => net::send(to, &message[..size], SendFlags::NOSIGNAL)?,
        };
    }
}
