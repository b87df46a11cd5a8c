//! A turn: load, step, commit, again. Recovery after a crash or a stop is the same loop.

mod activity;
mod answer;
mod approval;
mod calls;
mod compaction;
mod halt;
mod images;
mod prompt;
mod transcript;
mod voice;

use std::sync::Arc;

pub(crate) use self::activity::{Activity, Glimpse};
pub(crate) use self::approval::close_prompt;
pub(crate) use self::halt::Halt;
pub(crate) use self::images::showable_image;
use self::prompt::Context;
use self::transcript::Transcript;
pub(crate) use self::voice::Voice;
use crate::config::{Config, Role};
use crate::gate::{Gate, Standby};
use crate::history::Entry;
use crate::models::Models;
use crate::store::{Change, Input, Outgoing, Step, Store, StoreError, Tone, Turn};
use crate::text::{clip, code_span};

/// What turns work with, under one version of the settings.
pub(crate) struct Agent {
    pub(crate) config: Arc<Config>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) models: Models,
    pub(crate) store: Store,
}

impl Agent {
    pub(crate) fn new(config: Config, role: Role, store: Store, previous: Option<&Self>) -> Self {
        let config = Arc::new(config);
        let gate = Gate::new(Arc::clone(&config), role, store.clone(), previous.map(|agent| &*agent.gate));
        Self { models: Models::new(&config.models), gate, config, store }
    }

    /// The day that tokens are counted against.
    pub(crate) fn today(&self) -> String {
        jiff::Timestamp::now().to_zoned_datetime(self.config.agent.timezone.clone()).date().to_string()
    }
}

/// A turn in memory. It can be dropped at any await: whatever matters is in the store.
pub(crate) struct Run<'a> {
    turn: Turn,
    transcript: Transcript,
    /// Gathered before the first request to the model, and the same for all of them.
    context: Option<Context>,
    /// What the next commit carries besides the history.
    changes: Vec<Change>,
    _standby: Option<Standby>,
    voice: &'a Voice,
    activity: &'a Activity,
    wake_outbox: &'a (dyn Fn() + Sync),
}

/// What a turn needs after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Step,
    Approval,
    Nothing,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        config: &Config,
        mut turn: Turn,
        voice: &'a Voice,
        activity: &'a Activity,
        wake_outbox: &'a (dyn Fn() + Sync),
    ) -> Self {
        let mut transcript = Transcript::new(std::mem::take(&mut turn.history));
        // It is stored with the first answer; until then the turn's own row holds it.
        if turn.progress.rounds == 0
            && let Some(opening) = prompt::opening(config, &turn)
        {
            transcript.close_lost_calls();
            transcript.push(opening);
        }
        activity.begin(&turn);
        Self {
            turn,
            transcript,
            context: None,
            changes: Vec::new(),
            _standby: None,
            voice,
            activity,
            wake_outbox,
        }
    }

    pub(crate) async fn step(&mut self, agent: &Agent) -> Result<Next, StoreError> {
        match self.open_calls().into_iter().next() {
            Some(call) => Box::pin(self.make_call(agent, call)).await,
            None => self.ask_model(agent).await,
        }
    }

    fn is_scheduled(&self) -> bool {
        matches!(self.turn.input, Input::Scheduled { .. })
    }

    /// Why there is no answer. Nobody has just asked for a scheduled turn, so it also says what was due.
    fn failure(&self, why: &str) -> Vec<Outgoing> {
        let Input::Scheduled { message, .. } = &self.turn.input else {
            return self.voice.say(Tone::Failure, why);
        };
        let due = code_span(&clip(message, 200));
        self.voice.say(Tone::Failure, &format!("I could not carry out the scheduled job {due}.\n{why}"))
    }

    /// Takes the opening back out of the history, unless the model has answered it.
    fn forget_unanswered(&mut self) {
        if self.turn.progress.rounds == 0 {
            self.transcript.remove(self.transcript.turn_start()..self.transcript.entries().len());
        }
    }

    /// Ends a turn that the model did not end, with a `note` in its place: providers want the roles to alternate.
    async fn end(&mut self, agent: &Agent, note: &str, replies: Vec<Outgoing>) -> Next {
        if self.transcript.awaits_answer() {
            self.transcript.push(Entry::said(note));
        }
        self.commit(agent, replies, Next::Nothing).await
    }

    async fn commit(&mut self, agent: &Agent, mut replies: Vec<Outgoing>, next: Next) -> Next {
        if !replies.is_empty() || next == Next::Nothing {
            // The preview must not come back after the reply has taken its place.
            self.activity.rest();
            voice::replace_preview(&mut replies, activity::preview_slot(&self.turn));
            self.turn.progress.replies += 1;
        }
        if next == Next::Nothing {
            let Turn { id, address, sender, progress, at, .. } = &self.turn;
            let (sender, rounds, ms) = (sender.key(), progress.rounds, crate::store::now() - at);
            tracing::info!(turn = id, conversation = %address, sender, rounds, ms, "a turn has ended");
        }
        let replied = !replies.is_empty();
        let step = Step {
            progress: (next != Next::Nothing).then_some(self.turn.progress),
            history: self.transcript.take_changes(),
            changes: std::mem::take(&mut self.changes),
            replies,
        };
        if replied {
            // Its look at the store then queues right behind the commit, and is answered with it.
            (self.wake_outbox)();
        }
        let coming = self.transcript.open_calls().first().filter(|_| next == Next::Step);
        let get_ready = async { agent.gate.expect(&coming?.name) };
        ((), self._standby) = tokio::join!(agent.store.commit_step(&self.turn, step), get_ready);
        if replied {
            // That look came too early if the commit had to be repeated.
            (self.wake_outbox)();
            if next == Next::Step {
                self.activity.begin(&self.turn);
            }
        }
        next
    }
}
