//! Where effects happen: in a workspace on this machine, or on a worker.
//!
//! Writing a file or starting a program takes a [`Permit`]. Without one there is only the [`UnjudgedReader`].

pub(crate) mod base64_bytes;
mod credentials;
mod evidence;
mod folders;
mod host;
mod id;
mod instructions;
mod launcher;
mod local;
mod machine;
mod outcome;
mod permitted;
mod places;
mod processes;
mod quota;
mod reader;
mod refused;
mod remote;
mod settings;
mod skills;
mod temp;
#[cfg(test)]
mod tests;
mod transfer;
mod undo;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;

use operator_sandbox::{Standby, TempFolder};

pub(crate) use self::credentials::{Credentials, Login};
pub(crate) use self::folders::Folder;
use self::host::Host;
pub(crate) use self::id::WorkspaceId;
pub(crate) use self::instructions::person_file;
pub(crate) use self::launcher::ServerLauncher;
pub(crate) use self::local::{LocalWorkspace, MAX_TIMEOUT, Program, ReadScope};
pub(crate) use self::machine::Machine;
pub(crate) use self::outcome::*;
pub(crate) use self::permitted::{INBOX, Workspace};
pub(crate) use self::processes::{ProcessHandle, ProcessReport, ProcessRequest, foreground_key};
use self::reader::UnjudgedReader;
pub(crate) use self::refused::{LIST_NOT_ENFORCED, refusal};
pub(crate) use self::remote::{HEARTBEAT, MUST_EXIST_HEADER, was_rejected};
pub(crate) use self::settings::{CallSettings, Delegation, profile_of, tz_variable};
pub(crate) use self::temp::{PrivateTmp, keep_removing_unused_temp_folders, shared_temp_path};
pub(crate) use self::transfer::{FILE_END, FILE_START};
pub(crate) use self::undo::{TurnStop, keep_maintaining_undo, recorded_as};
use self::workers::Workers;
use crate::config::{Config, Role};
use crate::gate::permit::Permit;
use crate::store::{Person, Store};

/// A path and the folders around it, with symlinks resolved.
pub(crate) struct Location {
    pub(crate) root: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) temp_folder: Option<PathBuf>,
}

/// All the workspaces, under one version of the settings.
pub(crate) struct Workspaces {
    host: Host,
    /// Takes the place of `host` for commands and files.
    worker: Option<Workers>,
}

impl Workspaces {
    /// `previous` is the value from before a reload, whose tested sandbox may carry over. Only `doctor` has no store.
    pub(crate) fn new(
        config: Arc<Config>,
        role: Role,
        store: Option<&Store>,
        previous: Option<&Self>,
    ) -> Self {
        Self {
            worker: Workers::new(&config, store),
            host: Host::new(config, role, previous.map(|previous| &previous.host)),
        }
    }

    pub(crate) fn open<'a>(
        &'a self,
        permit: Permit,
        id: &'a WorkspaceId,
        settings: CallSettings,
    ) -> Workspace<'a> {
        Workspace { host: &self.host, workers: self.worker.as_ref(), id, settings, permit }
    }

    pub(crate) fn server_launcher(&self, _permit: Permit) -> ServerLauncher {
        ServerLauncher(self.host.clone())
    }

    pub(crate) fn unjudged_reader(&self, person: &Person) -> UnjudgedReader<'_> {
        let config = &self.host.config;
        UnjudgedReader {
            host: &self.host,
            workers: self.worker.as_ref(),
            id: WorkspaceId::of_person(config, person),
            settings: CallSettings::for_tool(config, "read_file"),
        }
    }

    /// One of a person's processes, to read or to stop.
    pub(crate) fn process(&self, person: &Person, key: &str) -> ProcessHandle {
        let id = WorkspaceId::of_person(&self.host.config, person);
        ProcessHandle::new(&self.host, self.worker.as_ref(), &id, key)
    }

    /// A workspace's folder as it is configured, which may be a symlink.
    pub(crate) fn root(&self, id: &WorkspaceId) -> PathBuf {
        self.host.root(id)
    }

    /// Where a path leads, which need not exist. A worker's symlinks cannot be resolved from here.
    pub(crate) async fn locate(&self, id: &WorkspaceId, settings: &CallSettings, path: &str) -> Location {
        let written = path.to_owned();
        let locate = move |files: operator_sandbox::Workspace, temp: Option<TempFolder>| {
            let temp_folder = temp.map(|temp| temp.path().to_owned());
            Ok(Location { root: files.root().to_owned(), path: files.resolve(&written), temp_folder })
        };
        let real = match self.worker {
            None => self.host.with_commands_view(id, settings, locate).await.ok(),
            Some(_) => None,
        };
        real.unwrap_or_else(|| {
            let root = self.root(id);
            Location { path: root.join(path).components().collect(), root, temp_folder: None }
        })
    }

    /// Whether `/tmp` would work under the preset `confined`. A worker decides that itself, when it gets the command.
    pub(crate) async fn may_have_private_tmp(&self, id: &WorkspaceId) -> bool {
        self.worker.is_some() || self.host.private_tmp(id).await.is_some()
    }

    /// Tests the sandbox, or asks newly listed workers for their workspaces.
    pub(crate) async fn warm_up(&self) {
        if let Some(workers) = &self.worker {
            workers.survey().await;
        } else {
            let _ = self.host.sandbox().await;
            self.host.warn_if_list_is_not_enforced().await;
        }
    }

    /// Starts the launcher for a coming call of `tool`, which has no effect yet. Keep the result until the call ends.
    pub(crate) fn prewarm(&self, tool: &str) -> Option<Standby> {
        if tool == "exec" && self.worker.is_none() { self.host.stand_by() } else { None }
    }

    /// What confines commands, in one line.
    pub(crate) async fn confinement(&self) -> String {
        let profile = profile_of(&self.host.config, "exec").name();
        match (&self.worker, self.host.config.sandbox.backend) {
            (Some(_), _) => format!("{profile}, on a remote worker"),
            (None, None) => "off".into(),
            (None, Some(_)) => match self.host.sandbox().await {
                Ok(sandbox) => format!("{profile}, {}", sandbox.describe()),
                Err(_) => format!("{profile}, but no backend works, so commands are refused"),
            },
        }
    }
}
