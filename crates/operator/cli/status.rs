//! `operator status`: what the running gateway says of itself.

use std::io::Write;

use crate::daemon::Status;
use crate::text::reveal;

pub(super) fn print(status: &Status, json: bool) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string(status)?)?);
    }
    let readiness = if status.ready { "ready" } else { "not ready" };
    let uptime = jiff::SignedDuration::from_secs(status.uptime_seconds.try_into()?);
    writeln!(out, "operator {} (pid {}) is {readiness}, up for {uptime:#}", status.version, status.pid)?;
    if status.channels.is_empty() {
        writeln!(out, "no channel is enabled")?;
    }
    for channel in &status.channels {
        let bot = channel.bot.as_ref().map(|bot| format!(" ({bot})")).unwrap_or_default();
        let error = channel.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        let access = if channel.open_to_everyone { ", open to everyone" } else { "" };
        writeln!(out, "{}{bot}: {}{access}{error}", channel.name, channel.state)?;
    }
    writeln!(out, "model: {}", status.model.as_deref().unwrap_or("none"))?;
    writeln!(out, "sandbox: {}", status.sandbox)?;
    writeln!(out, "store: {}", if status.store_writable { "writable" } else { "failing" })?;
    for process in &status.processes {
        let age = jiff::SignedDuration::from_secs(process.running_seconds);
        let command = reveal(&process.command).replace('\n', " ");
        writeln!(out, "process {} in {}, running for {age:#}: {command}", process.id, process.conversation)?;
    }
    Ok(writeln!(out, "busy conversations: {}", status.busy_conversations)?)
}
