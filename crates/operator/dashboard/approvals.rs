//! The calls that wait for a decision.

use axum::extract::{Query, State};
use serde_json::{Value, json};

use super::answer::{Answer, Position, page, respond};
use super::{Dashboard, PAGE};
use crate::store::{PendingApproval, TurnId};
use crate::text::reveal;
use crate::tools::Plan;

pub(super) async fn list(
    State(dashboard): State<Dashboard>,
    Query(Position { from }): Query<Position<TurnId>>,
) -> Answer {
    let pending = dashboard.store.pending_approvals(None, from.unwrap_or_default(), PAGE).await?;
    respond(move || page(&pending, |last| last.turn.to_string(), show)).await
}

pub(super) async fn count(State(dashboard): State<Dashboard>) -> Answer {
    let count = dashboard.store.count_pending_approvals().await?;
    respond(move || count.into()).await
}

/// The call is whole and has the chat's wording, since this is what the owner agrees to.
pub(super) fn show(approval: &PendingApproval) -> Value {
    let plan = serde_json::from_str::<Plan>(&approval.plan).ok();
    json!({
        "token": approval.token,
        "conversation": approval.conversation,
        "address": approval.address.to_string(),
        "person": approval.sender.label(),
        "tool": plan.as_ref().map_or("an unknown tool", Plan::tool),
        "verbatim": reveal(&plan.as_ref().map_or_else(|| approval.plan.clone(), Plan::describe)),
        "why": approval.why,
        "rule": approval.rule,
        "asked_at": approval.asked_at,
        "expires_at": approval.expires_at,
    })
}
