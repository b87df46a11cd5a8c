//! Which listening sockets on this machine belong to the command's workspace.
//!
//! Each command has its own launcher, and a server may have been started by another. So a launcher claims
//! a socket by locking one byte in a file that all launchers share. The kernel drops its locks when it ends.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use rustix::io::{Errno, Result};

const MAX_CLAIMS: usize = 1024;
// States of a TCP socket.
const CONNECTING: u8 = 2;
const LISTENING: u8 = 10;

pub(super) struct Listeners {
    claims: OwnedFd,
    workspace_number: u32,
    /// The inodes that this launcher has claimed.
    claimed: Mutex<HashSet<u32>>,
}

pub(super) enum Owner {
    Workspace,
    Other,
    Nobody,
}

impl Listeners {
    pub(super) fn new(claims: OwnedFd, workspace_number: u32) -> Listeners {
        Listeners { claims, workspace_number, claimed: Mutex::default() }
    }

    /// Claims a socket before `listen` runs, so that it never looks like another's.
    pub(super) fn claim(&self, inode: u32, listen: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut claimed = self.claimed.lock().unwrap_or_else(PoisonError::into_inner);
        if claimed.len() >= MAX_CLAIMS {
            let open: HashSet<u32> = listening().map(|row| row.inode).collect();
            claimed
                .retain(|&old| open.contains(&old) || self.lock(libc::F_SETLK, libc::F_UNLCK, old).is_err());
        }
        if claimed.len() >= MAX_CLAIMS {
            return Err(Errno::NOBUFS);
        }
        self.lock(libc::F_SETLK, libc::F_RDLCK, inode)?;
        claimed.insert(inode);
        listen()
    }

    /// Who could get a connection to a loopback address. Several sockets can share a port.
    pub(super) fn owner(&self, address: SocketAddr) -> Owner {
        let could_accept = |Row { local, .. }: &Row| {
            let is_wildcard = local.ip().is_unspecified() && (local.is_ipv6() || address.is_ipv4());
            local.port() == address.port() && (local.ip() == address.ip() || is_wildcard)
        };
        // Unlike `F_GETLK`, this also sees the locks of this process.
        let is_claimed =
            |row: Row| self.lock(libc::F_OFD_GETLK, libc::F_WRLCK, row.inode) == Ok(libc::F_RDLCK);
        match listening().filter(could_accept).map(is_claimed).min() {
            Some(true) => Owner::Workspace,
            Some(false) => Owner::Other,
            None => Owner::Nobody,
        }
    }

    /// Returns the kind of lock that the kernel reports back.
    fn lock(&self, command: i32, kind: i32, inode: u32) -> Result<i32> {
        let mut lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: i64::from(self.workspace_number) << 32 | i64::from(inode),
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: every command that is passed here takes this structure.
        match unsafe { libc::fcntl(self.claims.as_raw_fd(), command, &raw mut lock) } {
            0 => Ok(lock.l_type.into()),
            _ => Err(Errno::NOLCK),
        }
    }
}

/// The answer to a second `connect`, with which some programs ask how the first one went.
pub(super) fn why_not_connectable(inode: u32) -> Errno {
    match tables().flatten().find(|row| row.inode == inode).map(|row| row.state) {
        Some(CONNECTING) => Errno::ALREADY,
        Some(_) => Errno::ISCONN,
        None => Errno::CONNREFUSED,
    }
}

struct Row {
    local: SocketAddr,
    state: u8,
    inode: u32,
}

/// The kernel lists these first.
fn listening() -> impl Iterator<Item = Row> {
    tables().flat_map(|table| table.take_while(|row| row.state == LISTENING))
}

fn tables() -> impl Iterator<Item = impl Iterator<Item = Row>> {
    let files = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].into_iter().flat_map(File::open);
    files.map(|file| BufReader::new(file).lines().map_while(|line| line.ok()).filter_map(|line| row(&line)))
}

fn row(line: &str) -> Option<Row> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let (ip, port) = fields.get(1)?.split_once(':')?;
    // The address is written as words of 32 bits in the machine's byte order.
    let word = |start| u32::from_str_radix(ip.get(start..start + 8)?, 16).ok();
    let bytes: Vec<u8> = (0..ip.len()).step_by(8).map_while(word).flat_map(u32::to_ne_bytes).collect();
    let ip =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(Row {
        local: (ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?).into(),
        state: u8::from_str_radix(fields.get(3)?, 16).ok()?,
        inode: fields.get(9)?.parse().ok()?,
    })
}
