//! What the owner does. Each action becomes a turn of its conversation, as a chat command does. That turn has the
//! effect, audits it and tells the chat.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use super::answer::{Answer, Refusal, parse};
use super::{Dashboard, conversations, transcript};
use crate::store::{Command, ConversationId, Input, JobId, ProcessId, Store, TurnId, UndoAction, UndoTarget};
use crate::turn::commands::queue_for;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Stop { turn: TurnId },
    Undo { turn: TurnId },
    Approve { token: String },
    Deny { token: String, reason: Option<String> },
    RemoveJob { id: JobId },
    StopProcess { id: ProcessId },
}

pub(super) async fn submit(
    State(Dashboard { agent, store, scheduler, .. }): State<Dashboard>,
    Path(id): Path<ConversationId>,
    body: Bytes,
) -> Answer {
    let action = parse(&body)?;
    let channel = conversations::find(&store, id).await?.address.channel;
    require(
        agent.get().config.channel(&channel).is_some(),
        &format!("This gateway does not serve the channel {channel}, so it cannot act in this conversation."),
    )?;
    let input = input_for(&store, id, action).await?;
    let queue = queue_for(&input);
    // The wake-up must follow the commit even if the browser hangs up.
    let admitted = tokio::spawn(async move {
        store.admit_from_dashboard(id, queue, input).await.map(|()| scheduler.wake(id, &channel, queue))
    });
    admitted.await.map_err(Refusal::unavailable)??;
    Ok((StatusCode::ACCEPTED, Json(json!({}))).into_response())
}

/// The turn checks all of this again. Checking here too lets the page say why nothing will happen.
async fn input_for(store: &Store, conversation: ConversationId, action: Action) -> Result<Input, Refusal> {
    Ok(Input::Command(match action {
        Action::Undo { turn } => {
            let sender = transcript::sender_of(store, conversation, turn).await?;
            return Ok(Input::Undo { action: UndoAction::Undo, target: Some(UndoTarget { turn, sender }) });
        }
        Action::Stop { turn } => {
            let queued = store.queued_turns(conversation).await?;
            require(queued.iter().any(|each| each.id == turn), "That turn has ended already.")?;
            Command::StopTurn { id: turn }
        }
        Action::Approve { token } => decision(store, conversation, true, token, None).await?,
        Action::Deny { token, reason } => decision(store, conversation, false, token, reason).await?,
        Action::RemoveJob { id } => {
            let jobs = store.jobs(Some(conversation)).await?;
            require(jobs.iter().any(|job| job.id == id), "That schedule has ended already.")?;
            Command::RemoveJob { id }
        }
        Action::StopProcess { id } => {
            let process = store.process(conversation, id).await?;
            require(
                process.is_some_and(|process| process.ending.is_none()),
                "That command has ended already.",
            )?;
            Command::StopProcess { id }
        }
    }))
}

async fn decision(
    store: &Store,
    conversation: ConversationId,
    approve: bool,
    token: String,
    reason: Option<String>,
) -> Result<Command, Refusal> {
    let pending = store.pending_approvals(Some(conversation), TurnId::default(), 1).await?;
    require(
        pending.iter().any(|approval| approval.token == token),
        "That request was answered already, was cancelled, or has expired.",
    )?;
    let reason = reason.map(|reason| reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    Ok(Command::Decide { approve, token: Some(token), reason })
}

fn require(holds: bool, why_not: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::new(StatusCode::CONFLICT, why_not)) }
}
