//! One call's access to a workspace on this machine: its files, and running commands in it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use operator_sandbox::{Command, Workspace as Files};

use super::credentials::Credentials;
use super::host::Host;
use super::id::WorkspaceId;
use super::instructions;
use super::machine::Machine;
use super::outcome::{ExecResult, Failure, FailureKind, Instructions, Outcome};
use super::settings::CallSettings;
use crate::config::Role;

/// The longest timeout that a call may ask for, unless the configured default is longer.
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(crate) struct LocalWorkspace<'a> {
    pub(super) host: &'a Host,
    pub(super) id: &'a WorkspaceId,
    pub(super) settings: &'a CallSettings,
    pub(super) may_write: bool,
}

/// Where a read may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadScope {
    Workspace,
    /// Also outside the workspace, if `allow_read_outside_workspace` is set.
    Configured,
}

pub(crate) enum Program<'a> {
    Words(Vec<String>),
    Script(&'a str),
}

impl<'a> LocalWorkspace<'a> {
    pub(crate) fn id(self) -> &'a WorkspaceId {
        self.id
    }

    pub(crate) fn root(self) -> PathBuf {
        self.host.root(self.id)
    }

    pub(crate) fn is_for_model(self) -> bool {
        self.settings.for_model
    }

    pub(crate) fn has_host_list(self) -> bool {
        self.settings.profile.allowed_hosts().is_some()
    }

    pub(crate) fn credentials(self) -> Option<&'a Credentials> {
        self.settings.credentials.as_ref()
    }

    /// Runs `read` on a blocking thread. Dropping the future, as `stop` does, ends a long read or search.
    pub(crate) async fn read_files<T: Send + 'static>(
        self,
        scope: ReadScope,
        read: impl FnOnce(&Files) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let limit_reads = self.read_limits(scope);
        let waiter = Arc::new(());
        let watched = Arc::downgrade(&waiter);
        let is_cancelled = move || watched.strong_count() == 0;
        let work = move |files, _| read(&limit_reads(files).cancel_when(is_cancelled));
        self.host.with_commands_view(self.id, self.settings, work).await
    }

    /// Runs `write` on a blocking thread, if the quota has room for `added_bytes`.
    pub(crate) async fn write_files<T: Send + 'static>(
        self,
        added_bytes: usize,
        write: impl FnOnce(&Files) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        self.check_may_write()?;
        let (limit_reads, quota) = (self.read_limits(ReadScope::Workspace), Arc::clone(&self.host.quota));
        let work = move |files, temp| {
            let files = limit_reads(files);
            quota.reserve(&files, temp, added_bytes)?;
            write(&files)
        };
        self.host.with_commands_view(self.id, self.settings, work).await
    }

    pub(crate) async fn instructions(self, memory: bool, person: Option<String>) -> Result<Outcome, Failure> {
        let has_private_tmp = self.settings.is_confined && self.host.private_tmp(self.id).await.is_some();
        let limit_reads = self.read_limits(ReadScope::Configured);
        // This runs for every message, and is no use of the temporary folder.
        let gather = move |files| {
            let machine = Some(Machine::this(has_private_tmp));
            Ok(Outcome::Instructions(Instructions {
                machine,
                ..instructions::gather(&limit_reads(files), memory, person.as_deref())
            }))
        };
        self.host.with_files(self.id, gather).await
    }

    /// The real path of a folder in the workspace.
    pub(crate) async fn resolve_dir(self, path: &str) -> Result<PathBuf, Failure> {
        let path = path.to_owned();
        self.host
            .with_commands_view(self.id, self.settings, move |files, _| Ok(files.resolve_dir(&path)?))
            .await
    }

    /// A command with this workspace's folders and environment.
    pub(crate) async fn command(
        self,
        program: Program<'_>,
        working_dir: Option<&str>,
    ) -> Result<Command, Failure> {
        let asked = working_dir.unwrap_or(".").to_owned();
        let find = move |files: Files, temp| Ok((files.root().to_owned(), files.resolve_dir(&asked)?, temp));
        let (root, working_dir, temp) = self.host.with_commands_view(self.id, self.settings, find).await?;
        let command = match program {
            Program::Words(words) => Command::program(words, &root, &self.settings.profile),
            Program::Script(script) => Command::shell(script, &root, &self.settings.profile),
        };
        let exec = &self.host.config.exec;
        let mut command = command
            .working_dir(&working_dir)
            .toolchains(&exec.toolchains)
            .allowed_paths(&exec.allowed_paths)
            .host_proxy(crate::client::host_proxy())
            .env("WORKSPACE_ID", self.id.as_str());
        command = exec.read_only_paths.iter().fold(command, |command, path| command.readable(path));
        if let Some(temp) = &temp {
            command = command.temp_folder(temp);
        }
        if !self.host.config.policy.restricted
            && let Some(home) = std::env::home_dir()
        {
            command = command.env("HOME", home);
        }
        if matches!(self.host.role, Role::Worker) {
            command = command.env("NODE_ENV", "test");
        }
        Ok(exec.env.iter().fold(command, |command, (name, value)| command.env(name, value)))
    }

    pub(crate) async fn run(self, command: Command, timeout: Option<u64>) -> Result<ExecResult, Failure> {
        self.check_may_write()?;
        let mut command = self.with_timezone(command);
        if let Some(key) = &self.settings.output_key {
            command = command.on_output(self.host.processes.foreground.follow(self.id, key));
        }
        let default = self.settings.default_timeout;
        let asked = timeout.filter(|&seconds| seconds > 0).map_or(default, Duration::from_secs);
        let allowed = asked.min(MAX_TIMEOUT.max(default));
        let note = (self.is_for_model() && allowed < asked).then(|| {
            format!(
                "The timeout was shortened from {} s to {} s, the most that is allowed.",
                asked.as_secs(),
                allowed.as_secs()
            )
        });
        let command = if self.is_for_model() { command.keep_end_of_output() } else { command };
        // A worker's commands come from many workspaces, so a sandbox that was set up ahead would seldom suit.
        let command = if self.host.role == Role::Worker { command } else { command.one_of_many() };
        let output = self.host.sandbox().await?.run(command, allowed).await;
        let output = output.map_err(|error| {
            FailureKind::Unavailable.because(format!("the command could not start: {error}"))
        })?;
        let mut stderr = output.stderr + &super::refused::note(&output.refused_hosts);
        let quota = Arc::clone(&self.host.quota);
        let check = move |files, temp| quota.reserve(&files, temp, 0);
        if let Err(failure) = self.host.with_commands_view(self.id, self.settings, check).await {
            stderr = format!("{stderr}\noperator: {}\n", failure.message);
        }
        Ok(ExecResult {
            exit_code: output.exit_code,
            stdout: output.stdout,
            stderr,
            duration_ms: output.duration.as_millis() as u64,
            truncated: output.truncated,
            timed_out: output.timed_out,
            note,
            refused_hosts: output.refused_hosts,
            ..ExecResult::default()
        })
    }

    /// Starts a background process, which is known by `key` from then on.
    pub(crate) async fn start(
        self,
        key: &str,
        command: Command,
        time_limit: Duration,
    ) -> Result<(), Failure> {
        self.check_may_write()?;
        let (sandbox, state_dir) = (self.host.sandbox().await?, &self.host.config.gateway.state_dir);
        let command = self.with_timezone(command);
        self.host.processes.start(sandbox, state_dir, self.id, key, command, time_limit).await
    }

    fn with_timezone(self, command: Command) -> Command {
        let has_own_zone = self.host.config.exec.env.iter().any(|(name, _)| name == "TZ");
        if has_own_zone { command } else { command.env("TZ", &self.settings.timezone) }
    }

    /// Catches a tool that declares a narrower effect than it has.
    pub(super) fn check_may_write(self) -> Result<(), Failure> {
        if self.may_write {
            Ok(())
        } else {
            Err(FailureKind::Forbidden.because("this call may only read the workspace"))
        }
    }

    /// Returns a function that limits what can be read from the open workspace.
    fn read_limits(self, scope: ReadScope) -> impl FnOnce(Files) -> Files + use<> {
        let (config, root, globs) = (&self.host.config, self.root(), self.settings.read_globs.clone());
        let outside = config.policy.read_outside && scope == ReadScope::Configured;
        // Reading outside must not reach the other workspaces in the same parent folder.
        let has_siblings = config.policy.restricted && root != config.agent.workspace;
        move |files| {
            let parent = root.parent().filter(|_| has_siblings).and_then(|parent| parent.canonicalize().ok());
            let root = files.root().to_owned();
            let files = if outside { files.read_outside() } else { files };
            files.read_filter(move |path| {
                if parent.as_ref().is_some_and(|parent| path.starts_with(parent) && !path.starts_with(&root))
                {
                    return Some("it belongs to another workspace".into());
                }
                let glob = globs.iter().find_map(|globs| globs.denying(path, &root))?;
                Some(format!("tools.file.deny_read has {glob:?}"))
            })
        }
    }
}
