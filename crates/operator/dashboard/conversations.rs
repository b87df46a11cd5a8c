//! The list of conversations, and its search.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Refusal, page, respond, words};
use super::{Dashboard, PAGE};
use crate::gate::mask_secrets;
use crate::store::{ConversationId, ConversationSummary, Found, Store};
use crate::text::clip;

const MAX_SEARCH_CHARS: usize = 200;
const PREVIEW_BYTES: usize = 300;
/// How much is shown before a match. It is little, so that a phone shows the match too.
const LEAD_BYTES: usize = 24;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Request {
    search: String,
    from: Option<String>,
}

pub(super) async fn list(
    State(Dashboard { store, .. }): State<Dashboard>,
    Query(request): Query<Request>,
) -> Answer {
    if !request.search.is_empty() {
        let from = request.from.map(|from| from.parse().map_err(|_| bad_position())).transpose()?;
        return search(&store, &request.search, from).await;
    }
    let parse = |from: String| {
        let (at, id) = from.split_once('.')?;
        Some((at.parse().ok()?, id.parse().ok()?))
    };
    let before = request.from.map(|from| parse(from).ok_or_else(bad_position)).transpose()?;
    let found = store.conversation_page(before, PAGE).await?;
    respond(move || page(&found, |last| format!("{}.{}", last.active_at, last.id), summary)).await
}

async fn search(store: &Store, text: &str, from: Option<i64>) -> Answer {
    let too_long = || {
        Refusal::new(StatusCode::BAD_REQUEST, format!("A search takes up to {MAX_SEARCH_CHARS} characters."))
    };
    if text.chars().count() > MAX_SEARCH_CHARS {
        return Err(too_long());
    }
    let pattern =
        RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(|_| too_long())?;
    let wanted = pattern.clone();
    // The second match keeps a search from revealing what is masked.
    let matches = move |text: &str| wanted.is_match(text) && wanted.is_match(&mask_secrets(text, false));
    let found = store.search_conversations(matches, from, PAGE as usize).await?;
    respond(move || {
        let items: Value = found.items.iter().map(|found| hit(found, &pattern)).collect();
        json!({"items": items, "next": found.next.map(|next| next.to_string())})
    })
    .await
}

fn hit(found: &Found, pattern: &Regex) -> Value {
    let text = mask_secrets(&found.text, false);
    let start =
        text.floor_char_boundary(pattern.find(&text).map_or(0, |it| it.start()).saturating_sub(LEAD_BYTES));
    let mut item = summary(&found.conversation);
    item["text"] =
        format!("{}{}", if start > 0 { "…" } else { "" }, clip(&text[start..], PREVIEW_BYTES)).into();
    item["entry"] = found.entry.into();
    item["at"] = found.at.into();
    item
}

pub(super) fn summary(conversation: &ConversationSummary) -> Value {
    json!({
        "id": conversation.id,
        "address": conversation.address.to_string(),
        "place": conversation.place,
        "at": conversation.active_at,
        "person": conversation.person,
        "text": conversation.last_words.as_deref().map(|text| words(text, PREVIEW_BYTES)),
        "entry": null,
    })
}

pub(super) async fn find(store: &Store, id: ConversationId) -> Result<ConversationSummary, Refusal> {
    let found = store.find_conversation(id.to_string()).await?;
    found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("There is no conversation {id}.")))
}

fn bad_position() -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, "`from` is not the `next` of an earlier page.")
}
