//! The answers of the chat commands that change nothing.

use std::fmt::Write;

use super::parse::{Listing, MENU};
use crate::store::{StoreError, Turn};
use crate::text::code_span;
use crate::turn::agent::Agent;
use crate::turn::renderer::Renderer;
use crate::turn::state::TurnState;

pub(super) fn help(renderer: &Renderer) -> String {
    let mut text =
        "Write to me, and I will answer. I can run commands, work on files in my workspace, read web pages \
                    and set reminders. You can send me files and images.\n"
            .to_owned();
    for Listing { name, description, argument } in MENU {
        let argument = argument.map(|argument| format!(" {}", argument.to_uppercase())).unwrap_or_default();
        let _ = write!(text, "\n- {}: {description}", renderer.command(&format!("{name}{argument}")));
    }
    text
}

pub(super) async fn status(agent: &Agent, state: &TurnState<'_>) -> Result<String, StoreError> {
    let running = agent.store.turn_before(&state.turn).await?;
    let doing = match (running, state.conversation.activity.snapshot().and_then(|snapshot| snapshot.call)) {
        (None, _) => "nothing".into(),
        (Some(_), Some(call)) => code_span(&call),
        (Some(Turn { approval: Some(_), .. }), _) => "a call that waits for approval".into(),
        (Some(_), None) => "an answer from the model".into(),
    };
    Ok(format!(
        "Model: {}\nSandbox: {}\nRunning: {doing}\nMessages waiting: {}\n{}",
        model_in_use(agent, &state.turn),
        agent.gate.confinement().await,
        (agent.store.unfinished_turns(state.conversation.id).await? - 1).max(0),
        usage(agent, &state.turn).await?,
    ))
}

pub(super) async fn usage(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let (by_all, by_sender) = agent.store.tokens_used(agent.today(), turn.sender.key()).await?;
    let of = |cap: Option<u64>| cap.map(|cap| format!(" of {cap}")).unwrap_or_default();
    let limits = &agent.config.agent;
    Ok(format!(
        "Tokens used today: {by_sender}{} by you, {by_all}{} in all.",
        of(limits.tokens_per_user_per_day),
        of(limits.tokens_per_day)
    ))
}

pub(super) fn models(agent: &Agent, turn: &Turn) -> String {
    let names: Vec<_> = agent.models.names().map(code_span).collect();
    let choice = if names.is_empty() { String::new() } else { format!("\nAvailable: {}", names.join(", ")) };
    format!("Model: {}{choice}", model_in_use(agent, turn))
}

fn model_in_use(agent: &Agent, turn: &Turn) -> String {
    agent.models.in_use(turn.model.as_deref()).map_or_else(|| "none is configured".into(), code_span)
}
