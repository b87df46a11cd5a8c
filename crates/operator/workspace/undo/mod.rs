//! Recording what turns change in a workspace, and taking it back, on the machine that has the workspace.
//!
//! The gate brackets each writing call with [`Workspaces::begin_writing`], and the turn reports when it stops.

mod folders;
mod histories;
mod history;

use std::io;
use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use operator_undo::{Finished, Report, Turn};

pub(super) use self::histories::Histories;
pub(crate) use self::history::TurnStop;
use self::history::WritingCall;
use super::outcome::{Failure, FailureKind, Outcome, UndoOutcome};
use super::{CallSettings, LocalWorkspace, WorkspaceId, Workspaces};
use crate::gate::permit::Effect;
use crate::store::{self, TurnId, UndoAction};

const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(3600);

/// The name under which a turn's changes are recorded.
pub(crate) fn recorded_as(turn: &store::Turn) -> Turn {
    Turn { conversation: turn.address.to_string(), id: turn.id.to_string() }
}

impl Workspaces {
    /// Saves what is needed to undo a call, if it can write. Keep the result until the call is over.
    pub(crate) async fn begin_writing(
        &self,
        id: &WorkspaceId,
        settings: &mut CallSettings,
        effect: Effect,
    ) -> Option<WritingCall> {
        if self.host.config.agent.undo_bytes.is_none() || !self.can_write(settings, effect) {
            settings.turn = None;
            return None;
        }
        let (histories, config, root) = (&self.host.histories, &self.host.config, self.root(id));
        match (&settings.turn, &self.worker) {
            (Some(turn), None) => Some(histories.of(&root).begin_call(config, turn).await),
            (None, None) => histories.existing(&root)?.begin_call_outside_turns(config).await,
            // The worker does the recording, and has to be told when the turn stops.
            (turn, Some(_)) => {
                histories.of(&root).note_open(turn.as_ref()?);
                None
            }
        }
    }

    fn can_write(&self, settings: &CallSettings, effect: Effect) -> bool {
        let is_confined = self.worker.is_some() || self.host.config.sandbox.backend.is_some();
        match effect {
            // MCP servers run on this machine.
            Effect::CallsServer => self.worker.is_none(),
            // A custom profile that cannot write to the whole workspace may still write to a part of it.
            _ => effect.may_write_workspace() && !(is_confined && settings.profile.name() == "readonly"),
        }
    }

    /// Whether the turn needs [`Self::stop_turn`]. One that began before this process may have written then.
    pub(crate) fn may_have_written(&self, id: &WorkspaceId, turn: &store::Turn) -> bool {
        let histories = &self.host.histories;
        turn.at < histories.started_at
            || histories.existing(&self.root(id)).is_some_and(|history| history.is_open(&recorded_as(turn)))
    }

    /// Records the turn's changes so far. Whatever changes afterwards is someone else's work.
    pub(crate) async fn stop_turn(&self, id: &WorkspaceId, stop: TurnStop) -> Finished {
        let (config, history) = (&self.host.config, self.host.histories.of(&self.root(id)));
        if config.agent.undo_bytes.is_none() {
            history.note_stop(&stop);
            return Finished::default();
        }
        let Some(worker) = &self.worker else { return history.stop_turn(config, stop).await };
        history.note_stop(&stop);
        match worker.stop_turn(id, &stop).await {
            Ok(Outcome::Undo(UndoOutcome::TurnStopped(finished))) => finished,
            other => {
                tracing::debug!("the worker did not record the end of a turn: {other:?}");
                Finished::default()
            }
        }
    }

    /// The report of the conversation's undo or redo, if a crash cut it short and it has been finished since.
    pub(crate) async fn recovered_undo(&self, turn: &store::Turn) -> Option<Report> {
        self.maintain_undo().await;
        let (histories, conversation) = (Arc::clone(&self.host.histories), recorded_as(turn).conversation);
        let take = move || {
            let mut recovered = histories.recovered.lock().unwrap_or_else(PoisonError::into_inner);
            recovered.extract_if(.., |report| report.turn.conversation == conversation).last()
        };
        tokio::task::spawn_blocking(take).await.ok()?
    }

    async fn maintain_undo(&self) {
        let (histories, config) = (Arc::clone(&self.host.histories), Arc::clone(&self.host.config));
        let maintain = move || {
            // The lock is held throughout, so that a report is never on its way while someone looks for it.
            let mut recovered = histories.recovered.lock().unwrap_or_else(PoisonError::into_inner);
            recovered.extend(folders::maintain_all(&config));
        };
        let _ = tokio::task::spawn_blocking(maintain).await;
    }
}

/// Finishes what a crash cut short and drops old turns, now and every hour. `current` gives the workspaces in force.
pub(crate) async fn keep_maintaining_undo<T: AsRef<Workspaces>>(current: impl Fn() -> Arc<T>) {
    loop {
        (*current()).as_ref().maintain_undo().await;
        tokio::time::sleep(MAINTENANCE_INTERVAL).await;
    }
}

impl LocalWorkspace<'_> {
    /// Without `turn`, it acts on the conversation's latest.
    pub(crate) async fn undo(self, action: UndoAction, turn: Option<TurnId>) -> Result<Outcome, Failure> {
        let (config, root, globs) = (&self.host.config, self.root(), self.settings.read_globs.clone());
        if action != UndoAction::Changes {
            self.check_may_write()?;
        }
        let Some(Turn { conversation, .. }) = self.settings.turn.clone() else {
            return Err(FailureKind::Invalid.because("undo works only in a chat"));
        };
        let done = self.host.histories.of(&root).enqueue(config, Duration::ZERO, move |undo| {
            let (undo, all) = (undo?, matches!(action, UndoAction::UndoAll | UndoAction::RedoAll));
            let turn = turn.map(|turn| turn.to_string());
            let taken_back = |report| UndoOutcome::TakenBack(Box::new(report));
            io::Result::Ok(match action {
                UndoAction::Changes => {
                    let root = root.canonicalize()?;
                    let may_show = |path: &Path| {
                        globs.iter().all(|globs| globs.denying(&root.join(path), &root).is_none())
                    };
                    let changes = undo.changes(&conversation, turn.as_deref(), may_show)?;
                    changes.map(|changes| UndoOutcome::Changes(Box::new(changes)))
                }
                UndoAction::Undo | UndoAction::UndoAll => {
                    undo.undo(&conversation, turn.as_deref(), all)?.map(taken_back)
                }
                UndoAction::Redo | UndoAction::RedoAll => undo.redo(&conversation, all)?.map(taken_back),
            })
        });
        match done.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(outcome) => Ok(Outcome::Undo(outcome.unwrap_or(UndoOutcome::Nothing))),
            Err(error) => Err(FailureKind::Unavailable.because(error.to_string())),
        }
    }
}
