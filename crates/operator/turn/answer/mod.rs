//! The step that asks the model.

mod request;
mod silence;

use std::collections::HashSet;

use self::request::Requester;
use super::agent::Agent;
use super::prompt::Context;
use super::renderer::Renderer;
use super::state::{Next, TurnState};
use crate::history::{Call, Entry};
use crate::models::{Answer, Fault, FaultKind, Usage};
use crate::store::{Change, Spending, StoreError, Tone};
use crate::text::{code_span, random_id};

pub(super) async fn ask_model(agent: &Agent, state: &mut TurnState<'_>) -> Result<Next, StoreError> {
    state.add_opening(&agent.config);
    let Some(model) =
        agent.models.in_use(state.turn.model.as_deref()).and_then(|name| agent.models.named(name))
    else {
        state.forget_unanswered();
        return Ok(fail(state, &no_model(state.renderer())));
    };
    let known = state.context.take();
    let (limit, mut context) = tokio::join!(limit_reached(agent, state), async {
        match known {
            Some(context) => context,
            None => Context::gather(agent, &state.turn, model.room()).await,
        }
    });
    if let Some(why) = limit? {
        return Ok(fail(state, &why));
    }
    let mut requester = Requester {
        agent,
        turn: &state.turn,
        transcript: &mut state.transcript,
        context: &mut context,
        activity: &state.conversation.activity,
        summaries: Vec::new(),
    };
    let answer = requester.ask_with_fallbacks(model).await;
    for (model, usage) in requester.summaries {
        spend(agent, state, model, usage);
    }
    state.context = Some(context);
    Ok(match answer {
        Ok(answer) => accept(agent, state, answer).await,
        Err(fault) => {
            if fault.kind == FaultKind::Rejected {
                // The newest message or results may be what the provider refuses, and would again.
                state.forget_unanswered();
                withhold_newest_results(state);
            }
            if let FaultKind::BadSetting(_) = fault.kind {
                state.forget_unanswered();
            }
            fail(state, &explain(state.renderer(), model.name(), &fault))
        }
    })
}

async fn limit_reached(agent: &Agent, state: &TurnState<'_>) -> Result<Option<String>, StoreError> {
    let limits = &agent.config.agent;
    if state.turn.progress.rounds >= limits.max_tool_iterations.max(1) {
        return Ok(Some(format!(
            "I stopped after {} rounds of tool calls, the limit for one message (`max_tool_iterations`). \
                 Tell me if I should go on.",
            state.turn.progress.rounds
        )));
    }
    let (by_all, by_sender) = agent.store.tokens_used(agent.today(), state.turn.sender.key()).await?;
    let caps = [
        (by_all, limits.tokens_per_day, "The", "tokens_per_day"),
        (by_sender, limits.tokens_per_user_per_day, "Your", "tokens_per_user_per_day"),
    ];
    Ok(caps.into_iter().find_map(|(used, cap, whose, key)| {
        let cap = cap.filter(|&cap| used >= cap)?;
        Some(format!(
            "{whose} daily limit of {cap} tokens is used up (`{key}`). It starts afresh at midnight."
        ))
    }))
}

async fn accept(agent: &Agent, state: &mut TurnState<'_>, answer: Answer) -> Next {
    let Answer { text, mut calls, mut reasoning, cut_off, usage, model } = answer;
    tracing::debug!(model, usage.input, usage.cached, usage.output, "the model answered");
    spend(agent, state, model, usage);
    state.turn.progress.rounds += 1;
    let blank = text.trim().is_empty();
    let words = words_to_show(state, &text, calls.is_empty() || cut_off);
    state.say_at_length(Tone::Answer, &words).await;
    if cut_off {
        let detail = match (calls.is_empty(), blank) {
            (false, _) => " Its tool calls were not run.",
            (true, true) => {
                " If reasoning used up the limit, my owner can raise it or lower `reasoning_effort`."
            }
            (true, false) => "",
        };
        let notice =
            format!("The answer was cut off, at its length limit (`max_tokens`) or by the provider.{detail}");
        state.say(Tone::Failure, &notice);
        (calls, reasoning) = (Vec::new(), None);
    } else if words.is_empty() && calls.is_empty() && !state.is_scheduled() {
        state.say(Tone::Failure, "The model gave an empty answer. Please try again.");
    }
    if blank && calls.is_empty() {
        return state.end_with_note("(no answer)");
    }
    make_ids_unique(state, &mut calls);
    let next = if calls.is_empty() { Next::End } else { Next::Step };
    state.transcript.push(Entry::Assistant { text, calls, reasoning });
    next
}

