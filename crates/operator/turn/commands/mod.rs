//! The chat commands. None calls the model, and each command's effect is committed together with its answer.

mod audit;
mod parse;
mod reports;

pub(crate) use self::parse::{MENU, parse, queue_for};
use super::agent::Agent;
use super::state::TurnState;
use super::{approval, processes};
use crate::config::redact;
use crate::store::{Change, Command, Input, JobId, StoreError, Tone, TurnId};
use crate::text::{clip, code_span};
use crate::tools::process;

/// Returns the turn that has to be interrupted once this step is committed.
pub(super) async fn run(agent: &Agent, state: &mut TurnState<'_>) -> Result<Option<TurnId>, StoreError> {
    let Input::Command(command) = state.turn.input.clone() else { return Ok(None) };
    let (mut stopped, mut asked) = (None, None);
    match command {
        Command::Help => state.say(Tone::Answer, &reports::help(&agent.config, state.renderer())),
        Command::New => {
            state.changes.push(Change::ClearHistory);
            state.say(Tone::Answer, "Started a fresh history.");
        }
        Command::Stop => stopped = stop(agent, state).await?,
        Command::StopTurn { id } => stopped = stop_turn(agent, state, id).await?,
        Command::RemoveJob { id } => remove_job(agent, state, id).await?,
        Command::StopProcess { id } => processes::stop(agent, state, id).await?,
        Command::Processes => {
            let running = agent.store.running_processes(Some(state.turn.conversation)).await?;
            state.say(Tone::Answer, &process::list(&running));
        }
        Command::Forget => {
            state.changes.push(Change::Forget);
            state.say(
                Tone::Answer,
                "I have deleted this conversation's history. Any other threads keep theirs, and files and \
                 memory in the workspace stay.",
            );
        }
        Command::Status => {
            let status = reports::status(agent, state).await?;
            state.say(Tone::Answer, &status);
        }
        Command::Usage => {
            let usage = reports::usage(agent, &state.turn).await?;
            state.say(Tone::Answer, &usage);
        }
        Command::Jobs => {
            let jobs = reports::jobs(agent, &state.turn).await?;
            state.say_at_length(Tone::Answer, &jobs).await;
        }
        Command::Model { name: None } => state.say(Tone::Answer, &reports::models(agent, &state.turn)),
        Command::Model { name: Some(name) } => switch_model(agent, state, &name),
        Command::Decide { approve, token, reason } => {
            let waiting = agent.store.turn_before(&state.turn).await?;
            if let Err(why) =
                approval::decide(state, &agent.config, waiting.as_ref(), approve, token.as_deref(), reason)
            {
                state.say(Tone::Failure, why);
            }
            asked = waiting.and_then(|turn| turn.approval).filter(|it| Some(&it.token) == token.as_ref());
        }
        Command::RemindOfApproval => {
            let waiting = agent.store.turn_before(&state.turn).await?;
            approval::remind(state, waiting.as_ref());
        }
        Command::AnnounceJob { message } => state.say(Tone::Notice, &format!("Reminder: {message}")),
        Command::Decline { why } => state.say(Tone::Failure, &why),
    }
    if state.turn.sender.is_dashboard() {
        audit::add_record(state, asked.as_ref());
    }
    Ok(stopped)
}

async fn stop_turn(
    agent: &Agent,
    state: &mut TurnState<'_>,
    id: TurnId,
) -> Result<Option<TurnId>, StoreError> {
    let queued = agent.store.queued_turns(state.turn.conversation).await?;
    let position = queued.iter().position(|turn| turn.id == id);
    match position {
        None => state.say(Tone::Failure, "Nothing was stopped, since that turn had ended."),
        Some(0) => {
            state.changes.push(Change::Stop(id));
            state.say(Tone::Answer, "Stopped.");
        }
        Some(at) => {
            state.changes.push(Change::DropTurn(id));
            let what = code_span(&reports::summary(&queued[at].input));
            state.say(Tone::Answer, &format!("Dropped the waiting message {what}."));
        }
    }
    Ok((position == Some(0)).then_some(id))
}

async fn remove_job(agent: &Agent, state: &mut TurnState<'_>, id: JobId) -> Result<(), StoreError> {
    let jobs = agent.store.jobs(Some(state.turn.conversation)).await?;
    match jobs.iter().find(|job| job.id == id) {
        Some(job) => {
            state.changes.push(Change::RemoveJob(id));
            let message = code_span(&clip(&redact(&job.message), 200));
            state.say(Tone::Answer, &format!("Removed the scheduled job {id}, {message}."));
        }
        None => state.say(Tone::Failure, &format!("There is no job {id} in this chat.")),
    }
    Ok(())
}

async fn stop(agent: &Agent, state: &mut TurnState<'_>) -> Result<Option<TurnId>, StoreError> {
    let mut queued = agent.store.queued_turns(state.turn.conversation).await?;
    queued.retain(|turn| turn.id < state.turn.id);
    let Some(at) = queued.iter().position(|turn| !matches!(turn.input, Input::Command(_))) else {
        state.say(Tone::Answer, "Nothing is running.");
        return Ok(None);
    };
    let own = queued[at + 1..].iter().filter(|turn| turn.was_sent_by(&state.turn.sender.id));
    let dropped: Vec<_> = own.map(|turn| Change::DropTurn(turn.id)).collect();
    let answer = match dropped.len() {
        0 => "Stopped.".into(),
        1 => "Stopped, and dropped your 1 waiting message.".into(),
        count => format!("Stopped, and dropped your {count} waiting messages."),
    };
    state.say(Tone::Answer, &answer);
    state.changes.extend(dropped.into_iter().chain([Change::Stop(queued[at].id)]));
    Ok(Some(queued[at].id))
}

fn switch_model(agent: &Agent, state: &mut TurnState<'_>, name: &str) {
    let Some(known) = agent.models.names().find(|known| known.eq_ignore_ascii_case(name)) else {
        let (name, models) = (code_span(&clip(name, 100)), reports::models(agent, &state.turn));
        return state.say(Tone::Failure, &format!("There is no model {name}.\n{models}"));
    };
    state.changes.push(Change::Model(Some(known.into())));
    state.say(Tone::Answer, &format!("This conversation now uses {}.", code_span(known)));
}
