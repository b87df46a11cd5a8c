//! The workspaces' temporary folders, and whether commands see theirs as `/tmp`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use operator_sandbox::{Sandbox, TempFolder};

use super::id::WorkspaceId;
use crate::config::Config;

/// In the state folder.
const PARENT: &str = "tmp";
const CLEANING_INTERVAL: Duration = Duration::from_secs(3600);

/// How a workspace gets a `/tmp` of its own under the preset `confined`.
pub(crate) enum PrivateTmp {
    /// Its temporary folder is mounted there.
    Mounted,
    /// The daemon's `/tmp` is declared to be private, and is this workspace's temporary folder.
    Declared(TempFolder),
}

impl PrivateTmp {
    /// For the gateway's shared workspace, or for a person's if each has one.
    pub(crate) fn of_gateway(config: &Config, sandbox: &Sandbox) -> Result<Self, String> {
        Self::find(config, sandbox.can_replace_tmp(), !config.agent.workspace_per_user)
    }

    /// The error says why there is none.
    pub(crate) fn find(config: &Config, can_mount: bool, is_only_workspace: bool) -> Result<Self, String> {
        let mut read_only = config.exec.read_only_paths.iter().chain(&config.exec.toolchains);
        if let Some(folder) = read_only.find(|folder| folder.starts_with("/tmp")) {
            return Err(format!("{} may only be read, and would become writable", folder.display()));
        }
        if can_mount {
            return Ok(Self::Mounted);
        }
        let declared = match &config.policy.declared_tmp {
            Err(why) => Err(why.clone()),
            Ok(()) if is_only_workspace => TempFolder::declared_tmp().map_err(|error| error.to_string()),
            Ok(()) => Err("several workspaces would share the service's /tmp".into()),
        };
        declared.map(Self::Declared).map_err(|why| format!("this host allows no mount namespace, and {why}"))
    }
}

/// The `TMPDIR` of the workspace in `root`. This blocks.
pub(super) fn open(
    config: &Config,
    id: &WorkspaceId,
    root: &Path,
    private_tmp: Option<PrivateTmp>,
) -> io::Result<TempFolder> {
    // A gateway and a worker may share a state folder, and each have a workspace with this id.
    let prefix = if root.starts_with(&config.worker.root) { "worker." } else { "" };
    let lasting =
        || TempFolder::open(&config.gateway.state_dir.join(PARENT), &[prefix, id.as_str()].concat());
    match private_tmp {
        Some(PrivateTmp::Declared(folder)) => Ok(folder),
        Some(PrivateTmp::Mounted) => lasting().map(TempFolder::replacing_tmp),
        None => lasting(),
    }
}

/// Where the shared workspace's folder is, or will be once a command has run.
pub(crate) fn shared_temp_path(config: &Config) -> PathBuf {
    let state = &config.gateway.state_dir;
    let parent = state.canonicalize().unwrap_or_else(|_| state.clone()).join(PARENT);
    parent.join(WorkspaceId::shared().as_str()).join("tmp")
}

pub(crate) async fn keep_removing_unused_temp_folders(state_dir: PathBuf) {
    loop {
        let parent = state_dir.join(PARENT);
        let _ = tokio::task::spawn_blocking(move || TempFolder::remove_unused(&parent)).await;
        tokio::time::sleep(CLEANING_INTERVAL).await;
    }
}
