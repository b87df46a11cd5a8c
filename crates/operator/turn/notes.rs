//! What the stored transcript keeps of a turn besides its words, for the owner to read. It is masked and shortened
//! here, and committed with the step.

use serde_json::Value;

use super::compaction::ends;
use crate::gate::mask_secrets;
use crate::history::Call;
use crate::store::{CallDetail, Change, Command, EntryKind, Input, Note, Turn};
use crate::text::{clip, code_span, without_colours};
use crate::tools::{Arguments, argument_text};
use crate::workspace::ExecResult;

/// For each of a notice, a call's subject, its other arguments and its output.
const MAX_BYTES: usize = 4000;
/// A secret that crosses the limit is recognised before it is cut, if it is no longer than this.
const MARGIN_BYTES: usize = 8000;

/// A call is about the first of these arguments that it has.
const SUBJECTS: [&str; 8] = ["command", "call", "url", "query", "pattern", "path", "message", "action"];

/// Takes out the argument that says most about a call, such as its command or its path.
pub(crate) fn take_subject(arguments: &mut Arguments) -> String {
    let subject = SUBJECTS.iter().find_map(|name| arguments.remove(*name));
    subject.map(|value| argument_text(&value).into_owned()).unwrap_or_default()
}

/// Adds something that the chat is told. Of the answers to chat commands, only those of a change are kept.
pub(super) fn add(changes: &mut Vec<Change>, turn: &Turn, kind: EntryKind, markdown: &str) {
    if let Input::Command(command) = &turn.input
        && !matches!(command, Command::New | Command::Stop | Command::StopProcess { .. })
        && !turn.sender.is_dashboard()
    {
        return;
    }
    changes.push(Change::Noted(Note { kind, text: kept(markdown, false), call: None }));
}

/// Says what began a turn that no message began.
pub(super) fn add_cause(changes: &mut Vec<Change>, turn: &Turn) {
    let cause = match &turn.input {
        Input::Scheduled { job, message, .. } => format!("Scheduled job {job} is due: {message}"),
        Input::ProcessEnded(end) => end.with_output(),
        Input::Run { .. } => {
            format!("{} used the chat command `run`.", code_span(&turn.sender.label()))
        }
        _ => return,
    };
    add(changes, turn, EntryKind::Notice, &cause);
}

/// Call it once the call's audit record is among the step's changes.
pub(super) fn add_call(changes: &mut Vec<Change>, turn: &Turn, call: &Call, output: &str, may_write: bool) {
    match turn.input {
        // Its report is kept as a notice.
        Input::Undo { .. } => return,
        Input::Run { .. } => add_cause(changes, turn),
        _ => {}
    }
    let outcome = changes.iter().rev().find_map(|change| match change {
        Change::CallSettled(record) => Some(record.outcome.clone()),
        Change::CallAbandoned(outcome) => Some(outcome.clone()),
        _ => None,
    });
    let mut arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| {
        Arguments::from_iter([("unparsed".to_owned(), Value::from(call.arguments.as_str()))])
    });
    let text = kept(&take_subject(&mut arguments), true);
    let others: Vec<_> =
        arguments.iter().map(|(name, value)| format!("{name}: {}", argument_text(value))).collect();
    let detail = CallDetail {
        tool: clip(&call.name, 100).into_owned(),
        arguments: kept(&others.join("\n"), false),
        output: kept(output, false),
        outcome: outcome.unwrap_or_default(),
        may_write,
    };
    changes.push(Change::Noted(Note { kind: EntryKind::Call, text, call: Some(detail) }));
}

/// What a command printed, without the JSON around it that the model gets.
pub(super) fn printed(result: &ExecResult) -> String {
    let parts = [&result.stdout, &result.stderr].into_iter().chain(&result.error);
    let parts: Vec<_> =
        parts.map(|text| without_colours(text.trim_end())).filter(|text| !text.is_empty()).collect();
    parts.join("\n")
}

fn kept(text: &str, is_command: bool) -> String {
    let masked = mask_secrets(&ends(text, MAX_BYTES + 2 * MARGIN_BYTES), is_command);
    ends(&masked, MAX_BYTES)
}
