//! A turn in memory, with all that its next commit will carry.

use std::borrow::Cow;
use std::mem::take;
use std::time::Duration;

use operator_undo::Finished;
use tokio::task::JoinHandle;

use super::activity::Slots;
use super::agent::Agent;
use super::chat::Chat;
use super::conversation::Conversation;
use super::notes;
use super::prompt::{self, Context};
use super::renderer::Renderer;
use super::transcript::Transcript;
use crate::config::{Config, redact};
use crate::history::{Call, Entry};
use crate::store::{
    self, Change, Content, EntryKind, Input, Outgoing, Step, StoreError, Tone, Turn, Utterance,
};
use crate::text::{clip, code_span};

/// What a turn needs after a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Step,
    Approval,
    End,
}

pub(super) struct TurnState<'a> {
    pub(super) turn: Turn,
    pub(super) transcript: Transcript,
    /// Gathered before the first request to the model, and the same for all of them.
    pub(super) context: Option<Context>,
    pub(super) changes: Vec<Change>,
    pub(super) replies: Vec<Outgoing>,
    /// The scan for the turn's changes to the workspace, which runs beside its last commit.
    pub(super) last_scan: Option<JoinHandle<Finished>>,
    pub(super) conversation: &'a Conversation,
    pub(super) chat: &'a dyn Chat,
}

impl<'a> TurnState<'a> {
    pub(super) fn new(mut turn: Turn, conversation: &'a Conversation, chat: &'a dyn Chat) -> Self {
        let transcript = Transcript::new(take(&mut turn.history));
        let (context, changes, replies, last_scan) = Default::default();
        Self { turn, transcript, context, changes, replies, last_scan, conversation, chat }
    }

    /// Commits the step as one transaction. Only after that may its replies be sent, or its calls be made.
    pub(super) async fn commit(&mut self, agent: &Agent, next: Next) -> Result<(), StoreError> {
        let has_replies = !self.replies.is_empty();
        let step = Step {
            ends_turn: next == Next::End,
            history: self.transcript.take_changes(),
            changes: take(&mut self.changes),
            replies: take(&mut self.replies),
        };
        agent.store.commit_step(&mut self.turn, step).await?;
        if has_replies {
            self.conversation.notify_outbox();
        }
        if next == Next::End {
            let (rounds, ms) = (self.turn.progress.rounds, store::now() - self.turn.at);
            tracing::info!(sender = self.turn.sender.key(), rounds, ms, "a turn has ended");
        }
        Ok(())
    }

