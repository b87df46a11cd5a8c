//! What the daemon tells the launcher. It travels over a socket, so no other process sees it.
//!
//! The socket is the launcher's standard input. It carries the command's standard input and the firewall's
//! file as descriptors, then the plan and the command's words as a line of JSON each, and then stays open for
//! as long as the command may live. In the other direction it carries either the refused hosts, a line each,
//! or the exit code as one byte.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};
use serde::{Deserialize, Serialize};

use crate::firewall::{Firewall, PROXY};

pub(crate) const LAUNCHER_FLAG: &str = "--sandbox-launcher";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Confinement {
    #[default]
    Bare,
    Landlock {
        abi: i32,
        mode: LandlockMode,
    },
    Bubblewrap {
        program: PathBuf,
    },
    Seatbelt,
}

/// How a command gets its own `/proc`, `/dev/shm` and `/dev/pts`. In all modes but the last, the launcher
/// supervises the calls that Landlock cannot judge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum LandlockMode {
    /// They are new mounts.
    Namespaces,
    /// The host's `/proc` already hides other processes. The supervisor provides the other two.
    HardenedUnit,
    /// The supervisor provides all three, and so has to see every file that is opened for reading.
    Supervised,
    /// It has none of them.
    Unsupervised,
}

impl LandlockMode {
    pub(crate) fn hides_other_processes(self) -> bool {
        matches!(self, LandlockMode::Namespaces | LandlockMode::HardenedUnit)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) confinement: Confinement,
    /// They are sent after the rest, so that a sandbox can be set up before they are known.
    #[serde(skip)]
    pub(crate) words: Vec<String>,
    pub(crate) env: BTreeMap<String, OsString>,
    pub(crate) workspace: PathBuf,
    pub(crate) working_dir: PathBuf,
    /// Readable besides the system's own files.
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) system: Vec<PathBuf>,
    pub(crate) network: bool,
    /// Limits that network.
    pub(crate) firewall: Option<Firewall>,
    /// A folder among `write` that is to appear as `/tmp`.
    pub(crate) tmp: Option<PathBuf>,
    /// A custom Seatbelt profile, and whether its writes stand.
    pub(crate) seatbelt: Option<(String, bool)>,
    pub(crate) secrets: Vec<(String, Vec<u8>)>,
    /// Where private folders are made.
    pub(crate) temp_dir: PathBuf,
    /// Whether to first remove the private folders of launchers that were killed.
    pub(crate) sweep: bool,
    /// Whether to send the exit code and close the output before cleaning up.
    pub(crate) reports_end: bool,
    /// Whether the command gets SIGTERM and a moment to clean up when the daemon lets go of it.
    #[serde(default)]
    pub(crate) ends_gracefully: bool,
}

impl Plan {
    /// Points a command that has a list at the proxy. Where the list cannot be enforced, it gets no network.
    pub(crate) fn settle_firewall(&mut self) -> io::Result<()> {
        if self.firewall.is_none() {
            return Ok(());
        } else if self.confinement == Confinement::Bare {
            return Err(io::Error::other("a list of hosts cannot be enforced without a sandbox"));
        } else if !self.confinement.is_supervised() {
            (self.network, self.firewall) = (false, None);
            return Ok(());
        }
        let proxy = format!("http://{PROXY}");
        let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, proxy.as_str()));
        for (name, value) in proxies.into_iter().chain([("NO_PROXY", "localhost,127.0.0.1,::1")]) {
            self.env.insert(name.into(), value.into());
            self.env.insert(name.to_lowercase(), value.into());
        }
        // Node's own `fetch` ignores the others without this one.
        self.env.entry("NODE_USE_ENV_PROXY".into()).or_insert("1".into());
        Ok(())
    }
}

/// Sends one or two descriptors.
pub(crate) fn send_fds(socket: impl AsFd, fds: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(fds));
    net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, net::SendFlags::empty())?;
    Ok(())
}

pub(crate) fn receive_fds(socket: impl AsFd) -> io::Result<(OwnedFd, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, net::RecvFlags::empty())?;
    let fds = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => Some((fds.next()?, fds.next())),
        _ => None,
    });
    let (first, second) = fds.ok_or_else(|| io::Error::other("no descriptor arrived"))?;
    second.iter().chain([&first]).try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    Ok((first, second))
}
