//! What a running turn is doing right now. Nothing here is stored.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::config::redact_unfinished;
use crate::store::{Address, Turn};

const SLOW_WORK_MS: u32 = 5000;

#[derive(Default)]
pub(crate) struct Activity(Mutex<Option<State>>);

struct State {
    address: Address,
    slots: Slots,
    has_shown_text: bool,
    /// A turn that may end in silence shows nothing on the way.
    quiet: bool,
    message: Option<String>,
    reply_to: Option<String>,
    doing: Doing,
    since: Instant,
    began: Instant,
}

enum Doing {
    Thinking,
    Writing(String),
    Running(String),
}

/// What a running turn was doing at one moment.
pub(crate) struct Snapshot {
    pub(crate) address: Address,
    /// The slot of its preview, which its next reply takes over.
    pub(crate) slot: String,
    pub(crate) quiet: bool,
    /// The id of the turn's newest message.
    pub(crate) message: Option<String>,
    /// The message that a preview is shown as a reply to.
    pub(crate) reply_to: Option<String>,
    /// The answer so far, without secrets.
    pub(crate) text: Option<String>,
    /// The call that is running.
    pub(crate) call: Option<String>,
    /// How long that answer or call has been going.
    pub(crate) elapsed: Duration,
    /// How long the turn has been going since its last reply.
    pub(crate) turn_elapsed: Duration,
}

/// The slots of a turn's previews.
pub(super) struct Slots {
    /// Shows the call that is running.
    pub(super) call: String,
    /// Shows the growing answer. After slow work it is another message, because an edit makes no phone ring.
    pub(super) text: String,
}

impl Slots {
    pub(super) fn of(turn: &Turn) -> Self {
        let call = format!("preview:{}.{}", turn.id, turn.progress.replies);
        Self {
            text: if turn.progress.tool_ms > SLOW_WORK_MS { format!("{call}.answer") } else { call.clone() },
            call,
        }
    }
}

impl Activity {
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        self.state().as_ref().map(|state| Snapshot {
            address: state.address.clone(),
            slot: if let Doing::Writing(_) = state.doing { &state.slots.text } else { &state.slots.call }
                .clone(),
            quiet: state.quiet,
            message: state.message.clone(),
            reply_to: state.reply_to.clone(),
            text: if let Doing::Writing(text) = &state.doing { Some(redact_unfinished(text)) } else { None },
            call: if let Doing::Running(call) = &state.doing { Some(call.clone()) } else { None },
            elapsed: state.since.elapsed(),
            turn_elapsed: state.began.elapsed(),
        })
    }

    pub(super) fn clear(&self) {
        *self.state() = None;
    }

    /// Call it before the growing answer is sent to the chat.
    pub(crate) fn mark_text_shown(&self) {
        if let Some(state) = &mut *self.state() {
            state.has_shown_text = true;
        }
    }

    pub(super) fn has_shown_text(&self) -> bool {
        self.state().as_ref().is_some_and(|state| state.has_shown_text)
    }

    /// Called before each step. The clocks run on from the turn's last reply.
    pub(super) fn begin(&self, turn: &Turn) {
        let mut state = self.state();
        let state = state.get_or_insert_with(|| State {
            address: turn.address.clone(),
            slots: Slots::of(turn),
            has_shown_text: false,
            quiet: true,
            message: None,
            reply_to: None,
            doing: Doing::Thinking,
            since: Instant::now(),
            began: Instant::now(),
        });
        // A message that joins the turn can change all of these.
        (state.slots, state.quiet) = (Slots::of(turn), turn.may_be_silent());
        (state.message, state.reply_to) = (turn.origin.message.clone(), turn.reply_to());
    }

    /// `text` is the whole answer so far.
    pub(super) fn writing(&self, text: &str) {
        if let Some(State { doing: Doing::Writing(known), .. }) = &mut *self.state()
            && let Some(more) = text.strip_prefix(known.as_str())
        {
            return known.push_str(more);
        }
        self.set(if text.trim().is_empty() { Doing::Thinking } else { Doing::Writing(text.into()) });
    }

    pub(super) fn running(&self, call: String) {
        self.set(Doing::Running(call));
    }

    fn set(&self, doing: Doing) {
        if let Some(state) = &mut *self.state() {
            (state.doing, state.since) = (doing, Instant::now());
        }
    }

    fn state(&self) -> MutexGuard<'_, Option<State>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
