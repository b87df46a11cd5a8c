//! The supervisor's copies of the command's sockets. Our units forbid `pidfd_getfd`, which would fetch one.
//!
//! A copy keeps its socket open, so it is released as soon as that connects or listens.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::{Errno, Result};

use crate::launcher::linux::caller::Caller;
use crate::launcher::linux::family;

const MAX_HELD: usize = 512;

pub(super) struct Socket {
    pub(super) file: OwnedFd,
    pub(super) is_udp: bool,
    is_bound: Cell<bool>,
}

impl Socket {
    pub(super) fn bind(&self, address: SocketAddr) -> Result<()> {
        rustix::net::bind(&self.file, &address).inspect(|()| self.is_bound.set(true))
    }

    pub(super) fn is_bound(&self) -> bool {
        self.is_bound.get()
    }
}

/// By inode.
#[derive(Default)]
pub(super) struct Held(HashMap<u32, Socket>);

impl Held {
    /// Returns the descriptor for the command.
    pub(super) fn keep(&mut self, file: OwnedFd, is_udp: bool) -> Result<OwnedFd> {
        if self.0.len() >= MAX_HELD {
            self.forget_closed();
        }
        let theirs = file.try_clone().ok().filter(|_| self.0.len() < MAX_HELD).ok_or(Errno::MFILE)?;
        let inode = rustix::fs::fstat(&file)?.st_ino as u32;
        self.0.insert(inode, Socket { file, is_udp, is_bound: Cell::new(false) });
        Ok(theirs)
    }

    pub(super) fn get(&self, inode: u32) -> Option<&Socket> {
        self.0.get(&inode)
    }

    pub(super) fn release(&mut self, inode: u32) {
        self.0.remove(&inode);
    }

    pub(super) fn forget_closed(&mut self) {
        let descriptors = family::pids().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten();
        let open: HashSet<u32> = descriptors.flatten().flat_map(|fd| inode_at(&fd.path())).collect();
        self.0.retain(|inode, _| open.contains(inode));
    }
}

/// The inode of the socket in the call's first argument.
pub(super) fn inode(caller: &Caller) -> Result<u32> {
    inode_at(&caller.descriptor(caller.arguments()[0]))
}

fn inode_at(link: &Path) -> Result<u32> {
    let target = link.read_link().or(Err(Errno::BADF))?;
    let number = target.to_str().and_then(|text| text.strip_prefix("socket:[")?.strip_suffix(']'));
    number.and_then(|number| number.parse().ok()).ok_or(Errno::NOTSOCK)
}
