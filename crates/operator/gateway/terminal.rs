//! The gateway with the terminal as its only channel. It shares the store with a running daemon.

use std::sync::Arc;

use anyhow::Context;
use operator_channels::Error;
use tokio::signal::unix::{SignalKind, signal};

use super::Gateway;
use super::admission::Door;
use super::link::Link;
use crate::config::{Config, Role};
use crate::{service, store};

const MAX_TERMINALS: u32 = 64;
const CHAT: &str = "local";

/// Answers `message`, or chats until the input ends. Returns whether all went well; the chat has shown what did not.
pub(crate) async fn serve_terminal(config: Config, message: Option<&str>) -> anyhow::Result<bool> {
    let state_dir = config.gateway.state_dir.clone();
    // A conversation has one process, so terminals that are open at once each get their own.
    let mut seats = (1..=MAX_TERMINALS)
        .map(|seat| if seat == 1 { "terminal".into() } else { format!("terminal-{seat}") });
    let free =
        seats.find_map(|name: String| store::lock(&state_dir, &name).transpose().map(|lock| (name, lock)));
    let (name, lock) = free.with_context(|| format!("{MAX_TERMINALS} terminals are open already"))?;
    let _lock = lock?;

    let gateway = Gateway::new(config, Role::Local)?;
    gateway.store.abandon(name.clone()).await?;
    let channel = match message {
        Some(text) => operator_channels::terminal_once(CHAT, text),
        None => operator_channels::terminal(CHAT, &state_dir.join("terminal.history")),
    };
    let link = Link::new(name.clone(), channel, None);
    gateway.links.insert(name, Arc::clone(&link));
    if message.is_none() {
        tokio::spawn(Arc::clone(&gateway).keep_time());
        let retention = gateway.agent().config.gateway.retention;
        tokio::spawn(service::keep_pruning(gateway.store.clone(), move || retention));
    }
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let ended = tokio::select! {
        ended = link.channel.listen(Arc::new(Door::new(gateway, Arc::clone(&link)))) => ended,
        _ = terminate.recv() => return Ok(message.is_none()),
        _ = hang_up.recv() => return Ok(message.is_none()),
    };
    match ended {
        Err(Error::Refused(why)) if why.is_empty() => Ok(false),
        ended => Ok(ended.map(|()| true)?),
    }
}
