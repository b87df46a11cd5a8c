//! The audit trail. Its rows were masked when they were stored.

use axum::extract::{Query, State};
use serde_json::{Value, json};

use super::answer::{Answer, respond, subject};
use super::{Dashboard, PAGE};
use crate::store::{AuditRecord, AuditSearch};
use crate::text::reveal;

pub(super) async fn list(State(dashboard): State<Dashboard>, Query(search): Query<AuditSearch>) -> Answer {
    let page = dashboard.store.search_audit(search, PAGE).await?;
    respond(move || {
        json!({"items": page.items.iter().map(show).collect::<Value>(), "next": page.next.map(|next| next.to_string())})
    })
    .await
}

fn show(record: &AuditRecord) -> Value {
    let arguments = serde_json::from_str::<Value>(&record.arguments);
    json!({
        "id": record.id,
        "at": record.at,
        "sender": record.sender,
        "conversation": record.conversation,
        "tool": record.tool,
        "command": subject(&record.arguments),
        "arguments": reveal(&arguments.map_or_else(|_| record.arguments.clone(), |parsed| format!("{parsed:#}"))),
        "verdict": record.verdict,
        "rule": record.rule,
        "approver": record.approver,
        "profile": record.profile,
        "outcome": record.outcome,
    })
}
