//! Auditing the commands that come from the dashboard, in the commit that carries them out.

use serde_json::json;

use crate::gate::mask_secrets;
use crate::store::{Approval, AuditRecord, Change, Command, Content, Input, Outgoing, Tone};
use crate::tools::Plan;
use crate::turn::calls::label;
use crate::turn::state::TurnState;

/// Call it once the command has its answer. `asked` is the request that it decides on.
pub(super) fn add_record(state: &mut TurnState<'_>, asked: Option<&Approval>) {
    let plan = asked.and_then(|approval| serde_json::from_str::<Plan>(&approval.plan).ok());
    let call = plan.map(|plan| mask_secrets(&label([&plan]), true));
    let Input::Command(command) = &state.turn.input else { return };
    let (action, arguments) = match command {
        Command::StopTurn { id } => ("stop", json!({"turn": id})),
        Command::StopProcess { id } => ("stop_process", json!({"process": id})),
        Command::RemoveJob { id } => ("remove_job", json!({"job": id})),
        Command::Decide { approve: true, .. } => ("approve", json!({"call": call})),
        Command::Decide { reason, .. } => (
            "deny",
            json!({"call": call, "reason": reason.as_deref().map(|reason| mask_secrets(reason, false))}),
        ),
        _ => return,
    };
    let failure = state.replies.iter().find_map(|Outgoing { content, .. }| match content {
        Content::Text { tone: Tone::Failure, plain, .. } => Some(format!("failed: {plain}")),
        _ => None,
    });
    let (conversation, outcome) = (state.turn.address.to_string(), failure.unwrap_or_else(|| "ok".into()));
    let record = AuditRecord::of_dashboard(action, conversation, arguments.to_string(), outcome);
    state.changes.push(Change::CallSettled(record));
}
