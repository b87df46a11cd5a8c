//! The gateway's state, the turns under way, and today's usage.

use axum::extract::State;
use serde_json::{Value, json};

use super::Dashboard;
use super::answer::{Answer, respond, subject, words};
use crate::store::{Input, OpenTurn};

const MAX_TEXT_BYTES: usize = 1000;

pub(super) async fn show(State(dashboard): State<Dashboard>) -> Answer {
    let (agent, status) = (dashboard.agent.get(), (dashboard.status)().await);
    let turns = dashboard.store.open_turns(None).await?;
    let used = dashboard.store.totals((agent.today(), agent.today()), String::new()).await?.by_all;
    let (token_cap, cost_cap) = (agent.config.agent.tokens_per_day, agent.config.agent.cost_per_day);
    let today =
        json!({"tokens": used.tokens, "cost": used.cost, "token_cap": token_cap, "cost_cap": cost_cap});
    respond(
        move || json!({"status": status, "work": turns.iter().map(work).collect::<Value>(), "today": today}),
    )
    .await
}

pub(super) fn work(turn: &OpenTurn) -> Value {
    let state = match turn {
        OpenTurn { is_stopped: true, .. } => "stopping",
        OpenTurn { needs_approval: true, .. } => "approval",
        OpenTurn { is_first: true, .. } => "running",
        _ => "waiting",
    };
    json!({
        "turn": turn.id,
        "conversation": turn.conversation,
        "address": turn.address.to_string(),
        "person": turn.sender.label(),
        "at": turn.at,
        "state": state,
        "text": words(&describe(&turn.input), MAX_TEXT_BYTES),
        "is_in_transcript": turn.is_answered,
        "tool": turn.call.as_ref().map(|(tool, _)| tool),
        "command": turn.call.as_ref().map(|(_, arguments)| subject(arguments)),
    })
}

fn describe(input: &Input) -> String {
    match input {
        Input::Message { text, .. } if !text.is_empty() => text.clone(),
        Input::Scheduled { job, message, .. } => format!("Scheduled job {job}: {message}"),
        Input::ProcessEnded(end) => format!("Background process {} {}.", end.id, end.ending),
        Input::Run { command } => format!("run {command}"),
        Input::Undo { action, .. } => action.words().into(),
        _ => "A file".into(),
    }
}
