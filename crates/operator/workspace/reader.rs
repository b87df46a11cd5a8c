//! Reading what goes into a prompt, or onto the dashboard.

use std::fs::File;

use operator_undo::{Changes, Turn};
use serde_json::json;

use super::host::Host;
use super::id::WorkspaceId;
use super::local::{LocalWorkspace, ReadScope};
use super::outcome::{Failure, FailureKind, Instructions, Outcome, UndoOutcome};
use super::settings::{CallSettings, Delegation};
use super::workers::{RemoteWorkspace, Workers};
use crate::store::{Address, Person, TurnId, UndoAction};

/// Reads instructions, images and diffs. It is confined like `read_file`, but no rule judges it and nothing is audited.
/// It needs no permit, because it cannot write or run anything.
pub(crate) struct UnjudgedReader<'a> {
    pub(super) host: &'a Host,
    pub(super) workers: Option<&'a Workers>,
    pub(super) id: WorkspaceId,
    pub(super) settings: CallSettings,
}

impl UnjudgedReader<'_> {
    /// Reads another workspace on this machine instead.
    pub(crate) fn in_workspace(self, id: WorkspaceId) -> Self {
        Self { id, workers: None, ..self }
    }

    /// Memory is read only for a direct chat, with `partner`.
    pub(crate) async fn instructions(&self, partner: Option<&Person>) -> Result<Instructions, Failure> {
        let (memory, person) = (partner.is_some(), partner.map(super::person_file));
        let outcome = match self.remote() {
            Some(remote) => remote.run("instructions", &json!({"memory": memory, "person": person})).await?,
            None => self.local().instructions(memory, person).await?,
        };
        if let Outcome::Instructions(found) = outcome { Ok(found) } else { Err(unexpected_answer()) }
    }

    pub(crate) async fn open(&self, path: &str, max_bytes: u64) -> Result<File, Failure> {
        let Some(remote) = self.remote() else {
            let path = path.to_owned();
            return self
                .local()
                .read_files(ReadScope::Configured, move |files| Ok(files.open_file(&path)?.0))
                .await;
        };
        if let Outcome::File { file, .. } = remote.open(path, max_bytes).await? {
            Ok(file)
        } else {
            Err(unexpected_answer())
        }
    }

    /// What a turn did to the files, if the undo history has it.
    pub(crate) async fn changes(
        mut self,
        address: &Address,
        turn: TurnId,
    ) -> Result<Option<Changes>, Failure> {
        if self.host.config.agent.undo_bytes.is_none() {
            return Ok(None);
        }
        self.settings.turn = Some(Turn { conversation: address.to_string(), id: turn.to_string() });
        let outcome = match self.remote() {
            Some(remote) => remote.run("undo", &json!({"action": UndoAction::Changes, "turn": turn})).await?,
            None => self.local().undo(UndoAction::Changes, Some(turn)).await?,
        };
        match outcome {
            Outcome::Undo(UndoOutcome::Changes(changes)) => Ok(Some(*changes)),
            Outcome::Undo(UndoOutcome::Nothing) => Ok(None),
            _ => Err(unexpected_answer()),
        }
    }

    fn local(&self) -> LocalWorkspace<'_> {
        LocalWorkspace { host: self.host, id: &self.id, settings: &self.settings, may_write: false }
    }

    fn remote(&self) -> Option<RemoteWorkspace<'_>> {
        Some(RemoteWorkspace {
            workers: self.workers?,
            id: &self.id,
            delegation: Delegation::of(&self.settings),
            may_write: false,
        })
    }
}

fn unexpected_answer() -> Failure {
    FailureKind::Unavailable.because("the worker's answer does not fit the request")
}
