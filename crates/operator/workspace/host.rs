//! This machine's workspace folders, and the sandbox that they share.

use std::path::PathBuf;
use std::sync::Arc;

use operator_sandbox::{Sandbox, Standby, TempFolder, Workspace, toolchain_folders};
use tokio::sync::OnceCell;

use super::id::WorkspaceId;
use super::outcome::{Failure, FailureKind};
use super::processes::Processes;
use super::quota::Quota;
use super::settings::CallSettings;
use super::temp::{self, PrivateTmp};
use super::undo::Histories;
use crate::config::{Config, Role};

#[derive(Clone)]
pub(super) struct Host {
    pub(super) config: Arc<Config>,
    pub(super) role: Role,
    pub(super) quota: Arc<Quota>,
    pub(super) processes: Arc<Processes>,
    pub(super) histories: Arc<Histories>,
    sandbox: Arc<OnceCell<Result<Sandbox, String>>>,
}

impl Host {
    pub(super) fn new(config: Arc<Config>, role: Role, previous: Option<&Self>) -> Self {
        // A backend that failed its self-test gets another chance at each reload.
        let tested = previous.filter(|host| {
            host.config.sandbox.backend == config.sandbox.backend && matches!(host.sandbox.get(), Some(Ok(_)))
        });
        Self {
            sandbox: tested.map(|host| Arc::clone(&host.sandbox)).unwrap_or_default(),
            processes: previous.map(|host| Arc::clone(&host.processes)).unwrap_or_default(),
            quota: Arc::new(Quota::new(config.agent.workspace_quota_bytes)),
            histories: previous.map(|host| Arc::clone(&host.histories)).unwrap_or_default(),
            config,
            role,
        }
    }

    pub(super) fn stand_by(&self) -> Option<Standby> {
        self.sandbox.get()?.as_ref().ok()?.stand_by()
    }

    /// The sandbox runs its self-test on first use.
    pub(super) async fn sandbox(&self) -> Result<&Sandbox, Failure> {
        let tested = self.sandbox.get_or_init(|| async {
            let Some(backend) = self.config.sandbox.backend else { return Ok(Sandbox::bare()) };
            let sandbox = Sandbox::probe(backend)
                .await
                .inspect_err(|why| tracing::error!("commands are refused: {why}"))?;
            tracing::info!("sandbox: {}", sandbox.describe());
            sandbox.gaps().iter().for_each(|gap| tracing::warn!("sandbox: {gap}"));
            Ok(sandbox)
        });
        tested.await.as_ref().map_err(|why| FailureKind::Unavailable.because(why))
    }

    pub(super) async fn warn_if_list_is_not_enforced(&self) {
        if self.config.sandbox.has_host_list()
            && self.sandbox().await.is_ok_and(|it| !it.enforces_allowed_hosts())
        {
            tracing::warn!("sandbox: {}", super::LIST_NOT_ENFORCED);
        }
    }

    pub(super) fn root(&self, id: &WorkspaceId) -> PathBuf {
        let agent = &self.config.agent;
        match self.role {
            Role::Gateway | Role::Local if agent.workspace_per_user => agent.workspace.join(id.as_str()),
            Role::Gateway | Role::Local if *id == WorkspaceId::shared() => agent.workspace.clone(),
            _ => self.config.worker.root.join(id.as_str()),
        }
    }

    /// The `/tmp` that the workspace has under the preset `confined`.
    pub(super) async fn private_tmp(&self, id: &WorkspaceId) -> Option<PrivateTmp> {
        self.config.sandbox.backend?;
        let can_mount = self.sandbox().await.ok()?.can_replace_tmp();
        let is_only_workspace = self.role != Role::Worker && self.root(id) == self.config.agent.workspace;
        PrivateTmp::find(&self.config, can_mount, is_only_workspace).ok()
    }

    /// Like [`Self::with_files`], with all that a call's commands reach: also the temporary folder, and under the
    /// preset `confined` the system's files and the toolchains.
    pub(super) async fn with_commands_view<T: Send + 'static>(
        &self,
        id: &WorkspaceId,
        settings: &CallSettings,
        work: impl FnOnce(Workspace, Option<TempFolder>) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let is_confined = settings.is_confined;
        let private_tmp = if is_confined { self.private_tmp(id).await } else { None };
        let (config, name, root) = (Arc::clone(&self.config), id.clone(), self.root(id));
        let work = move |mut files: Workspace| {
            // A full disk must not stop the command that would make room.
            let temp = temp::open(&config, &name, &root, private_tmp)
                .inspect_err(|error| tracing::warn!("going on without a lasting temporary folder: {error}"))
                .ok();
            if let Some(temp) = &temp {
                files = files.temp_folder(temp);
            }
            if is_confined && config.policy.restricted && config.sandbox.backend.is_some() {
                files = files.read_only_paths(&toolchain_folders(&config.exec.toolchains)).like_sandbox();
            }
            work(files, temp)
        };
        self.with_files(id, work).await
    }

    /// Opens the workspace, creating it if need be, and runs blocking `work` on it off the runtime.
    pub(super) async fn with_files<T: Send + 'static>(
        &self,
        id: &WorkspaceId,
        work: impl FnOnce(Workspace) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (config, root) = (Arc::clone(&self.config), self.root(id));
        let task = tokio::task::spawn_blocking(move || {
            let files = Workspace::open(&root).map_err(|error| {
                FailureKind::Unavailable
                    .because(format!("cannot open the workspace {}: {error}", root.display()))
            })?;
            let files =
                files.allowed_paths(&config.exec.allowed_paths).read_only_paths(&config.exec.read_only_paths);
            work(match config.policy.restricted {
                true => files.protected_paths(&config.policy.protected_paths),
                false => files.unrestricted(),
            })
        });
        task.await.unwrap_or_else(|error| Err(FailureKind::Unavailable.because(error.to_string())))
    }
}
