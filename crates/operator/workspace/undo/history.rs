//! One workspace's undo history. Its jobs run in the order in which they were queued, off the runtime.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use dashmap::{DashMap, DashSet};
use operator_undo::{Finished, Turn, Undo, Warning};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::folders::{self, Opened};
use crate::config::Config;
use crate::text::random_id;

/// A command whose call was dropped is killed in the background. Its last writes must come before the scan.
const KILL_TIME: Duration = Duration::from_millis(200);

/// Says that a turn makes no more calls for now. Gateways send it to workers.
#[derive(Serialize, Deserialize)]
pub(crate) struct TurnStop {
    pub(crate) turn: Turn,
    /// It waits for an approval, and has not ended.
    pub(crate) is_pause: bool,
}

#[derive(Default)]
pub(super) struct History {
    root: PathBuf,
    opened: Mutex<Option<Opened>>,
    /// It closes when the latest job is done.
    latest_job: Mutex<Option<oneshot::Receiver<()>>>,
    /// The turns that have made a writing call and have not ended, by conversation.
    open_turns: DashMap<String, OpenTurn>,
    /// The conversations that were told that the history cannot be opened.
    warned: DashSet<String>,
}

#[derive(Default)]
struct OpenTurn {
    id: String,
    /// What the chat is told when the turn ends.
    warning: Option<Warning>,
}

impl History {
    pub(super) fn new(root: PathBuf) -> Arc<Self> {
        Arc::new(Self { root, ..Self::default() })
    }

    /// Queues `job` at once. It runs `delay` after the one before it, whether or not the result is awaited.
    pub(super) fn enqueue<T: Send + 'static>(
        self: &Arc<Self>,
        config: &Arc<Config>,
        delay: Duration,
        job: impl FnOnce(io::Result<&Undo>) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let (done, closes) = oneshot::channel();
        let previous = self.latest_job.lock().unwrap_or_else(PoisonError::into_inner).replace(closes);
        let (history, config) = (Arc::clone(self), Arc::clone(config));
        let run = move || {
            let _done = done;
            let mut opened = history.opened.lock().unwrap_or_else(PoisonError::into_inner);
            job(folders::open(&mut opened, &config, &history.root))
        };
        tokio::spawn(async move {
            if let Some(previous) = previous {
                let _ = previous.await;
            }
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            match tokio::task::spawn_blocking(run).await {
                Ok(result) => result,
                // The runtime is shutting down, and will drop this task.
                Err(error) if error.is_cancelled() => std::future::pending().await,
                Err(error) => std::panic::resume_unwind(error.into_panic()),
            }
        })
    }

    pub(super) fn has_open_turns(&self) -> bool {
        !self.open_turns.is_empty()
    }

    pub(super) fn is_open(&self, turn: &Turn) -> bool {
        self.open_turns.get(&turn.conversation).is_some_and(|open| open.id == turn.id)
    }

    pub(super) fn note_open(&self, turn: &Turn) {
        self.open_turns.entry(turn.conversation.clone()).or_default().id.clone_from(&turn.id);
    }

    /// Returns the warning that the turn has gathered, once it has ended.
    pub(super) fn note_stop(&self, TurnStop { turn, is_pause }: &TurnStop) -> Option<Warning> {
        self.open_turns.remove_if(&turn.conversation, |_, open| !is_pause && open.id == turn.id)?.1.warning
    }

    pub(super) async fn begin_call(self: Arc<Self>, config: &Arc<Config>, turn: &Turn) -> WritingCall {
        self.note_open(turn);
        self.begin(config, turn.clone(), false).await
    }

    /// For an attachment, or a call of the HTTP API. While turns are open it is recorded as a conversation of its
    /// own, so that undoing them leaves its work alone.
    pub(super) async fn begin_call_outside_turns(
        self: Arc<Self>,
        config: &Arc<Config>,
    ) -> Option<WritingCall> {
        if !self.has_open_turns() {
            // An undo may be under way.
            let _ = self.enqueue(config, Duration::ZERO, |_| ()).await;
            return None;
        }
        let turn = Turn { conversation: random_id(20), id: String::new() };
        Some(self.begin(config, turn, true).await)
    }

    async fn begin(self: Arc<Self>, config: &Arc<Config>, turn: Turn, ends_turn: bool) -> WritingCall {
        // It is made first, so that the call also ends if this future is dropped.
        let call = WritingCall {
            history: Arc::clone(&self),
            config: Arc::clone(config),
            turn: turn.clone(),
            ends_turn,
            delay: KILL_TIME,
        };
        let scan = call.history.enqueue(config, Duration::ZERO, move |undo| {
            let warning = match undo {
                Ok(undo) => undo.before_call(&turn),
                Err(error) => {
                    self.warned.insert(turn.conversation.clone()).then(|| Warning::Failed(error.to_string()))
                }
            };
            if let Some(warning) = warning
                && let Some(mut open) = self.open_turns.get_mut(&turn.conversation)
            {
                open.warning = Some(warning);
            }
        });
        let _ = scan.await;
        call
    }

    pub(super) async fn stop_turn(self: Arc<Self>, config: &Arc<Config>, stop: TurnStop) -> Finished {
        let history = Arc::clone(&self);
        let scan = self.enqueue(config, Duration::ZERO, move |undo| {
            let mut finished = Finished::default();
            match undo {
                Ok(undo) if stop.is_pause => undo.pause(&stop.turn),
                Ok(undo) => finished = undo.finish(&stop.turn),
                Err(_) => {}
            }
            finished.warning = history.note_stop(&stop).or(finished.warning);
            finished
        });
        scan.await.unwrap_or_default()
    }
}

/// A call that may be writing to the workspace. Dropping it records that the call is over.
pub(crate) struct WritingCall {
    history: Arc<History>,
    config: Arc<Config>,
    turn: Turn,
    ends_turn: bool,
    delay: Duration,
}

impl WritingCall {
    /// For a call that ran to its end, and so has no process left to wait for.
    pub(crate) fn finish(mut self) {
        self.delay = Duration::ZERO;
    }
}

impl Drop for WritingCall {
    fn drop(&mut self) {
        let (turn, ends_turn) = (std::mem::take(&mut self.turn), self.ends_turn);
        self.history.enqueue(&self.config, self.delay, move |undo| match undo {
            Ok(undo) if ends_turn => drop(undo.finish(&turn)),
            Ok(undo) => undo.after_call(&turn),
            Err(_) => {}
        });
    }
}