    pub(super) fn renderer(&self) -> &'a Renderer {
        self.chat.renderer()
    }

    pub(super) fn is_automatic(&self) -> bool {
        self.turn.input.is_automatic()
    }

    /// Whether this is a chat command that is one call, with no model: `run`, or one of undo's.
    pub(super) fn is_direct_call(&self) -> bool {
        matches!(self.turn.input, Input::Run { .. } | Input::Undo { .. })
    }

    /// Whether this is a job whose command has yet to run.
    pub(super) fn is_watching(&self) -> bool {
        matches!(self.turn.input, Input::Scheduled { command: Some(_), .. })
    }

    /// The command that the turn runs without a model having called for it.
    pub(super) fn own_command(&self) -> Option<&str> {
        match &self.turn.input {
            Input::Run { command } | Input::Scheduled { command: Some(command), .. } => Some(command),
            _ => None,
        }
    }

    pub(super) fn has_attachments(&self) -> bool {
        !self.turn.input.attachments().is_empty()
    }

    /// The calls that have no result yet, in order.
    pub(super) fn open_calls(&self) -> Cow<'_, [Call]> {
        match self.own_command() {
            Some(command) => {
                let arguments = serde_json::json!({"command": command}).to_string();
                vec![Call { id: String::new(), name: "exec".into(), arguments }].into()
            }
            None if let Input::Undo { action, .. } = self.turn.input => {
                let arguments = serde_json::json!({"action": action}).to_string();
                vec![Call { id: String::new(), name: "undo".into(), arguments }].into()
            }
            None if self.turn.progress.rounds == 0 => Cow::default(),
            None => self.transcript.open_calls().into(),
        }
    }

    /// Adds the turn's message to the history. It is stored with the first answer; until then the turn's row holds it.
    pub(super) fn add_opening(&mut self, config: &Config) {
        if self.turn.progress.rounds == 0
            && let Some(opening) = prompt::opening(config, &self.turn)
        {
            self.transcript.close_lost_calls();
            self.transcript.push(opening);
            if let Input::Message { text, .. } = &self.turn.input {
                let speaker = Some(self.turn.sender.label());
                self.changes.push(Change::Said(Utterance { at: self.turn.at, speaker, text: text.clone() }));
            }
            notes::add_cause(&mut self.changes, &self.turn);
        }
    }

    /// Takes the opening back out of the history, unless the model has answered it.
    pub(super) fn forget_unanswered(&mut self) {
        if self.turn.progress.rounds == 0 {
            self.transcript.remove(self.transcript.turn_start()..self.transcript.entries().len());
        }
    }

    /// Adds a short reply, which the stored transcript keeps as a notice.
    pub(super) fn say(&mut self, tone: Tone, markdown: &str) {
        let markdown = self.attributed(markdown);
        self.note(if tone == Tone::Failure { EntryKind::Failure } else { EntryKind::Notice }, &markdown);
        self.replies.extend(self.chat.renderer().replies(tone, &markdown));
    }

    /// Keeps in the stored transcript something that the chat is told.
    pub(super) fn note(&mut self, kind: EntryKind, markdown: &str) {
        notes::add(&mut self.changes, &self.turn, kind, markdown);
    }

    /// The chat has not seen a request from the dashboard, so the answer says where it came from.
    pub(super) fn attributed<'t>(&self, markdown: &'t str) -> Cow<'t, str> {
        if self.turn.sender.is_dashboard() {
            format!("From the dashboard: {markdown}").into()
        } else {
            markdown.into()
        }
    }

    /// Adds a reply of any length, such as a model's answer or a command's output.
    pub(super) async fn say_at_length(&mut self, tone: Tone, markdown: &str) {
        self.replies.extend(self.chat.renderer().long_replies(tone, markdown).await);
    }

    /// Says why there is no answer. Nobody has just asked for an automatic turn, so it also says what began it.
    pub(super) fn say_failure(&mut self, why: &str) {
        let cause = match &self.turn.input {
            Input::Scheduled { message, .. } => {
                format!("I could not carry out the scheduled job {}.\n", code_span(&clip(message, 200)))
            }
            Input::ProcessEnded(end) => format!("{end}\n"),
            _ => String::new(),
        };
        self.say(Tone::Failure, &format!("{cause}{why}"));
    }

    /// Puts `note` in the place of an answer that the model did not give, since providers want roles to alternate.
    pub(super) fn close_exchange(&mut self, note: &str) {
        if self.transcript.awaits_answer() {
            self.transcript.push(Entry::said(note));
        }
    }

    pub(super) fn end_with_note(&mut self, note: &str) -> Next {
        self.close_exchange(note);
        Next::End
    }

    /// Tells the model, through the history, of something that happened without it.
    pub(super) fn inform_model(&mut self, text: &str) {
        self.transcript.close_lost_calls();
        self.transcript.push(Entry::User { text: redact(text).into_owned(), images: Vec::new() });
        self.close_exchange("(noted)");
    }

    pub(super) fn set_input(&mut self, input: Input) {
        self.changes.push(Change::Input(input.clone(), self.turn.at));
        self.turn.input = input;
    }

    pub(super) fn count_tool_time(&mut self, time: Duration) {
        let total = u128::from(self.turn.progress.tool_ms) + time.as_millis();
        self.turn.progress.tool_ms = total.try_into().unwrap_or(u32::MAX);
    }

    /// Lets the step's replies take the place of a preview: a text is edited into it, and anything else deletes it.
    pub(super) fn replace_preview(&mut self, next: Next) {
        if self.replies.is_empty() && next != Next::End {
            return;
        }
        // Otherwise the preview could come back after the reply has replaced it.
        self.conversation.activity.clear();
        let (slots, delete) =
            (Slots::of(&self.turn), |slot| Outgoing { slot: Some(slot), content: Content::Delete });
        if slots.call != slots.text {
            self.replies.push(delete(slots.call));
        }
        match self.replies.first_mut() {
            Some(Outgoing { slot: slot @ None, content: Content::Text { .. } }) => *slot = Some(slots.text),
            _ => self.replies.insert(0, delete(slots.text)),
        }
        self.turn.progress.tool_ms = 0;
        self.turn.progress.replies += 1;
    }
}
