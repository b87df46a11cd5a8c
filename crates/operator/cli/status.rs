//! `operator status`: what the running gateway says of itself.

use clap::builder::styling::Style;
use jiff::SignedDuration;

use super::output::{self, BOLD, Layout, PLAIN, RED, YELLOW};
use crate::daemon::Status;
use crate::store::GatewayStatus;

pub(super) fn print(status: &Status, json: bool) -> anyhow::Result<()> {
    let layout = Layout::stdout();
    let text = match json {
        true => output::json_line(status)?,
        false => lines(status).iter().map(|(style, line)| layout.item(*style, line)).collect(),
    };
    Ok(output::print(&text)?)
}

/// Only what needs the owner's attention has a colour.
fn lines(status: &Status) -> Vec<(Style, String)> {
    let (style, readiness) = if status.ready { (BOLD, "ready") } else { (RED.bold(), "not ready") };
    let uptime = SignedDuration::from_secs(status.uptime_seconds.cast_signed());
    let mut lines = vec![(
        style,
        format!("operator {} (pid {}) is {readiness}, up for {uptime:#}", status.version, status.pid),
    )];
    if status.channels.is_empty() {
        lines.push((YELLOW, "no channel is enabled".into()));
    }
    for channel in &status.channels {
        let bot = channel.bot.as_ref().map(|bot| format!(" ({bot})")).unwrap_or_default();
        let error = channel.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        let (style, access) =
            if channel.open_to_everyone { (YELLOW, ", open to everyone") } else { (PLAIN, "") };
        let style = if channel.error.is_some() { RED } else { style };
        lines.push((style, format!("{}{bot}: {}{access}{error}", channel.name, channel.state)));
    }
    lines.push((PLAIN, format!("model: {}", status.model.as_deref().unwrap_or("none"))));
    lines.push((PLAIN, format!("sandbox: {}", status.sandbox)));
    let (style, store) = if status.store_writable { (PLAIN, "writable") } else { (RED, "failing") };
    lines.push((style, format!("store: {store}")));
    lines.extend(status.gateways.iter().map(gateway_line));
    for server in &status.mcp_servers {
        let (style, detail) = match (&server.error, server.tools) {
            (Some(why), _) => (RED, format!("it {why}")),
            (None, tools) => (PLAIN, output::count(tools, "tool")),
        };
        lines.push((style, format!("MCP server {}: {}; {detail}", server.name, server.state)));
    }
    lines.push((PLAIN, format!("busy conversations: {}", status.busy_conversations)));
    lines.push((PLAIN, format!("background commands: {}", status.processes.len())));
    for process in &status.processes {
        let (id, age) = (process.id, SignedDuration::from_secs(process.running_seconds));
        let line =
            format!("process {id} in {}, running for {age:#}: {}", process.conversation, process.command);
        lines.push((PLAIN, line));
    }
    lines
}

fn gateway_line(gateway: &GatewayStatus) -> (Style, String) {
    let this_one = if gateway.is_this_one { ", this one" } else { "" };
    let mut holds: Vec<_> = gateway.bots.iter().map(|bot| format!("the {bot} bot")).collect();
    holds.push(output::count(gateway.conversations, "busy conversation"));
    let (style, trouble) = match gateway.silent_seconds {
        _ if gateway.is_stopping => (YELLOW, "; it is stopping".into()),
        seconds @ 3.. => (RED, format!("; it has been silent for {seconds} s")),
        _ => (PLAIN, String::new()),
    };
    let line = format!(
        "gateway {} ({}{this_one}) holds {}{trouble}",
        gateway.name,
        gateway.version,
        holds.join(", ")
    );
    (style, line)
}
