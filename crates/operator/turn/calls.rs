//! The step that takes a call through the gate. Every call ends with a result in the history.

use std::fmt::Write;

use super::agent::Agent;
use super::state::{Next, TurnState};
use super::{approval, compaction, notes, send_file, undo, watcher};
use crate::config::redact;
use crate::gate::{Caller, Submitted};
use crate::history::{Call, Entry};
use crate::store::{AuditRecord, CallState, Change, Input, StoreError, Tone};
use crate::text::{clip, code_block, code_span, without_colours};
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
        None if let Input::Undo { action, target } = &state.turn.input => {
            Ok(Plan::Undo(Undo { action: *action, turn: target.as_ref().map(|target| target.turn) }))
        }
        None if state.own_command().is_some() => {
            Plan::parse(&call.name, &call.arguments, &Vec::from_iter(tools::built_in()))
        }
        None => Plan::parse(&call.name, &call.arguments, &agent.gate.tools().await),
    };
    let label = plan.as_ref().map_or_else(|_| call.name.clone(), |plan| label([plan]));
    if let Some(open) = state.turn.open_call.filter(|open| open.state == CallState::Started) {
        // The daemon ended between the call's intent and its result.
        if undo::answer_after_crash(agent, state).await {
            state.changes.push(Change::CallAbandoned("ok: finished after a restart".into()));
            return Ok(settle(state, &call, ""));
        }
        state.changes.push(Change::CallAbandoned("unknown: interrupted".into()));
        let (result, mut next) = (report_unknown_outcome(state, &label, None), Next::Step);
        for call in state.open_calls().into_owned().iter().take(open.count as usize) {
            next = settle(state, call, &result);
        }
        return Ok(next);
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
    state.conversation.activity.running(label);
    let caller = Caller::Turn { turn: &state.turn, max_upload: state.renderer().max_upload };
    match agent.gate.submit(caller, &plan).await? {
        Submitted::NeedsApproval { explanation, record, .. } => {
            Ok(approval::ask(state, &agent.config, &plan, &explanation, record))
        }
        Submitted::Finished(outcome, record) => Ok(finish(agent, state, &call, &plan, outcome, record).await),
    }
}

/// Adds a call's outcome to the step: its result, its audit record, and whatever goes to the chat.
pub(super) async fn finish(
    agent: &Agent,
    state: &mut TurnState<'_>,
    call: &Call,
    plan: &Plan,
    outcome: Outcome,
    mut record: AuditRecord,
) -> Next {
    let images = if let Outcome::Image { path, .. } = &outcome { vec![path.clone()] } else { Vec::new() };
    let printed = if let Outcome::Exec(result) = &outcome { Some(notes::printed(result)) } else { None };
    let result = match (plan, outcome) {
        (_, Outcome::Unknown { why }) => report_unknown_outcome(state, &label([plan]), Some(&why)),
        (Plan::SendFile(tool), Outcome::File { file, size }) => {
            send_file::add_to_outbox(agent, state, &mut record, tool, (file, size)).await
        }
        (Plan::Undo(tool), outcome) => {
            undo::answer(state, tool.action, outcome).await;
            String::new()
        }
        (_, Outcome::Exec(result)) if state.is_direct_call() => {
            let tone = if result.error.is_some() { Tone::Failure } else { Tone::Answer };
            let report = report(&result);
            state.say_at_length(tone, &report).await;
            state.inform_model(&format!(
                "[{} ran {} with the chat command run. It printed:]\n{}",
                state.turn.sender.label(),
                code_span(&label([plan])),
                compaction::ends(&report, MAX_RUN_OUTPUT_BYTES)
            ));
            String::new()
        }
        (_, Outcome::Exec(result)) if state.is_watching() && watcher::is_quiet(&result) => String::new(),
        (_, Outcome::Exec(result)) if state.is_watching() => report(&result),
        (_, outcome) => outcome.into_text(),
    };
    let may_write = plan.effect().may_write_workspace() && record.verdict != "deny";
    state.changes.push(Change::CallSettled(record));
    // A job's command that has nothing to report would fill the transcript.
    if !(state.is_watching() && result.is_empty()) {
        let output = printed.as_deref().unwrap_or(&result);
        notes::add_call(&mut state.changes, &state.turn, call, output, may_write);
    }
    add_result(state, call, &result, images);
    close_call(state, &result)
}

/// Gives each call that is left a result without running it, and cancels a pending approval.
pub(super) fn abandon(agent: &Agent, state: &mut TurnState<'_>, why: &str) {
    let audited = state.turn.open_call.take();
    for (call, position) in state.open_calls().into_owned().into_iter().zip(0..) {
        // Only the first ones can be in the audit trail already.
        let open = audited.filter(|open| position < open.count);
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
        let was_started = open.is_some_and(|open| open.state == CallState::Started);
        notes::add_call(&mut state.changes, &state.turn, &call, &result, was_started);
        add_result(state, &call, &result, Vec::new());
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
    state.say(if state.is_direct_call() { Tone::Failure } else { Tone::Notice }, &notice);
    undo::warn_model(state);
    let cause = cause.map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
    format!("Error: {UNKNOWN_OUTCOME} Check before repeating it.{cause}")
}

fn settle(state: &mut TurnState<'_>, call: &Call, result: &str) -> Next {
    let was_started = state.turn.open_call.is_some_and(|open| open.state == CallState::Started);
    notes::add_call(&mut state.changes, &state.turn, call, result, was_started);
    add_result(state, call, result, Vec::new());
    close_call(state, result)
}

fn close_call(state: &mut TurnState<'_>, result: &str) -> Next {
    (state.turn.open_call, state.turn.approval) = (None, None);
    if state.is_watching() {
        return watcher::conclude(state, result);
    }
    if !state.is_direct_call() {
        return Next::Step;
    }
    if state.replies.is_empty() {
        state.say(Tone::Failure, "The command was not run.");
    }
    Next::End
}

fn add_result(state: &mut TurnState<'_>, call: &Call, result: &str, images: Vec<String>) {
    if !state.is_direct_call() && state.own_command().is_none() {
        state.transcript.push(Entry::Tool {
            call_id: call.id.clone(),
            text: redact(result).into_owned(),
            images,
        });
    }
}

/// Calls in a few words.
pub(super) fn label<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> String {
    let labels: Vec<_> = plans.into_iter().map(Plan::label).collect();
    clip(&redact(&labels.join(", ")), 200).into_owned()
}

/// A command's result, for a person.
fn report(result: &ExecResult) -> String {
    if let Some(error) = &result.error {
        return code_block(error);
    }
    let streams = [&result.stdout, &result.stderr].into_iter().filter(|text| !text.trim().is_empty());
    let mut text: String = streams.map(|text| code_block(&without_colours(text)) + "\n").collect();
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
