//! One conversation: what is stored of it, what is under way in it, and what its turns did to the files.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Refusal, command, respond, words};
use super::{Dashboard, approvals, conversations, overview};
use crate::gate::mask_secrets;
use crate::store::{ConversationId, Person, Span, Store, TranscriptEntry, TurnId};

const ENTRIES: u32 = 60;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Lets a secret that crosses the limit be recognised before it is cut.
const MASKING_MARGIN: usize = 4 << 10;

#[derive(Deserialize)]
pub(super) struct Request {
    before: Option<i64>,
    after: Option<i64>,
}

pub(super) async fn show(
    State(Dashboard { store, scheduler, .. }): State<Dashboard>,
    Path(id): Path<ConversationId>,
    Query(Request { before, after }): Query<Request>,
) -> Answer {
    let conversation = conversations::find(&store, id).await?;
    let span = after.map_or(Span::Before(before.unwrap_or(i64::MAX)), Span::After);
    let mut entries =
        store.transcript_page(id, span, ENTRIES + 1, Some(MAX_TEXT_BYTES + MASKING_MARGIN)).await?;
    let has_more = entries.len() > ENTRIES as usize;
    if has_more {
        entries.remove(if after.is_some() { entries.len() - 1 } else { 0 });
    }
    let turns = store.open_turns(Some(id)).await?;
    let pending = store.pending_approvals(Some(id), TurnId::default(), 1).await?;
    // Only the gateway that runs the turn has this.
    let writing = scheduler.activity(id).and_then(|activity| activity.text);
    respond(move || {
        json!({
            "conversation": conversations::summary(&conversation),
            "entries": entries.into_iter().map(masked).collect::<Vec<_>>(),
            "has_more": has_more,
            "work": turns.iter().map(overview::work).collect::<Value>(),
            "approvals": pending.iter().map(approvals::show).collect::<Value>(),
            "writing": writing.map(|text| words(without_unfinished_url(&text), MAX_TEXT_BYTES)),
        })
    })
    .await
}

/// A URL's password is recognised only by the `@` after it.
fn without_unfinished_url(text: &str) -> &str {
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    if last_word.contains("://") { &text[..text.len() - last_word.len()] } else { text }
}

/// A call's details were masked when they were stored.
fn masked(entry: TranscriptEntry) -> TranscriptEntry {
    let text = if entry.call.is_some() { command(&entry.text) } else { words(&entry.text, MAX_TEXT_BYTES) };
    TranscriptEntry { text, ..entry }
}

pub(super) async fn changes(
    State(Dashboard { agent, store, .. }): State<Dashboard>,
    Path((id, turn)): Path<(ConversationId, TurnId)>,
) -> Answer {
    let address = conversations::find(&store, id).await?.address;
    let (sender, agent) = (sender_of(&store, id, turn).await?, agent.get());
    let changes = agent.gate.workspaces.unjudged_reader(&sender).changes(&address, turn).await;
    let mut changes = changes.map_err(|failure| Refusal::unavailable(failure.message))?;
    respond(move || {
        if let Some(changes) = &mut changes {
            changes.diff = mask_secrets(&changes.diff, false);
        }
        json!(changes)
    })
    .await
}

pub(super) async fn sender_of(store: &Store, id: ConversationId, turn: TurnId) -> Result<Person, Refusal> {
    let sender = store.sender_of_finished(id, turn).await?;
    sender.ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, "That turn has not ended, or is no longer on record.")
    })
}
