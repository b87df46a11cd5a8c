//! The chat commands. None calls the model, and each command's effect is committed together with its answer.

mod parse;
mod reports;

pub(crate) use self::parse::{MENU, parse, queue_for};
use super::agent::Agent;
use super::approval;
use super::state::TurnState;
use crate::store::{Change, Command, Input, StoreError, Tone, TurnId};
use crate::text::{clip, code_span};

/// Returns the turn that has to be interrupted once this step is committed.
pub(super) async fn run(agent: &Agent, state: &mut TurnState<'_>) -> Result<Option<TurnId>, StoreError> {
    let Input::Command(command) = state.turn.input.clone() else { return Ok(None) };
    match command {
        Command::Help => state.say(Tone::Answer, &reports::help(state.renderer())),
        Command::New => {
            state.changes.push(Change::ForgetHistory);
            state.say(Tone::Answer, "Started a fresh history.");
        }
        Command::Stop => return stop(agent, state).await,
        Command::Status => {
            let status = reports::status(agent, state).await?;
            state.say(Tone::Answer, &status);
        }
        Command::Usage => {
            let usage = reports::usage(agent, &state.turn).await?;
            state.say(Tone::Answer, &usage);
        }
        Command::Model { name: None } => state.say(Tone::Answer, &reports::models(agent, &state.turn)),
        Command::Model { name: Some(name) } => switch_model(agent, state, &name),
        Command::Decide { approve, token } => {
            let waiting = agent.store.turn_before(&state.turn).await?;
            if let Err(why) =
                approval::decide(state, &agent.config, waiting.as_ref(), approve, token.as_deref())
            {
                state.say(Tone::Failure, why);
            }
        }
        Command::Decline { why } => state.say(Tone::Failure, &why),
    }
    Ok(None)
}

async fn stop(agent: &Agent, state: &mut TurnState<'_>) -> Result<Option<TurnId>, StoreError> {
    let running = agent.store.turn_to_stop(&state.turn).await?;
    state.changes.extend(running.map(Change::Stop));
    state.say(Tone::Answer, if running.is_some() { "Stopped." } else { "Nothing is running." });
    Ok(running)
}

fn switch_model(agent: &Agent, state: &mut TurnState<'_>, name: &str) {
    let Some(known) = agent.models.names().find(|known| known.eq_ignore_ascii_case(name)) else {
        let (name, models) = (code_span(&clip(name, 100)), reports::models(agent, &state.turn));
        return state.say(Tone::Failure, &format!("There is no model {name}.\n{models}"));
    };
    state.changes.push(Change::Model(Some(known.into())));
    state.say(Tone::Answer, &format!("This conversation now uses {}.", code_span(known)));
}
