//! Deciding whether the command may reach a destination, and telling the daemon which ones it may not.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Mutex, PoisonError};

use rustix::io::{Errno, Result};
use rustix::net::{SendFlags, send};

use super::listeners::{Listeners, Owner};
use crate::AllowedHosts;
use crate::firewall::{Firewall, MAX_REFUSAL_BYTES};

pub(super) const DNS_PORT: u16 = 53;

pub(super) struct Judge {
    pub(super) hosts: AllowedHosts,
    pub(super) listeners: Listeners,
    /// The lines that were sent to the daemon since it last had read them all.
    reported: Mutex<String>,
}

impl Judge {
    pub(super) fn new(firewall: &Firewall) -> io::Result<Judge> {
        let claims = firewall.claims.as_ref().ok_or(io::ErrorKind::InvalidInput)?.try_clone()?;
        let listeners = Listeners::new(claims, firewall.workspace_number);
        Ok(Judge { hosts: firewall.hosts.clone(), listeners, reported: Mutex::default() })
    }

    /// `EACCES` is a refusal. A server that has not started yet is not, and gives the usual error.
    pub(super) fn tcp(&self, name: Option<&str>, destination: SocketAddr) -> Result<()> {
        if self.hosts.allows_address(name, destination) || self.is_allowed_resolver(destination) {
            return Ok(());
        }
        match destination.ip().is_loopback().then(|| self.listeners.owner(destination)) {
            Some(Owner::Workspace) => Ok(()),
            Some(Owner::Nobody) => Err(Errno::CONNREFUSED),
            Some(Owner::Other) | None => Err(Errno::ACCESS),
        }
    }

    pub(super) fn is_allowed_resolver(&self, destination: SocketAddr) -> bool {
        destination.port() == DNS_PORT && self.hosts.allows_dns() && resolvers().contains(&destination.ip())
    }

    /// This goes over the lifeline, where the command can neither forge nor hide it.
    pub(super) fn report(&self, destination: impl Display) {
        let line = format!("{destination}\n");
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        if daemon_has_read_all() {
            reported.clear();
        }
        let is_new = !reported.split_inclusive('\n').any(|earlier| earlier == line);
        if is_new && reported.len() + line.len() <= MAX_REFUSAL_BYTES {
            *reported += &line;
            _ = send(io::stdin(), line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }
}

fn daemon_has_read_all() -> bool {
    let mut unread: libc::c_int = 0;
    // SAFETY: this request writes one integer.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCOUTQ, &raw mut unread) == 0 && unread == 0 }
}

fn resolvers() -> Vec<IpAddr> {
    let settings = std::fs::read("/etc/resolv.conf").unwrap_or_default();
    let address = |line: &str| {
        let word = line.strip_prefix("nameserver")?.split_whitespace().next()?;
        word.split('%').next()?.parse().ok()
    };
    let listed: Vec<IpAddr> = String::from_utf8_lossy(&settings).lines().filter_map(address).collect();
    // This is the C library's default.
    if listed.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { listed }
}
