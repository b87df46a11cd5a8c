//! The step that takes a call through the gate. Every call ends with a result in the history.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;

use super::agent::Agent;
use super::state::{Next, TurnState};
use super::{approval, compaction, undo, watcher};
use crate::config::redact;
use crate::gate::{Caller, Submitted};
use crate::history::{Call, Entry};
use crate::store::{AuditRecord, CallState, Change, FileBody, Input, Outgoing, StoreError, Tone};
use crate::text::{clip, code_block, code_span};
use crate::tools::undo::Undo;
use crate::tools::{self, Plan};
use crate::workspace::{ExecResult, Outcome};

/// How much the model is told of what the chat command `run` printed.
const MAX_RUN_OUTPUT_BYTES: usize = 8000;
const UNKNOWN_OUTCOME: &str =
    "The call was interrupted, and its outcome is unknown: it may have run in whole or in part.";

pub(super) async fn make(agent: &Agent, state: &mut TurnState<'_>, call: Call) -> Result<Next, StoreError> {
    let plan = match &state.turn.approval {
        // What was approved is the stored plan, whatever the call would mean now.
        Some(approval) => serde_json::from_str(&approval.plan).map_err(|error| error.to_string()),
        None if let Input::Undo { action } = state.turn.input => Ok(Plan::Undo(Undo { action })),
        None if state.own_command().is_some() => {
            Plan::parse(&call.name, &call.arguments, &Vec::from_iter(tools::built_in()))
        }
        None => Plan::parse(&call.name, &call.arguments, &agent.gate.tools().await),
    };
    let label = plan.as_ref().map_or_else(|_| call.name.clone(), label);
    if state.turn.open_call.is_some_and(|open| open.state == CallState::Started) {
        // The daemon ended between the call's intent and its result.
        if undo::answer_after_crash(agent, state).await {
            state.changes.push(Change::CallAbandoned("ok: finished after a restart".into()));
            return Ok(settle(state, &call, ""));
        }
        state.changes.push(Change::CallAbandoned("unknown: interrupted".into()));
        let result = report_unknown_outcome(state, &label, None);
        return Ok(settle(state, &call, &result));
    }
    if let Some(refusal) = approval::refusal(state) {
        state.changes.push(Change::CallAbandoned(format!("not run: {}", refusal.for_audit)));
        return Ok(settle(state, &call, &format!("Error: not run, since {}.", refusal.for_model)));
    }
    let plan = match plan {
        Ok(plan) => plan,
        Err(why) => {
            let record = agent.gate.record_unjudged(&state.turn, &call, "not run: an invalid call");
            state.changes.push(Change::CallSettled(record));
            return Ok(settle(state, &call, &format!("Error: {why}")));
        }
    };
    state.conversation.activity.running(label.clone());
    let caller = Caller::Turn { turn: &state.turn, max_upload: state.renderer().max_upload };
    match agent.gate.submit(caller, &plan).await? {
        Submitted::NeedsApproval { explanation, record, .. } => {
            Ok(approval::ask(state, &agent.config, &plan, &explanation, record))
        }
        Submitted::Finished(outcome, mut record) => {
            let result = match (&plan, outcome) {
                (_, Outcome::Unknown { why }) => report_unknown_outcome(state, &label, Some(&why)),
                (Plan::SendFile(tool), Outcome::File { file, size }) => {
                    send_file(agent, state, &mut record, &tool.path, (file, size)).await
                }
                (Plan::Undo(tool), outcome) => {
                    undo::answer(state, tool.action, outcome).await;
                    String::new()
                }
                (_, Outcome::Exec(result)) if state.is_run_command() => {
                    let tone = if result.error.is_some() { Tone::Failure } else { Tone::Answer };
                    let report = report(&result);
                    state.say_at_length(tone, &report).await;
                    state.inform_model(&format!(
                        "[{} ran {} with the chat command run. It printed:]\n{}",
                        state.turn.sender.label(),
                        code_span(&label),
                        compaction::ends(&report, MAX_RUN_OUTPUT_BYTES)
                    ));
                    String::new()
                }
                (_, Outcome::Exec(result)) if state.is_watching() && watcher::is_quiet(&result) => {
                    String::new()
                }
                (_, Outcome::Exec(result)) if state.is_watching() => report(&result),
                (_, outcome) => outcome.into_text(),
            };
            state.changes.push(Change::CallSettled(record));
            Ok(settle(state, &call, &result))
        }
    }
}

/// Gives each call that is left a result without running it, and cancels a pending approval.
pub(super) fn abandon(agent: &Agent, state: &mut TurnState<'_>, why: &str) {
    for call in state.open_calls().into_owned() {
        // Only the first can be in the audit trail already.
        let open = state.turn.open_call.take();
        let (outcome, result) = match open.map(|open| open.state) {
            Some(CallState::Started) => {
                (format!("interrupted: {why}"), format!("Error: {why}. {UNKNOWN_OUTCOME}"))
            }
            _ => (format!("not run: {why}"), format!("Error: not run, since {why}.")),
        };
        state.changes.push(match open {
            Some(_) => Change::CallAbandoned(outcome),
            None => Change::CallSettled(agent.gate.record_unjudged(&state.turn, &call, &outcome)),
        });
        add_result(state, &call, &result);
    }
    approval::cancel(state);
}

/// Tells the person, and makes the turn's later effects need approval. Returns the result for the model.
fn report_unknown_outcome(state: &mut TurnState<'_>, label: &str, cause: Option<&str>) -> String {
    state.turn.progress.in_doubt = true;
    let what_happened = if cause.is_some() { "I got no answer" } else { "I was interrupted" };
    let notice = format!(
        "{what_happened} while running {}, so its outcome is unknown. I have not run it again.",
        code_span(label)
    );
    state.say(if state.is_run_command() { Tone::Failure } else { Tone::Notice }, &notice);
    undo::warn_model(state);
    let cause = cause.map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
    format!("Error: {UNKNOWN_OUTCOME} Check before repeating it.{cause}")
}

/// Copies the file into the outbox. Returns the result for the model.
async fn send_file(
    agent: &Agent,
    state: &mut TurnState<'_>,
    record: &mut AuditRecord,
    path: &str,
    (file, size): (std::fs::File, u64),
) -> String {
    let name = Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or(path);
    match agent.store.keep_file(file, size).await {
        Ok(stored) => {
            state.replies.push(Outgoing::file(name, FileBody::Stored(stored)));
            format!("Sent {name} to the chat.")
        }
        Err(error) => {
            record.outcome = format!("failed: {error}");
            state.say(Tone::Failure, &format!("I could not send {}: {error}.", code_span(name)));
            format!("Error: {name} was not sent: {error}")
        }
    }
}

fn settle(state: &mut TurnState<'_>, call: &Call, result: &str) -> Next {
    (state.turn.open_call, state.turn.approval) = (None, None);
    add_result(state, call, result);
    if state.is_watching() {
        return watcher::conclude(state, result);
    }
    if !state.is_run_command() {
        return Next::Step;
    }
    if state.replies.is_empty() {
        state.say(Tone::Failure, "The command was not run.");
    }
    Next::End
}

fn add_result(state: &mut TurnState<'_>, call: &Call, result: &str) {
    if state.own_command().is_none() {
        state.transcript.push(Entry::Tool { call_id: call.id.clone(), text: redact(result).into_owned() });
    }
}

/// A call in a few words.
fn label(plan: &Plan) -> String {
    clip(&redact(&plan.label()), 200).into_owned()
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