/// A scheduled turn may still end in silence, so what it says before its calls waits for its last answer.
fn words_to_show(state: &TurnState<'_>, text: &str, is_last: bool) -> String {
    let words = silence::remove(text);
    if words.trim().is_empty() || (state.is_scheduled() && !is_last) {
        return String::new();
    }
    if !state.is_scheduled() {
        return words.into_owned();
    }
    let turn = &state.transcript.entries()[state.transcript.turn_start()..];
    let earlier =
        turn.iter().filter(|entry| !entry.calls().is_empty()).map(|entry| silence::remove(entry.text()));
    earlier.chain([words]).filter(|words| !words.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Some servers give no ids, or the same ones in every answer.
fn make_ids_unique(state: &TurnState<'_>, calls: &mut [Call]) {
    if calls.is_empty() {
        return;
    }
    let mut used: HashSet<_> =
        state.transcript.entries().iter().flat_map(Entry::calls).map(|call| call.id.as_str()).collect();
    for call in calls {
        if call.id.is_empty() || used.contains(call.id.as_str()) {
            call.id = random_id(9);
        }
        used.insert(&call.id);
    }
}

fn spend(agent: &Agent, state: &mut TurnState<'_>, model: String, Usage { input, cached, output }: Usage) {
    let (day, sender) = (agent.today(), state.turn.sender.key());
    state.changes.push(Change::Spent(Spending { day, sender, model, input, cached, output }));
}

fn withhold_newest_results(state: &mut TurnState<'_>) {
    for at in state.transcript.round_start()..state.transcript.entries().len() {
        if let Entry::Tool { call_id, .. } = &state.transcript.entries()[at] {
            let text = "[The result is left out: the provider refused a request that held it.]".into();
            state.transcript.replace(at, Entry::Tool { call_id: call_id.clone(), text });
        }
    }
}

fn fail(state: &mut TurnState<'_>, why: &str) -> Next {
    state.say_failure(why);
    state.end_with_note("(ended without an answer)")
}

fn no_model(renderer: &Renderer) -> String {
    format!(
        "No model is configured, so I can only follow commands (see {}). To set one, run `operator onboard` on my \
         host, add an entry to `model_list` in the config, or set a key such as `ANTHROPIC_API_KEY` or \
         `OPENAI_API_KEY`.",
        renderer.command("help")
    )
}

fn explain(renderer: &Renderer, model: &str, fault: &Fault) -> String {
    let new = renderer.command("new");
    let what = match fault.kind {
        FaultKind::BadKey => "rejected its API key; my owner needs to check `api_key`",
        FaultKind::Exhausted => "is out of credit or quota",
        FaultKind::Overflow => {
            &format!("cannot take this much at once; try {new}, or have my owner lower `context_window`")
        }
        FaultKind::BadSetting(remedy) => &format!("cannot work as it is set up; my owner needs to {remedy}"),
        FaultKind::BadCall => {
            "did not manage a valid tool call; try again, or use a model and server that support tools"
        }
        FaultKind::Passing { retry_after: Some(wait) } if wait.as_secs() > 0 => {
            &format!("is busy; please try again in {} s", wait.as_secs())
        }
        FaultKind::Passing { .. } => "is unavailable; please try again later",
        FaultKind::Rejected => &format!("refused the request. If it keeps doing so, {new} may help"),
    };
    format!("The model {} {what}.\n{}", code_span(model), code_span(&fault.to_string()))
}
