//! The workspaces on this machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use operator_guard::ReadGlobs;
use operator_sandbox::{FileError, FileErrorKind, Profile, Sandbox, Standby, Workspace};
use tokio::sync::OnceCell;

use super::quota::Quota;
use super::{Credentials, DEFAULT_WORKSPACE, files};
use crate::config::{Config, Role};
use crate::tools::{Failure, FailureKind, Outcome, Plan};

#[derive(Clone)]
pub(super) struct Host {
    pub(super) config: Arc<Config>,
    pub(super) role: Role,
    pub(super) quota: Arc<Quota>,
    sandbox: Arc<OnceCell<Result<Sandbox, String>>>,
}

/// What a plan is carried out under.
pub(super) struct Terms {
    pub(super) profile: Profile,
    /// Each of them must let a read through.
    pub(super) read_globs: Vec<ReadGlobs>,
    pub(super) credentials: Option<Credentials>,
    pub(super) default_timeout: Duration,
    /// The value of `TZ` for commands.
    pub(super) timezone: String,
}

impl Host {
    pub(super) fn new(config: Arc<Config>, role: Role, previous: Option<&Self>) -> Self {
        // A backend that failed its self-test gets another chance at each reload.
        let tested = previous.filter(|host| {
            host.config.sandbox.backend == config.sandbox.backend && matches!(host.sandbox.get(), Some(Ok(_)))
        });
        Self {
            sandbox: tested.map(|host| Arc::clone(&host.sandbox)).unwrap_or_default(),
            quota: Arc::new(Quota::new(config.agent.workspace_quota_bytes)),
            config,
            role,
        }
    }

    pub(super) async fn carry_out(
        &self,
        workspace: &str,
        plan: &Plan,
        terms: &Terms,
    ) -> Result<Outcome, Failure> {
        match plan {
            Plan::Exec { command, working_dir, timeout } => {
                Box::pin(self.exec(workspace, command, working_dir.as_deref(), *timeout, terms))
                    .await
                    .map(Outcome::Exec)
            }
            Plan::Git(git) => Box::pin(self.git(workspace, git, terms)).await.map(Outcome::Exec),
            _ => {
                let (plan, quota) = (plan.clone(), Arc::clone(&self.quota));
                let limit_reads = self.read_limits(workspace, &plan, terms);
                self.with_files(workspace, move |files| files::carry_out(&limit_reads(files), &quota, plan))
                    .await
            }
        }
    }

    pub(super) fn stand_by(&self) -> Option<Standby> {
        self.sandbox.get()?.as_ref().ok()?.stand_by()
    }

    /// Runs its self-test on first use.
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

    pub(super) fn root(&self, workspace: &str) -> PathBuf {
        let agent = &self.config.agent;
        match self.role {
            Role::Gateway | Role::Local if agent.workspace_per_user => agent.workspace.join(workspace),
            Role::Gateway | Role::Local if workspace == DEFAULT_WORKSPACE => agent.workspace.clone(),
            _ => self.config.worker.root.join(workspace),
        }
    }

    /// The real paths of the workspace and of `path`, which need not exist.
    pub(super) async fn resolve(&self, workspace: &str, path: &str) -> Option<(PathBuf, PathBuf)> {
        let path = path.to_owned();
        self.with_files(workspace, move |files| Ok((files.root().to_owned(), files.resolve(&path))))
            .await
            .ok()
    }

    /// Opens the workspace, creating it if need be, and runs blocking `work` on it off the runtime.
    pub(super) async fn with_files<T: Send + 'static>(
        &self,
        workspace: &str,
        work: impl FnOnce(Workspace) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (config, root) = (Arc::clone(&self.config), self.root(workspace));
        let task = tokio::task::spawn_blocking(move || {
            let files = Workspace::open(&root).map_err(|error| {
                FailureKind::Unavailable
                    .because(format!("cannot open the workspace {}: {error}", root.display()))
            })?;
            let files = files.allowed_paths(&config.exec.allowed_paths);
            work(match config.policy.restricted {
                true => files.protected_paths(&config.policy.protected_paths),
                false => files.unrestricted(),
            })
        });
        task.await.unwrap_or_else(|error| Err(FailureKind::Unavailable.because(error.to_string())))
    }

    /// Sets what `plan` may read from an open workspace.
    fn read_limits(
        &self,
        workspace: &str,
        plan: &Plan,
        terms: &Terms,
    ) -> impl FnOnce(Workspace) -> Workspace + use<> {
        let (policy, root, globs) = (&self.config.policy, self.root(workspace), terms.read_globs.clone());
        let outside = policy.read_outside
            && matches!(
                plan,
                Plan::ReadFile { .. } | Plan::ListDir { .. } | Plan::Grep { .. } | Plan::Instructions { .. }
            );
        // Reading outside must not open the workspaces next door.
        let has_neighbours = policy.restricted && root != self.config.agent.workspace;
        move |files| {
            let neighbours = root.parent().filter(|_| has_neighbours).and_then(|up| up.canonicalize().ok());
            let root = files.root().to_owned();
            let files = if outside { files.read_outside() } else { files };
            files.read_filter(move |path| {
                if neighbours.as_ref().is_some_and(|up| path.starts_with(up) && !path.starts_with(&root)) {
                    return Some("it belongs to another workspace".into());
                }
                let glob = globs.iter().find_map(|globs| globs.denying(path, &root))?;
                Some(format!("tools.file.deny_read has {glob:?}"))
            })
        }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        let kind = match error.kind {
            FileErrorKind::Forbidden => FailureKind::Forbidden,
            FileErrorKind::NotFound => FailureKind::NotFound,
            FileErrorKind::TooLarge => FailureKind::TooLarge,
            FileErrorKind::Invalid => FailureKind::Invalid,
            _ => FailureKind::Unavailable,
        };
        kind.because(error.message)
    }
}
