//! The socket in the state folder through which `operator status` and `operator reload` reach the daemon.
//! A request is one line of JSON, and its answer the rest of the stream.

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use super::gateway::Gateway;
use crate::chat::Health;
use crate::config::{ConfigError, Source, redact};
use crate::store::ProcessId;

const SOCKET: &str = "control.sock";
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    Reload,
}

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

/// Returns the daemon's status after the request. A reload that it refuses is a [`ConfigError`].
pub(crate) async fn ask_daemon(state_dir: &Path, request: Request) -> anyhow::Result<Status> {
    let connected = async { UnixStream::connect(socket_path(state_dir)?.0).await };
    let mut stream = connected.await.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            anyhow!("no gateway is running on {}", state_dir.display())
        }
        _ => anyhow!("cannot reach the gateway on {}: {error}; run this as its user", state_dir.display()),
    })?;
    stream.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes()).await?;
    let mut answer = Vec::new();
    timeout(DEADLINE, stream.read_to_end(&mut answer)).await.context("the gateway does not answer")??;
    let answer: Result<Status, String> =
        serde_json::from_slice(&answer).context("the gateway's answer was not understood")?;
    Ok(answer.map_err(ConfigError::new)?)
}

/// The caller holds the gateway's lock, so a socket that is there is a dead one's.
pub(super) fn bind(state_dir: &Path) -> std::io::Result<UnixListener> {
    let (path, _folder) = socket_path(state_dir)?;
    let _ = std::fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// A socket's path has about 100 bytes, so a longer one goes through the folder's descriptor.
fn socket_path(state_dir: &Path) -> std::io::Result<(PathBuf, File)> {
    let (path, folder) = (state_dir.join(SOCKET), File::open(state_dir)?);
    let is_short = path.as_os_str().len() < 100;
    Ok((
        if is_short { path } else { format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into() },
        folder,
    ))
}

pub(super) async fn serve(gateway: Arc<Gateway>, listener: UnixListener, source: Source) {
    let started = Instant::now();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        tokio::spawn(timeout(DEADLINE, answer(Arc::clone(&gateway), stream, source.clone(), started)));
    }
}

async fn answer(
    gateway: Arc<Gateway>,
    mut stream: UnixStream,
    source: Source,
    started: Instant,
) -> anyhow::Result<()> {
    let mut line = String::new();
    BufReader::new((&mut stream).take(100)).read_line(&mut line).await?;
    let done = match serde_json::from_str(&line)? {
        Request::Status => Ok(()),
        Request::Reload => gateway.reload(&source).map_err(|error| error.to_string()),
    };
    let status = status(&gateway, started).await;
    Ok(stream.write_all(redact(&serde_json::to_string(&done.map(|()| status))?).as_bytes()).await?)
}

async fn status(gateway: &Gateway, started: Instant) -> Status {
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
            Health::Connecting | Health::Connected => None,
        },
    });
    // A store that fails shows in `store_writable`.
    let processes = gateway.store.running_processes(None).await.unwrap_or_default();
    let processes = processes.iter().map(|process| ProcessStatus {
        id: process.id,
        conversation: process.address.to_string(),
        command: process.short_command(),
        running_seconds: process.age().as_secs(),
    });
    Status {
        processes: processes.collect(),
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
