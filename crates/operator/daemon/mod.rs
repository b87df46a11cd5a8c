//! The gateway as a process: start, reload, stop, and the ways in which its owner can look at it.

mod control;
mod gateway;
mod health;
mod status;
mod terminal;

use std::sync::Arc;

use anyhow::Context;

pub(crate) use self::control::{Request, ask_daemon};
use self::gateway::Gateway;
pub(crate) use self::status::Status;
pub(crate) use self::terminal::serve_terminal;
use crate::chat::{Connections, Health};
use crate::config::{Config, ConfigError, Role, Source};
use crate::service::{self, Signal, Signals};
use crate::{store, workspace};

pub(crate) async fn serve(config: Config, source: Source) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let (state_dir, address) = (config.gateway.state_dir.clone(), config.gateway.address);
    // Opening the store comes first, since upgrading its format takes the same lock.
    let gateway = Arc::new(Gateway::new(config, Role::Gateway)?);
    let _lock = store::lock(&state_dir, "gateway")?.with_context(|| {
        format!("another gateway is already running on the state folder {}", state_dir.display())
    })?;
    let port = service::listen(address).await?;
    let control =
        control::bind(&state_dir).context("cannot create the control socket in the state folder")?;

    gateway.keep_maintaining_undo();
    gateway.start().await?;
    tracing::info!("operator {} is listening on {}", env!("CARGO_PKG_VERSION"), port.local_addr()?);

    tokio::spawn(health::serve(Arc::clone(&gateway), port));
    tokio::spawn(control::serve(Arc::clone(&gateway), control, source.clone()));
    tokio::spawn(Arc::clone(&gateway.scheduler).run_timers());
    tokio::spawn(workspace::keep_removing_unused_temp_folders(state_dir));
    tokio::spawn(service::keep_watch(gateway.store.clone()));
    let agent = gateway.agent.clone();
    tokio::spawn(service::keep_pruning(gateway.store.clone(), move || agent.get().config.gateway.retention));

    let mut was_ready = false;
    let ended = loop {
        tokio::select! {
            signal = signals.next() => match signal {
                Signal::Reload => drop(gateway.reload(&source)),
                Signal::Stop => break Ok(()),
            },
            () = gateway.connections.changed() => if let Err(error) = tell_systemd(&gateway.connections, &mut was_ready) {
                break Err(error.into());
            },
        }
    };
    service::notify_stopping();
    gateway.close().await;
    ended
}

/// The gateway is ready once a channel is connected and none is still on its first try, so that one failing channel
/// does not make systemd stop the others.
fn tell_systemd(connections: &Connections, was_ready: &mut bool) -> Result<(), ConfigError> {
    let connections = connections.all();
    let states: Vec<_> = connections.iter().map(|connection| connection.health()).collect();
    let status: Vec<_> =
        connections.iter().map(|each| format!("{}: {}", each.name, each.health().name())).collect();
    if !*was_ready && states.iter().any(Health::is_ready) && !states.contains(&Health::Connecting) {
        *was_ready = true;
        service::notify_ready(&status.join(", "));
    } else {
        service::notify_status(&status.join(", "));
    }
    if !*was_ready
        && service::is_supervised()
        && connections.iter().all(|connection| connection.is_rejected())
    {
        // Otherwise the start would time out, and each restart would try the same tokens.
        return Err(ConfigError::new(
            "every channel's token was rejected; `operator doctor` says what to change",
        ));
    }
    Ok(())
}
