//! The step that asks the model.

mod bill;
mod failure;
mod limits;
mod request;
mod silence;

use std::collections::HashSet;

use self::bill::Bill;
use self::limits::Allowance;
use self::request::Requester;
use super::agent::Agent;
use super::prompt::Context;
use super::state::{Next, TurnState};
use crate::history::{Call, Entry};
use crate::models::{Answer, FaultKind};
use crate::store::{self, Change, StoreError, Tone, Utterance};
use crate::text::random_id;

/// What the history says after an answer that was cut off, so that the model can go on when it is asked to.
const CUT_OFF: &str = "\n[This answer was cut off at its length limit.]";
const CUT_OFF_WITH_CALLS: &str = "\n[This answer was cut off at its length limit, so its tool calls were not run. Work in smaller pieces.]";

pub(super) async fn ask_model(agent: &Agent, state: &mut TurnState<'_>) -> Result<Next, StoreError> {
    state.add_opening(&agent.config);
    let Some(model) =
        agent.models.in_use(state.turn.model.as_deref()).and_then(|name| agent.models.named(name))
    else {
        state.forget_unanswered();
        return Ok(fail(state, &failure::no_model(state.renderer())));
    };
    let known = state.context.take();
    let (allowance, mut context) = tokio::join!(Allowance::load(agent, &state.turn), async {
        match known {
            Some(context) => context,
            None => Context::gather(agent, &state.turn, model.room()).await,
        }
    });
    let mut allowance = allowance?;
    if let Some(next) = allowance.enforce(agent, state).await {
        return Ok(next);
    }
    let mut requester = Requester {
        agent,
        turn: &state.turn,
        transcript: &mut state.transcript,
        context: &mut context,
        activity: &state.conversation.activity,
    };
    let bill = Bill::new(agent, &state.turn);
    let answer = bill.meter.measure(requester.ask_with_fallbacks(model)).await;
    for spending in bill.take() {
        allowance.spend(state, spending);
    }
    state.context = Some(context);
    Ok(match answer {
        Ok(answer) => {
            let next = accept(state, answer).await;
            allowance.warn(agent, state).await;
            next
        }
        Err(fault) => {
            if fault.kind == FaultKind::Rejected {
                // The newest message or results may be what the provider refuses, and would again.
                state.forget_unanswered();
                withhold_newest_results(state);
            }
            if let FaultKind::BadSetting(_) = fault.kind {
                state.forget_unanswered();
            }
            fail(state, &failure::explain(state.renderer(), model.name(), &fault))
        }
    })
}

async fn accept(state: &mut TurnState<'_>, answer: Answer) -> Next {
    let Answer { mut text, mut calls, mut reasoning, cut_off, .. } = answer;
    state.turn.progress.rounds += 1;
    let blank = text.trim().is_empty();
    let words = words_to_show(state, &text, calls.is_empty() || cut_off);
    state.say_at_length(Tone::Answer, &words).await;
    if !words.is_empty() {
        state.changes.push(Change::Said(Utterance { at: store::now(), speaker: None, text: words.clone() }));
    }
    if cut_off {
        state.say(Tone::Failure, &failure::cut_off(blank, !calls.is_empty()));
        text += if calls.is_empty() { CUT_OFF } else { CUT_OFF_WITH_CALLS };
        (calls, reasoning) = (Vec::new(), None);
    } else if words.is_empty() && calls.is_empty() && !state.turn.may_be_silent() {
        state.say(Tone::Failure, "The model gave an empty answer. Please try again.");
    }
    if blank && calls.is_empty() && !cut_off {
        return state.end_with_note("(no answer)");
    }
    make_ids_unique(state, &mut calls);
    let next = if calls.is_empty() { Next::End } else { Next::Step };
    state.transcript.push(Entry::Assistant { text, calls, reasoning });
    next
}

/// If a turn may still end in silence, what it says before its calls waits for its last answer.
fn words_to_show(state: &TurnState<'_>, text: &str, is_last: bool) -> String {
    let words = silence::remove(text);
    if words.trim().is_empty() || (state.turn.may_be_silent() && !is_last) {
        return String::new();
    }
    if !state.turn.may_be_silent() {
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

fn withhold_newest_results(state: &mut TurnState<'_>) {
    for at in state.transcript.round_start()..state.transcript.entries().len() {
        if let Entry::Tool { call_id, .. } = &state.transcript.entries()[at] {
            let text = "[The result is left out: the provider refused a request that held it.]".into();
            state.transcript.replace(at, Entry::result(call_id.clone(), text));
        }
    }
}

fn fail(state: &mut TurnState<'_>, why: &str) -> Next {
    state.say_failure(why);
    state.end_with_note("(ended without an answer)")
}
