//! What the gateway and the worker share as daemons: signals, systemd, and the store's upkeep.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{WaitOptions, wait};
use sd_notify::NotifyState;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{self, SignalKind};

use crate::store::{MemberKind, Profile, Store};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PRUNE_INTERVAL: Duration = Duration::from_secs(6 * 3600);

pub(crate) enum Signal {
    Stop,
    Reload,
}

pub(crate) struct Signals {
    terminate: unix::Signal,
    interrupt: unix::Signal,
    hang_up: unix::Signal,
}

impl Signals {
    pub(crate) fn new() -> std::io::Result<Self> {
        // With a handler, a file size limit fails a write like a full disk does, instead of killing us.
        drop(unix::signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
            hang_up: unix::signal(SignalKind::hangup())?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::Stop,
            _ = self.interrupt.recv() => Signal::Stop,
            _ = self.hang_up.recv() => Signal::Reload,
        }
    }
}

/// How this process is shown to the others that share its store. `detail` tells it from those on the same machine.
pub(crate) fn profile(kind: MemberKind, detail: impl std::fmt::Display) -> Profile {
    let name = format!("{}:{detail}", rustix::system::uname().nodename().to_string_lossy());
    Profile { kind, name, ..Profile::default() }
}

pub(crate) async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bound = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    bound().with_context(|| {
        format!("cannot listen on {address}; is another operator running? Else set another port")
    })
}

/// Each launcher ends its command once the task that ran it is gone. "Stopped" must mean that they are done.
pub(crate) fn wait_for_commands_to_end() {
    let deadline = Instant::now() + Duration::from_secs(2);
    while wait(WaitOptions::NOHANG).is_ok() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether systemd waits to hear from us.
pub(crate) fn is_supervised() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

pub(crate) fn notify_ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(status)]);
}

pub(crate) fn notify_status(status: &str) {
    notify(&[NotifyState::Status(status)]);
}

pub(crate) fn notify_stopping() {
    notify(&[NotifyState::Stopping]);
}

fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(state) {
        tracing::warn!("cannot reach systemd: {error}");
    }
}

/// Feeds the watchdog for as long as the runtime and the store's thread both answer, and keeps the heap small.
pub(crate) async fn keep_watch(store: Store) {
    let watchdog = sd_notify::watchdog_enabled();
    let interval = watchdog.map_or(PROBE_INTERVAL, |limit| PROBE_INTERVAL.min(limit / 3));
    loop {
        // An error is an answer too: a restart would not cure a full disk.
        let _ = store.probe().await;
        if watchdog.is_some() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(interval).await;
        operator_sandbox::release_free_memory();
    }
}

pub(crate) async fn keep_pruning(store: Store, retention: impl Fn() -> Option<Duration>) {
    loop {
        if let Err(error) = store.prune(retention()).await {
            tracing::warn!("old rows were not removed: {error}");
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}
