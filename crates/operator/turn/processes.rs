//! What a conversation learns of its processes: their end, and the answers to `stop ID` and `status`.

use std::time::Duration;

use super::agent::Agent;
use super::state::{Next, TurnState};
use crate::config::redact;
use crate::store::{Ending, Input, ProcessEnd, ProcessId, StoreError, Tone, Turn};
use crate::text::{code_block, without_colours};
use crate::tools::process;
use crate::workspace::{ProcessRequest, foreground_key};

const LINES_IN_STATUS: usize = 5;
/// `status` has to answer also when a worker does not.
const TIME_FOR_LAST_LINES: Duration = Duration::from_secs(2);

/// The process of this turn, if it did not end by itself.
pub(super) fn cut_short(turn: &Turn) -> Option<ProcessEnd> {
    match &turn.input {
        Input::ProcessEnded(end) if !matches!(end.ending, Ending::Exited { .. }) => Some(end.clone()),
        _ => None,
    }
}

/// The one step for a process that was cut short. The model is not asked, so that it cannot start the command again.
pub(super) fn report_cut_short(state: &mut TurnState<'_>, end: &ProcessEnd) -> Next {
    state.say(Tone::Notice, &format!("{end} I have not started it again."));
    state.inform_model(&format!("[An automatic notice] {}", end.with_output()));
    Next::End
}

/// The chat command `stop ID`.
pub(super) async fn stop(agent: &Agent, state: &mut TurnState<'_>, id: ProcessId) -> Result<(), StoreError> {
    let Some(record) = agent.store.process(state.turn.conversation, id).await? else {
        let ps = state.renderer().command("ps");
        state.say(Tone::Failure, &format!("There is no process {id} in this chat. {ps} lists them."));
        return Ok(());
    };
    let handle = agent.gate.workspaces.process(&record.creator, &record.key);
    let ending = process::stop(&agent.store, &record, &handle, state.turn.conversation)
        .await?
        .ending
        .unwrap_or(Ending::Stopped);
    state.say(Tone::Answer, &format!("Process {id} {ending}."));
    Ok(())
}

/// The last lines of the command that `turn` is running, as a code block after a line break. Empty if there are none.
pub(super) async fn last_lines(agent: &Agent, turn: &Turn) -> String {
    let command = agent.gate.workspaces.process(&turn.sender, &foreground_key(turn));
    let report = tokio::time::timeout(TIME_FOR_LAST_LINES, command.report(ProcessRequest::LastOutput)).await;
    let output = report.ok().and_then(Result::ok).unwrap_or_default().output;
    let output = without_colours(&output);
    let output = redact(&output);
    // A progress bar ends its lines with a carriage return.
    let lines: Vec<_> = output.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LINES_IN_STATUS)..] {
        [] => String::new(),
        last => format!("\n{}", code_block(&last.join("\n"))),
    }
}
