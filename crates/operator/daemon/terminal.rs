//! A gateway with the terminal as its only channel. It shares the store with a running daemon.

use std::sync::Arc;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::gateway::Gateway;
use crate::config::{Config, Role};
use crate::{service, store, workspace};

const MAX_TERMINALS: u32 = 64;

/// Answers `message`, or chats until the input ends. Returns whether all went well; the chat has shown what did not.
pub(crate) async fn serve_terminal(config: Config, message: Option<&str>) -> anyhow::Result<bool> {
    let (state_dir, retention) = (config.gateway.state_dir.clone(), config.gateway.retention);
    // A conversation has one process, so terminals that are open at once each get a channel of their own.
    let mut names =
        (1..=MAX_TERMINALS).map(|n| if n == 1 { "terminal".into() } else { format!("terminal-{n}") });
    let free =
        names.find_map(|name: String| store::lock(&state_dir, &name).transpose().map(|lock| (name, lock)));
    let (name, lock) = free.with_context(|| format!("{MAX_TERMINALS} terminals are open already"))?;
    let _lock = lock?;

    let gateway = Gateway::new(config, Role::Local)?;
    gateway.store.abandon(name.clone()).await?;
    gateway.keep_maintaining_undo();
    let chat = gateway.connector.connect_terminal(&name, message, &state_dir.join("terminal.history"));
    if message.is_none() {
        tokio::spawn(Arc::clone(&gateway.scheduler).run_timers());
        tokio::spawn(service::keep_pruning(gateway.store.clone(), move || retention));
    }
    tokio::spawn(workspace::keep_removing_unused_temp_folders(state_dir.clone()));
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    tokio::select! {
        ended = chat => ended,
        _ = terminate.recv() => Ok(message.is_none()),
        _ = hang_up.recv() => Ok(message.is_none()),
    }
}
