//! A workspace as a permitted call sees it, wherever it is.

use std::sync::Arc;

use operator_sandbox::{Profile, Workspace as Files};
use serde::Serialize;

use super::credentials::Credentials;
use super::host::Host;
use super::id::WorkspaceId;
use super::local::{LocalWorkspace, ReadScope};
use super::outcome::{Failure, FailureKind, Outcome};
use super::processes::ProcessHandle;
use super::settings::{CallSettings, Delegation};
use super::workers::{RemoteWorkspace, Workers};
use crate::gate::permit::Permit;

/// The folder for files from the chat.
pub(crate) const INBOX: &str = "inbox";

pub(crate) struct Workspace<'a> {
    pub(super) host: &'a Host,
    pub(super) workers: Option<&'a Workers>,
    pub(super) id: &'a WorkspaceId,
    pub(super) settings: CallSettings,
    pub(super) permit: Permit,
}

impl Workspace<'_> {
    pub(crate) fn profile(&self) -> &Profile {
        &self.settings.profile
    }

    pub(crate) fn use_credentials(&mut self, credentials: Credentials) {
        self.settings.credentials = Some(credentials);
    }

    /// Sends the call of `tool` to the worker if there is one, and otherwise runs `locally`.
    pub(crate) async fn run<'s, F: Future<Output = Result<Outcome, Failure>>>(
        &'s self,
        tool: &str,
        arguments: &impl Serialize,
        locally: impl FnOnce(LocalWorkspace<'s>) -> F,
    ) -> Result<Outcome, Failure> {
        match self.remote() {
            Some(remote) => remote.run(tool, arguments).await,
            None => locally(self.local()).await,
        }
    }

    /// Opens a whole file for streaming, as an [`Outcome::File`].
    pub(crate) async fn open(&self, path: &str, max_bytes: u64) -> Result<Outcome, Failure> {
        if let Some(remote) = self.remote() {
            return remote.open(path, max_bytes).await;
        }
        let path = path.to_owned();
        let open =
            move |files: &Files| match files.open_file(&path)? {
                (file, size) if size <= max_bytes => Ok(Outcome::File { file, size }),
                (_, size) => Err(FailureKind::TooLarge
                    .because(format!("{path} has {size} bytes; the limit is {max_bytes}"))),
            };
        self.local().read_files(ReadScope::Workspace, open).await
    }

    /// Saves a file in [`INBOX`], under a name that is not taken yet.
    pub(crate) async fn receive(&self, name: &str, bytes: Arc<Vec<u8>>) -> Result<Outcome, Failure> {
        if let Some(remote) = self.remote() {
            return remote.receive(name, bytes).await;
        }
        let (name, size) = (name.to_owned(), bytes.len());
        let save = move |files: &Files| Ok(Outcome::Saved { path: files.create_new(INBOX, &name, &bytes)? });
        self.local().write_files(size, save).await
    }

    pub(crate) fn process(&self, key: &str) -> ProcessHandle {
        self.process_in(self.id, key)
    }

    /// Another workspace may be on another worker. Its processes can be read and stopped, but take no input.
    pub(crate) fn process_in(&self, id: &WorkspaceId, key: &str) -> ProcessHandle {
        let mut process = ProcessHandle::new(self.host, self.workers, id, key);
        process.may_send_input = id == self.id && self.permit.effect().may_write_workspace();
        process
    }

    fn local(&self) -> LocalWorkspace<'_> {
        let may_write = self.permit.effect().may_write_workspace();
        LocalWorkspace { host: self.host, id: self.id, settings: &self.settings, may_write }
    }

    fn remote(&self) -> Option<RemoteWorkspace<'_>> {
        let (workers, may_write) = (self.workers?, self.permit.effect().may_write_workspace());
        Some(RemoteWorkspace { workers, id: self.id, delegation: Delegation::of(&self.settings), may_write })
    }
}
