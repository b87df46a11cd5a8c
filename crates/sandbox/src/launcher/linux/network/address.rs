//! Socket addresses, as callers write them and as the kernel understands them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, sockopt};

use crate::launcher::linux::caller::Caller;

pub(super) enum Address {
    Internet(SocketAddr),
    Unix,
    /// The kernel's own, for a routing socket, which is ready as it is; or none, to disconnect.
    Other,
}

impl Address {
    pub(super) fn read(caller: &Caller, pointer: u64, length: u64) -> Result<Address> {
        let bytes = caller.bytes(pointer, (length as u32 as usize).min(size_of::<libc::sockaddr_in6>()))?;
        let port = || field(&bytes, 2).map(u16::from_be_bytes);
        Ok(match i32::from(u16::from_ne_bytes(field(&bytes, 0)?)) {
            libc::AF_INET => Address::Internet((field::<4>(&bytes, 4)?, port()?).into()),
            libc::AF_INET6 => {
                let scope = field(&bytes, 24).map_or(0, u32::from_ne_bytes);
                Address::Internet(SocketAddrV6::new(field::<16>(&bytes, 8)?.into(), port()?, 0, scope).into())
            }
            libc::AF_UNIX => Address::Unix,
            libc::AF_NETLINK | libc::AF_UNSPEC => Address::Other,
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

/// Where a connection to `asked` really goes.
pub(super) fn destination(asked: SocketAddr) -> SocketAddr {
    match asked.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, asked.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, asked.port()).into(),
        IpAddr::V4(ip) => (ip, asked.port()).into(),
        IpAddr::V6(_) => asked,
    }
}

/// An IPv6 socket takes an IPv4 address only in its mapped form.
pub(super) fn in_family_of(socket: &OwnedFd, address: SocketAddr) -> Result<SocketAddr> {
    Ok(match (address, sockopt::socket_domain(socket)?) {
        (SocketAddr::V4(v4), AddressFamily::INET6) => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        _ => address,
    })
}

/// A socket for both versions of IP can have only one of the two addresses, and more clients try 127.0.0.1.
pub(super) fn loopback_for(socket: &OwnedFd, port: u16) -> Result<SocketAddr> {
    match sockopt::ipv6_v6only(socket) {
        Ok(true) => Ok((Ipv6Addr::LOCALHOST, port).into()),
        _ => in_family_of(socket, (Ipv4Addr::LOCALHOST, port).into()),
    }
}
