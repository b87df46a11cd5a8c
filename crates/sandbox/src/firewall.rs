//! The daemon's side of holding a command to a list of hosts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::net::{RecvFlags, recv};
use serde::{Deserialize, Serialize};

use crate::{AllowedHosts, HostProxy};

/// Where commands find the proxy. Nothing listens there: the supervisor redirects each connection.
pub(crate) const PROXY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 31, 28, 1), 3128));
/// The most that a launcher reports about refused hosts before the daemon reads it.
pub(crate) const MAX_REFUSAL_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Firewall {
    pub(crate) hosts: AllowedHosts,
    pub(crate) host_proxy: HostProxy,
    /// The file in which all launchers claim their listening sockets. It travels as a descriptor.
    #[serde(skip)]
    pub(crate) claims: Option<OwnedFd>,
    /// The part of that file which belongs to the command's workspace.
    pub(crate) workspace_number: u32,
}

impl Firewall {
    pub(crate) fn new(hosts: AllowedHosts, host_proxy: HostProxy, workspace: &Path) -> io::Result<Firewall> {
        // These outlast a reload, as a command may.
        static CLAIMS: Mutex<(Option<File>, BTreeMap<PathBuf, u32>)> = Mutex::new((None, BTreeMap::new()));
        let (file, numbers) = &mut *CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match file {
            Some(file) => file,
            None => file.insert(tempfile::tempfile()?),
        };
        let next = numbers.len() as u32;
        let workspace_number = *numbers.entry(workspace.into()).or_insert(next);
        Ok(Firewall { hosts, host_proxy, claims: Some(file.try_clone()?.into()), workspace_number })
    }
}

/// The destinations that a launcher has reported as refused since the last call.
pub(crate) fn take_refusals(lifeline: impl AsFd) -> Vec<String> {
    let mut lines = [0; MAX_REFUSAL_BYTES];
    let length = recv(lifeline, &mut lines, RecvFlags::DONTWAIT).map_or(0, |(length, _)| length);
    refusals_in(&lines[..length])
}

pub(crate) fn refusals_in(lines: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(lines).lines().map(String::from).collect()
}
