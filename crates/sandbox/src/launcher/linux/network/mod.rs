//! Holding a command to a list of hosts.
//!
//! A caller can change an address, or the socket behind a descriptor, after either was judged. So no
//! `connect`, `bind` or `listen` ever proceeds. The supervisor makes each socket, keeps a copy, and does
//! those calls on its copy with the address that it judged. UDP sockets cannot send at all.

mod address;
mod datagrams;
mod held;
mod judge;
mod listeners;
mod proxy;
mod threads;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;

use rustix::io::{Errno, Result};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::caller::{Caller, Reply, done};
use super::pinned::Granted;
use super::sockets;
use crate::firewall::{Firewall, PROXY};
use address::Address;
use held::{Held, Socket};
use judge::Judge;
use proxy::Proxy;
use threads::Threads;

pub(super) struct Network {
    judge: Arc<Judge>,
    held: Held,
    proxy: Proxy,
    threads: Threads,
}

impl Network {
    pub(super) fn new(firewall: &Firewall) -> std::io::Result<Network> {
        let judge = Arc::new(Judge::new(firewall)?);
        let proxy = Proxy::new(Arc::clone(&judge), &firewall.host_proxy);
        Ok(Network { judge, held: Held::default(), proxy, threads: Threads::default() })
    }

    /// None for a call that is not about sockets.
    pub(super) fn decide(&mut self, caller: &Caller, writable: &Granted) -> Option<Result<Reply>> {
        let [_, address, length, ..] = caller.arguments();
        // It reads the address again, and would let the call proceed if that is no longer a Unix address.
        let unix = |reply| if matches!(reply, Ok(Reply::Proceed)) { Err(Errno::INVAL) } else { reply };
        Some(match caller.call() {
            libc::SYS_socket => self.create(caller),
            libc::SYS_listen => self.listen(caller),
            libc::SYS_sendto => self.send_to(caller),
            call @ (libc::SYS_bind | libc::SYS_connect) => {
                Address::read(caller, address, length).and_then(|address| match (call, address) {
                    (libc::SYS_bind, Address::Unix) => unix(sockets::bind(caller, writable)),
                    (libc::SYS_bind, Address::Internet(address)) => self.bind(caller, address),
                    (_, Address::Unix) => unix(sockets::connect(caller, writable)),
                    (_, Address::Internet(address)) => self.connect(caller, address),
                    (_, Address::Other) => Ok(Reply::Done),
                })
            }
            _ => return None,
        })
    }

    fn create(&mut self, caller: &Caller) -> Result<Reply> {
        let [family, kind, protocol, ..] = caller.arguments().map(|argument| argument as i32);
        let asked =
            SocketFlags::from_bits_truncate(kind as u32) & (SocketFlags::NONBLOCK | SocketFlags::CLOEXEC);
        let make = |kind| {
            net::socket_with(AddressFamily::from_raw(family as u16), kind, asked | SocketFlags::CLOEXEC, None)
        };
        let file = match (family, kind & 0xf, protocol) {
            (libc::AF_UNIX, libc::SOCK_STREAM, _) => return sockets::create(caller),
            (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => {
                let socket = make(SocketType::RAW)?;
                net::bind(&socket, &SocketAddrNetlink::new(0, 0)).and(Ok(socket))?
            }
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                self.held.keep(make(SocketType::STREAM)?, false)?
            }
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
                self.held.keep(datagrams::unable_to_send(make(SocketType::DGRAM)?)?, true)?
            }
            // Programs that try MPTCP first go on to plain TCP after this error.
            (_, libc::SOCK_STREAM, _) => return Err(Errno::PROTONOSUPPORT),
            _ => return Err(Errno::ACCESS),
        };
        Ok(Reply::Opened { file, close_on_exec: asked.contains(SocketFlags::CLOEXEC) })
    }

    /// Most servers ask for every address unless told otherwise. They get loopback.
    fn bind(&mut self, caller: &Caller, asked: SocketAddr) -> Result<Reply> {
        let inode = held::inode(caller)?;
        let socket = self.held.get(inode).ok_or(Errno::INVAL)?;
        let ip = asked.ip().to_canonical();
        if socket.is_udp && ip.is_unspecified() && asked.port() == 0 {
            // A resolver's first query binds it.
            return Ok(Reply::Done);
        }
        let address = match ip {
            _ if ip.is_unspecified() => address::loopback_for(&socket.file, asked.port())?,
            _ if ip.is_loopback() => asked,
            _ => return Err(Errno::ACCESS),
        };
        if socket.bind(address).is_ok() {
            return Ok(Reply::Done);
        }
        // The port may be taken only by our copy of a socket that the command has closed.
        self.held.forget_closed();
        done(self.held.get(inode).ok_or(Errno::BADF)?.bind(address))
    }

    fn listen(&mut self, caller: &Caller) -> Result<Reply> {
        let inode = held::inode(caller)?;
        // Any other socket that can listen already does.
        let Some(socket) = self.held.get(inode) else { return Ok(Reply::Done) };
        if !socket.is_bound() {
            socket.bind(address::loopback_for(&socket.file, 0)?)?;
        }
        self.judge.listeners.claim(inode, || net::listen(&socket.file, caller.arguments()[1] as i32))?;
        self.held.release(inode);
        Ok(Reply::Done)
    }

    fn connect(&mut self, caller: &Caller, asked: SocketAddr) -> Result<Reply> {
        let inode = held::inode(caller)?;
        let destination = address::destination(asked);
        let Some(Socket { file, is_udp, .. }) = self.held.get(inode) else {
            return Err(listeners::why_not_connectable(inode));
        };
        if *is_udp {
            return datagrams::connect(caller, file, destination, &self.judge, &self.threads);
        }
        let entrance = if destination == PROXY {
            Some(self.proxy.entrance().or(Err(Errno::AGAIN))?)
        } else {
            self.judge.tcp(None, destination).inspect_err(|&errno| {
                if errno == Errno::ACCESS {
                    self.judge.report(destination);
                }
            })?;
            None
        };
        let target = address::in_family_of(file, entrance.as_ref().map_or(destination, |it| it.address))?;
        let socket = file.try_clone().or(Err(Errno::MFILE))?;
        let reply = caller.answer_later()?;
        // A connection can take minutes, during which other calls must be answered.
        self.threads.start(move || {
            let connected = net::connect(&socket, &target);
            if let (Some(entrance), Ok(()) | Err(Errno::INPROGRESS)) = (entrance, connected) {
                entrance.admit(&socket);
            }
            drop(socket);
            reply(done(connected));
        })?;
        self.held.release(inode);
        Ok(Reply::Later)
    }

    fn send_to(&mut self, caller: &Caller) -> Result<Reply> {
        match held::inode(caller).ok().and_then(|inode| self.held.get(inode)) {
            Some(Socket { file, is_udp: true, .. }) => datagrams::send_to(caller, file, &self.judge),
            // No socket of the command's sends to an internet address that it is given here.
            _ => Ok(Reply::Proceed),
        }
    }
}
