//! The answers of the chat commands that change nothing.

use std::fmt::{Display, Write};

use super::parse::{Listing, MENU};
use crate::config::{Config, redact};
use crate::store::{Input, StoreError, Totals, Turn, Used};
use crate::text::{clip, code_span};
use crate::tools::{self, describe_job};
use crate::turn::activity::Snapshot;
use crate::turn::agent::Agent;
use crate::turn::renderer::Renderer;
use crate::turn::state::TurnState;
use crate::turn::{compaction, processes};

const MAX_WAITING_SHOWN: usize = 5;
const MAX_JOB_BYTES: usize = 400;

/// What `help` says of each of these tools, if it is turned on.
const ABILITIES: [(&str, &str); 4] = [
    ("exec", "run commands"),
    ("read_file", "work on files in my workspace"),
    ("web_fetch", "read web pages"),
    ("cron", "set reminders"),
];

pub(super) fn help(config: &Config, renderer: &Renderer) -> String {
    let offered = tools::offered(config);
    let is_on = |tool: &str| offered.iter().any(|spec| spec.name == tool);
    let abilities: Vec<_> =
        ABILITIES.iter().filter(|(tool, _)| is_on(tool)).map(|(_, words)| *words).collect();
    let abilities = match &abilities[..] {
        [] => String::new(),
        [only] => format!(" I can {only}."),
        [others @ .., last] => format!(" I can {} and {last}.", others.join(", ")),
    };
    let mut text = format!(
        "Write to me, and I will answer.{abilities} You can send me files and images. If I am going wrong, just \
         say so while I work.\n"
    );
    let is_usable = |command: &&Listing| is_on("exec") || !matches!(command.name, "run" | "ps");
    for Listing { name, description, argument } in MENU.iter().filter(is_usable) {
        let argument = match argument {
            None => String::new(),
            // This word is typed as it is.
            Some("all") => " [all]".into(),
            Some(placeholder) => format!(" {}", placeholder.to_uppercase()),
        };
        let _ = write!(text, "\n- {}: {description}", renderer.command(&format!("{name}{argument}")));
    }
    text
}

pub(super) async fn status(agent: &Agent, state: &TurnState<'_>) -> Result<String, StoreError> {
    let running = agent.store.turn_before(&state.turn).await?;
    let doing = match (running, state.conversation.activity.snapshot()) {
        (None, _) => "nothing".into(),
        (Some(turn), Some(Snapshot { call: Some(call), elapsed, .. })) => {
            let last_lines = processes::last_lines(agent, &turn).await;
            format!("{}, for {} s{last_lines}", code_span(&call), elapsed.as_secs())
        }
        (Some(Turn { approval: Some(_), .. }), _) => "a call that waits for approval".into(),
        _ => "an answer from the model".into(),
    };
    let queued = agent.store.queued_turns(state.turn.conversation).await?;
    let waiting = queued.get(1..).unwrap_or_default();
    let listed: String = waiting
        .iter()
        .take(MAX_WAITING_SHOWN)
        .map(|turn| format!("\n- {}", code_span(&summary(&turn.input))))
        .collect();
    Ok(format!(
        "Model: {}\nSandbox: {}\nContext: {}\n{}\nRunning: {doing}\nMessages waiting: {}{listed}",
        model_in_use(agent, &state.turn),
        agent.gate.confinement().await,
        context_use(agent, &state.turn).await?,
        usage_today(agent, &state.turn).await?,
        waiting.len(),
    ))
}

pub(super) fn summary(input: &Input) -> String {
    match input {
        Input::Message { text, .. }
        | Input::Scheduled { message: text, .. }
        | Input::Run { command: text }
            if !text.is_empty() =>
        {
            clip(&redact(text), 60).into()
        }
        Input::ProcessEnded(end) => format!("the end of process {}", end.id),
        Input::Undo { action, .. } => action.words().into(),
        Input::Command(_) => "a chat command".into(),
        _ => "a file".into(),
    }
}

async fn context_use(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let entries: Vec<_> =
        agent.store.history(turn.conversation).await?.into_iter().map(|(_, entry)| entry).collect();
    let tokens = compaction::size(&entries);
    Ok(match agent.models.in_use(turn.model.as_deref()).and_then(|name| agent.models.named(name)) {
        Some(model) => format!(
            "about {}% full ({tokens} of {} tokens)",
            tokens * 100 / model.room().max(1),
            model.room()
        ),
        None => format!("about {tokens} tokens"),
    })
}

pub(super) async fn usage(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let month = agent.store.totals((agent.days_ago(29), agent.today()), turn.sender.key()).await?;
    let Totals { by_all, by_sender } = month;
    Ok(format!(
        "{}\nIn the last 30 days: {} by you, {} in all.{}",
        usage_today(agent, turn).await?,
        by_sender.tokens,
        by_all.tokens,
        cost(by_sender, by_all, None),
    ))
}

async fn usage_today(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let Totals { by_all, by_sender } =
        agent.store.totals((agent.today(), agent.today()), turn.sender.key()).await?;
    let limits = &agent.config.agent;
    Ok(format!(
        "Tokens used today: {}{} by you, {}{} in all.{}",
        by_sender.tokens,
        of(limits.tokens_per_user_per_day),
        by_all.tokens,
        of(limits.tokens_per_day),
        cost(by_sender, by_all, limits.cost_per_day),
    ))
}

/// Empty where no model has a price.
fn cost(by_sender: Used, by_all: Used, cap: Option<f64>) -> String {
    if by_all.cost == 0.0 && cap.is_none() {
        return String::new();
    }
    let amount = |cost: f64| format!("{cost:.*}", if cost < 1.0 { 4 } else { 2 });
    format!(" Cost: {} by you, {}{} in all.", amount(by_sender.cost), amount(by_all.cost), of(cap))
}

fn of(cap: Option<impl Display>) -> String {
    cap.map(|cap| format!(" of {cap}")).unwrap_or_default()
}

pub(super) async fn jobs(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let jobs = agent.store.jobs(Some(turn.conversation)).await?;
    let line = |job| {
        let description = describe_job(job, &agent.config.agent.timezone);
        format!("- {}\n", code_span(&clip(&redact(&description), MAX_JOB_BYTES)))
    };
    Ok(if jobs.is_empty() {
        "No jobs are scheduled in this chat.".into()
    } else {
        jobs.iter().map(line).collect()
    })
}

pub(super) fn models(agent: &Agent, turn: &Turn) -> String {
    let names: Vec<_> = agent.models.names().map(code_span).collect();
    let choice = if names.is_empty() { String::new() } else { format!("\nAvailable: {}", names.join(", ")) };
    format!("Model: {}{choice}", model_in_use(agent, turn))
}

fn model_in_use(agent: &Agent, turn: &Turn) -> String {
    agent.models.in_use(turn.model.as_deref()).map_or_else(|| "none is configured".into(), code_span)
}
