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
use super::status::Status;
use crate::config::{ConfigError, Source, redact};

const SOCKET: &str = "control.sock";
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    Reload,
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
    let status = Status::of(&gateway, started).await;
    Ok(stream.write_all(redact(&serde_json::to_string(&done.map(|()| status))?).as_bytes()).await?)
}
