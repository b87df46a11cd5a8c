//! A gateway with the terminal as its only channel. It shares the store with a running daemon.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use tokio::signal::unix::{SignalKind, signal};

use super::gateway::Gateway;
use crate::config::{Config, Role};
use crate::store::{self, MemberKind, Store};
use crate::{service, workspace};

const MAX_TERMINALS: u32 = 64;

/// Answers `message`, or chats until the input ends. Returns whether all went well; the chat has shown what did not.
pub(crate) async fn serve_terminal(config: Config, message: Option<&str>) -> anyhow::Result<bool> {
    let (state_dir, retention) = (config.gateway.state_dir.clone(), config.gateway.retention);
    let gateway = Gateway::new(config, Role::Local)?;
    gateway.store.join(service::profile(MemberKind::Terminal, "terminal")).await?;
    let (name, _lock) = free_channel(&gateway.store, &state_dir).await?;
    gateway.store.update_profile(|profile| profile.channels = vec![name.clone()]);
    gateway.store.abandon(name.clone()).await?;
    gateway.keep_maintaining_undo();
    let chat = gateway.connector.connect_terminal(&name, message, &state_dir.join("terminal.history"));
    gateway.scheduler.follow_other_gateways();
    if message.is_none() {
        tokio::spawn(Arc::clone(&gateway.scheduler).run_timers());
        tokio::spawn(service::keep_pruning(gateway.store.clone(), move || retention));
    }
    tokio::spawn(workspace::keep_removing_unused_temp_folders(state_dir.clone()));
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let ended = tokio::select! {
        ended = chat => ended,
        _ = terminate.recv() => Ok(message.is_none()),
        _ = hang_up.recv() => Ok(message.is_none()),
    };
    if gateway.store.is_shared() {
        gateway.store.leave().await;
    }
    ended
}

/// A conversation has one process, so terminals that are open at once, on any machine, each get a channel of their own.
async fn free_channel(store: &Store, state_dir: &Path) -> anyhow::Result<(String, File)> {
    for number in 1..=MAX_TERMINALS {
        let name = if number == 1 { "terminal".into() } else { format!("terminal-{number}") };
        if let Some(lock) = store::lock(state_dir, &name)?
            && !store.hold_bots(vec![name.clone()]).await?.is_empty()
        {
            return Ok((name, lock));
        }
    }
    bail!("{MAX_TERMINALS} terminals are open already")
}
