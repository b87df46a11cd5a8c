//! What a running gateway says of itself. `operator status --json` prints it, so its keys are a promise.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::gateway::Gateway;
use crate::chat::Health;
use crate::gate::mask_secrets;
use crate::store::{GatewayStatus, ProcessId};
use crate::text::clip;
use crate::tools::mcp::ServerStatus;

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) version: String,
    pub(crate) pid: u32,
    pub(crate) uptime_seconds: u64,
    pub(crate) ready: bool,
    pub(crate) store_writable: bool,
    pub(crate) model: Option<String>,
    pub(crate) sandbox: String,
    pub(crate) busy_conversations: usize,
    pub(crate) channels: Vec<ChannelStatus>,
    /// The warnings about the settings in force. A gateway of the first release sends none.
    #[serde(default)]
    pub(crate) warnings: Vec<String>,
    #[serde(default)]
    pub(crate) processes: Vec<ProcessStatus>,
    #[serde(default)]
    pub(crate) mcp_servers: Vec<ServerStatus>,
    /// All that share the store. It is empty on SQLite.
    #[serde(default)]
    pub(crate) gateways: Vec<GatewayStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessStatus {
    pub(crate) id: ProcessId,
    pub(crate) conversation: String,
    pub(crate) command: String,
    pub(crate) running_seconds: i64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChannelStatus {
    pub(crate) name: String,
    pub(crate) state: String,
    pub(crate) bot: Option<String>,
    pub(crate) error: Option<String>,
    #[serde(default)]
    pub(crate) open_to_everyone: bool,
}

impl Status {
    pub(super) async fn of(gateway: &Gateway, started: Instant) -> Self {
        let agent = gateway.agent.get();
        let channels = gateway.connections.all().into_iter().map(|connection| ChannelStatus {
            name: connection.name.clone(),
            state: connection.health().name().into(),
            bot: connection.bot().map(|bot| bot.name),
            open_to_everyone: agent
                .config
                .channel(&connection.name)
                .is_some_and(|it| it.allow_from.admits_everyone()),
            error: match connection.health() {
                Health::Reconnecting(why) | Health::TokenRejected(why) => Some(why),
                Health::Connecting | Health::Connected | Health::StandingBy => None,
            },
        });
        // A store that fails shows in `store_writable`.
        let processes = gateway.store.running_processes(None).await.unwrap_or_default();
        let processes = processes.iter().map(|process| ProcessStatus {
            id: process.id,
            conversation: process.address.to_string(),
            command: clip(&mask_secrets(&process.command, true), 200).into_owned(),
            running_seconds: process.age().as_secs(),
        });
        Self {
            mcp_servers: agent.gate.servers.statuses(),
            processes: processes.collect(),
            gateways: gateway.store.gateways().await.unwrap_or_default(),
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: started.elapsed().as_secs(),
            ready: gateway.is_ready(),
            store_writable: gateway.store.is_writable(),
            model: agent.models.in_use(None).map(str::to_owned),
            busy_conversations: gateway.scheduler.busy_conversations(),
            channels: channels.collect(),
            warnings: agent.config.warnings.clone(),
            sandbox: agent.gate.confinement().await,
        }
    }
}
