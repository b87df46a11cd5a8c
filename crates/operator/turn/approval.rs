//! An approval from start to end: asking, answering, expiring and cancelling.

use super::renderer::Renderer;
use super::state::{Next, TurnState};
use crate::config::Config;
use crate::store::{
    self, Approval, AuditRecord, Change, Command, Content, Decision, EntryKind, Millis, Outgoing, Tone, Turn,
};
use crate::text::{clip, code_block, code_span, random_id, reveal};
use crate::tools::Plan;

/// Left free in the prompt for the line that says how to answer, or who decided.
const DECISION_ROOM: usize = 300;
const HEADING: &str = "**Approval needed**";

/// Why a call that was asked about does not run.
pub(super) struct Refusal {
    pub(super) for_audit: String,
    pub(super) for_model: String,
}

/// Stores the plan and posts it with buttons, or else says how to answer in words.
pub(super) fn ask(
    state: &mut TurnState<'_>,
    config: &Config,
    plan: &Plan,
    why: &str,
    record: AuditRecord,
) -> Next {
    let renderer = state.renderer();
    let mut subject = code_block(&reveal(&plan.describe()));
    let mut prompt = format!("{HEADING}\n{subject}\n{why} Rule: {}", code_span(&record.rule));
    // The message with the buttons will be edited, so it has to be a single one.
    if renderer.parts(&format!("{prompt}\n{}", "x".repeat(DECISION_ROOM))).len() > 1 {
        state.say(Tone::Notice, &prompt);
        subject = "The call is shown above.".into();
        prompt = format!("{HEADING}\n{subject}");
    }
    if !renderer.has_buttons {
        let [approve, deny] = ["approve", "deny"].map(|word| renderer.command(word));
        prompt = format!("{prompt}\n\nAnswer with {approve} or {deny}.");
    }
    state.note(EntryKind::Request, why);
    let token = random_id(20);
    if let Some((markup, plain)) = renderer.parts(&prompt).pop() {
        let content = Content::Prompt { markup, plain, token: token.clone() };
        state.replies.push(Outgoing { slot: Some(slot(&token)), content });
    }
    tracing::info!(tool = plan.tool(), rule = record.rule, "a call waits for approval");
    let asked_at = store::now();
    let timeout = Millis::try_from(config.policy.approval_timeout.as_millis()).unwrap_or(Millis::MAX);
    let (plan, expires_at) =
        (serde_json::to_string(plan).unwrap_or_default(), asked_at.saturating_add(timeout));
    let approval = Approval { token, plan, prompt: subject, asked_at, expires_at, decision: None };
    state.changes.push(Change::CallWaits(record, Box::new(approval)));
    Next::Approval
}

pub(crate) fn button_payload(approve: bool, token: &str) -> String {
    format!("{}:{token}", if approve { "approve" } else { "deny" })
}

pub(crate) fn parse_button(payload: &str) -> Option<Command> {
    let (choice, token) =
        payload.split_once(':').filter(|(choice, _)| ["approve", "deny"].contains(choice))?;
    Some(Command::Decide { approve: choice == "approve", token: Some(clip(token, 64).into()), reason: None })
}

pub(super) fn is_pending(turn: &Turn) -> bool {
    turn.approval
        .as_ref()
        .is_some_and(|approval| approval.decision.is_none() && store::now() < approval.expires_at)
}

/// Records the answer of the command in `state` to the approval of the turn `waiting`. A button gives the `token`.
pub(super) fn decide(
    state: &mut TurnState<'_>,
    config: &Config,
    waiting: Option<&Turn>,
    approved: bool,
    token: Option<&str>,
    reason: Option<String>,
) -> Result<(), &'static str> {
    let not_pending = match token {
        Some(_) => {
            "That request is no longer pending: it was answered already, was cancelled, or has expired."
        }
        None => "Nothing is waiting for approval.",
    };
    let waiting = waiting.filter(|waiting| !waiting.stopped && is_pending(waiting)).ok_or(not_pending)?;
    // A typed answer cannot be meant for a request that came after it.
    let is_meant = |approval: &&Approval| {
        token.map_or(approval.asked_at <= state.turn.at, |token| token == approval.token)
    };
    let approval = waiting.approval.as_ref().filter(is_meant).ok_or(not_pending)?;
    let by = state.turn.sender.clone();
    let approvers = config.channel(&waiting.address.channel).map(|settings| &settings.approvers);
    match approvers.filter(|list| !list.is_empty()) {
        _ if by.is_dashboard() => {}
        Some(approvers) if !approvers.admits(&by.id, by.username.as_deref()) => {
            return Err("Only an approver can answer this.");
        }
        None if by.id != waiting.sender.id => return Err("Only the person who asked can answer this."),
        _ => {}
    }
    tracing::info!(for_turn = %waiting.id, approved, by = by.key(), "an approval was answered");
    let ending =
        format!("**{}** by {}", if approved { "Approved" } else { "Denied" }, code_span(&by.label()));
    state.replies.extend(close_prompt(state.renderer(), approval, &ending));
    state
        .changes
        .push(Change::Decide { token: approval.token.clone(), decision: Decision { approved, by, reason } });
    Ok(())
}

pub(super) fn remind(state: &mut TurnState<'_>, waiting: Option<&Turn>) {
    if waiting.is_some_and(is_pending) {
        let [approve, deny] = ["approve", "deny"].map(|word| state.renderer().command(word));
        let notice = format!(
            "An approval is pending, so your message waits until it is answered with {approve} or {deny}."
        );
        state.say(Tone::Notice, &notice);
    }
}

/// For a turn whose approval is no longer pending. None if the call may run.
pub(super) fn refusal(state: &mut TurnState<'_>) -> Option<Refusal> {
    let approval = state.turn.approval.as_ref()?;
    match &approval.decision {
        Some(Decision { approved: true, .. }) => None,
        Some(Decision { by, reason, .. }) => Some(Refusal {
            for_audit: format!("denied by {}", by.key()),
            for_model: match reason {
                Some(reason) => format!("the approver denied it and said {reason:?}"),
                None => "the approver denied it".into(),
            },
        }),
        None => {
            state.replies.extend(close_prompt(state.renderer(), approval, "**Expired**, so it was not run"));
            let why = "the approval request expired";
            Some(Refusal { for_audit: why.into(), for_model: why.into() })
        }
    }
}

/// Withdraws the turn's request, if nobody has answered it.
pub(super) fn cancel(state: &mut TurnState<'_>) {
    if let Some(approval) = state.turn.approval.take().filter(|approval| approval.decision.is_none()) {
        state.replies.extend(close_prompt(state.renderer(), &approval, "**Cancelled**, so it was not run"));
    }
}

/// Replaces the prompt's heading and buttons with how it ended.
fn close_prompt(renderer: &Renderer, approval: &Approval, ending: &str) -> Vec<Outgoing> {
    let mut replies = renderer.replies(Tone::Notice, &format!("{ending}\n{}", approval.prompt));
    if let Some(first) = replies.first_mut() {
        first.slot = Some(slot(&approval.token));
    }
    replies
}

fn slot(token: &str) -> String {
    format!("approval:{token}")
}
