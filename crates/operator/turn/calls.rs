//! The step that takes a call through the gate. Every call ends with a result in the history.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;

use super::{Agent, Next, Run, approval, voice};
use crate::config::redact;
use crate::gate::{Caller, Passage};
use crate::history::{Call, Entry};
use crate::store::{self, Change, Decision, FileBody, Input, Outgoing, StoreError, StoredFile, Tone};
use crate::text::{clip, code_block, code_span};
use crate::tools::{self, ExecResult, Outcome, Plan};

const UNKNOWN_OUTCOME: &str =
    "The call was interrupted, and its outcome is unknown: it may have run in whole or in part.";

impl Run<'_> {
    pub(super) fn open_calls(&self) -> Vec<Call> {
        let Input::Run { command } = &self.turn.input else { return self.transcript.open_calls().to_vec() };
        let arguments = serde_json::json!({"command": command}).to_string();
        vec![Call { id: String::new(), name: "exec".into(), arguments }]
    }

    pub(super) async fn make_call(&mut self, agent: &Agent, call: Call) -> Result<Next, StoreError> {
        let plan = match &self.turn.approval {
            // What was approved is the stored plan, whatever the call would mean now.
            Some(approval) => serde_json::from_str(&approval.plan).map_err(|error| error.to_string()),
            None if self.is_command() => tools::plan(&call.name, &call.arguments, tools::built_in()),
            None => tools::plan(&call.name, &call.arguments, &agent.gate.tools().await),
        };
        let label = plan.as_ref().map_or_else(|_| call.name.clone(), label);
        if self.turn.open_call.is_some_and(|open| open.started) {
            // The daemon ended between the call's intent and its result.
            self.changes.push(Change::CallAbandoned("unknown: interrupted".into()));
            return Ok(self.settle_unknown(agent, &call, &label, None).await);
        }
        if let Some(pending) = &self.turn.approval {
            match &pending.decision {
                Some(Decision { approved: true, .. }) => {}
                Some(Decision { by, .. }) => {
                    let outcome = format!("denied by {}", by.key());
                    return Ok(self
                        .forgo(agent, &call, &outcome, "the approver denied it", Vec::new())
                        .await);
                }
                None if store::now() < pending.expires_at => return Ok(Next::Approval),
                None => {
                    let why = "the approval request expired";
                    let replies =
                        approval::close_prompt(self.voice, pending, "**Expired**, so it was not run");
                    return Ok(self.forgo(agent, &call, why, why, replies).await);
                }
            }
        }
        let plan = match plan {
            Ok(plan) => plan,
            Err(why) => {
                let record = agent.gate.record_unjudged(&self.turn, &call, "not run: an invalid call");
                self.changes.push(Change::CallSettled(record));
                return Ok(self.settle(agent, &call, format!("Error: {why}"), Vec::new()).await);
            }
        };
        self.activity.running(label.clone());
        let caller = Caller::Turn { turn: &self.turn, max_upload: self.voice.max_upload };
        match agent.gate.pass(caller, &plan).await? {
            Passage::Ask { why, record } => {
                let (approval, replies) =
                    approval::request(self.voice, &agent.config, &plan, &why, &record.rule);
                self.changes.push(Change::CallWaits(record, approval));
                Ok(self.commit(agent, replies, Next::Approval).await)
            }
            Passage::Done(outcome, mut record) => {
                let (result, replies) = match (&plan, outcome) {
                    (_, Outcome::Unknown { why }) => {
                        self.changes.push(Change::CallSettled(record));
                        return Ok(self.settle_unknown(agent, &call, &label, Some(&why)).await);
                    }
                    (Plan::SendFile { path }, Outcome::File { file, size }) => {
                        let stored = agent.store.keep_file(file, size).await;
                        if let Err(error) = &stored {
                            record.outcome = format!("failed: {error}");
                        }
                        self.present_file(path, stored)
                    }
                    (_, outcome) => self.present(outcome),
                };
                self.changes.push(Change::CallSettled(record));
                Ok(self.settle(agent, &call, result, replies).await)
            }
        }
    }

    /// Gives each call that is left a result, and voids a pending approval.
    pub(super) fn abandon_calls(&mut self, agent: &Agent, why: &str) -> Vec<Outgoing> {
        for call in self.open_calls() {
            // Only the first can be in the audit trail already.
            let open = self.turn.open_call.take();
            let started = open.is_some_and(|open| open.started);
            let (outcome, result) = match started {
                true => (format!("interrupted: {why}"), format!("Error: {why}. {UNKNOWN_OUTCOME}")),
                false => (format!("not run: {why}"), format!("Error: not run, since {why}.")),
            };
            self.changes.push(match open {
                Some(_) => Change::CallAbandoned(outcome),
                None => Change::CallSettled(agent.gate.record_unjudged(&self.turn, &call, &outcome)),
            });
            self.add_result(&call, result);
        }
        let pending = self.turn.approval.take().filter(|approval| approval.decision.is_none());
        pending
            .map(|approval| approval::close_prompt(self.voice, &approval, "**Cancelled**, so it was not run"))
            .unwrap_or_default()
    }

    /// Settles a call that got no approval. The audit trail is told `outcome`, and the model `why`.
    async fn forgo(
        &mut self,
        agent: &Agent,
        call: &Call,
        outcome: &str,
        why: &str,
        replies: Vec<Outgoing>,
    ) -> Next {
        self.changes.push(Change::CallAbandoned(format!("not run: {outcome}")));
        self.settle(agent, call, format!("Error: not run, since {why}."), replies).await
    }

    /// Settles a call that may have run. The person is told, and later effects of this turn need approval.
    async fn settle_unknown(&mut self, agent: &Agent, call: &Call, label: &str, cause: Option<&str>) -> Next {
        self.turn.progress.in_doubt = true;
        let what_happened = if cause.is_some() { "I got no answer" } else { "I was interrupted" };
        let notice = format!(
            "{what_happened} while running {}, so its outcome is unknown. I have not run it again.",
            code_span(label)
        );
        let cause = cause.map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
        let replies = self.voice.say(if self.is_command() { Tone::Failure } else { Tone::Notice }, &notice);
        self.settle(
            agent,
            call,
            format!("Error: {UNKNOWN_OUTCOME} Check before repeating it.{cause}"),
            replies,
        )
        .await
    }

    /// What the model and the chat get of an outcome.
    fn present(&self, outcome: Outcome) -> (String, Vec<Outgoing>) {
        match outcome {
            Outcome::Exec(result) if self.is_command() => {
                let tone = if result.error.is_some() { Tone::Failure } else { Tone::Answer };
                (String::new(), self.voice.say(tone, &report(&result)))
            }
            outcome => (outcome.into_text(), Vec::new()),
        }
    }

    fn present_file(&self, path: &str, stored: Result<StoredFile, StoreError>) -> (String, Vec<Outgoing>) {
        let name = Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or(path);
        match stored {
            Ok(file) => {
                (format!("Sent {name} to the chat."), vec![voice::file(name, FileBody::Stored(file))])
            }
            Err(error) => {
                let notice = format!("I could not send {}: {error}.", code_span(name));
                (format!("Error: {name} was not sent: {error}"), self.voice.say(Tone::Failure, &notice))
            }
        }
    }

    async fn settle(
        &mut self,
        agent: &Agent,
        call: &Call,
        result: String,
        mut replies: Vec<Outgoing>,
    ) -> Next {
        (self.turn.open_call, self.turn.approval) = (None, None);
        if self.is_command() && replies.is_empty() {
            replies = self.voice.say(Tone::Failure, "The command was not run.");
        }
        self.add_result(call, result);
        self.commit(agent, replies, if self.is_command() { Next::Nothing } else { Next::Step }).await
    }

    fn add_result(&mut self, call: &Call, result: String) {
        if !self.is_command() {
            self.transcript
                .push(Entry::Tool { call_id: call.id.clone(), text: redact(&result).into_owned() });
        }
    }

    /// The chat command `run`: one call, with no model and no history.
    fn is_command(&self) -> bool {
        matches!(self.turn.input, Input::Run { .. })
    }
}

/// A call in a few words.
fn label(plan: &Plan) -> String {
    let words = match plan {
        Plan::Exec { command, .. } => command.clone(),
        Plan::WebFetch { url } => format!("web_fetch {url}"),
        Plan::Git(git) => git.command_line(),
        _ => plan.tool().to_owned(),
    };
    clip(&redact(&words), 200).into_owned()
}

/// A command's result, for a person.
fn report(result: &ExecResult) -> String {
    if let Some(error) = &result.error {
        return code_block(error);
    }
    let streams = [&result.stdout, &result.stderr].into_iter().filter(|text| !text.trim().is_empty());
    let mut text: String = streams.map(|text| code_block(text) + "\n").collect();
    if result.truncated {
        text += "The output was cut short.\n";
    }
    let _ = match result.exit_code {
        _ if result.timed_out => write!(text, "Timed out."),
        0 if text.is_empty() => write!(text, "Done, with no output."),
        0 => Ok(()),
        code => write!(text, "Exit code {code}."),
    };
    text
}
