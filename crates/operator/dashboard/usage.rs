//! Tokens and cost by day, model and person.

use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::Dashboard;
use super::answer::{Answer, Refusal, respond};

const DEFAULT_DAYS: i16 = 30;
const MAX_DAYS: i16 = 90;

#[derive(Deserialize)]
pub(super) struct Request {
    days: Option<i16>,
}

pub(super) async fn show(
    State(dashboard): State<Dashboard>,
    Query(Request { days }): Query<Request>,
) -> Answer {
    let (count, agent) = (days.unwrap_or(DEFAULT_DAYS), dashboard.agent.get());
    if !(1..=MAX_DAYS).contains(&count) {
        return Err(Refusal::new(StatusCode::BAD_REQUEST, format!("The period is 1 to {MAX_DAYS} days.")));
    }
    let shares = dashboard.store.usage_shares(agent.days_ago(count - 1)).await?;
    respond(move || {
        let mut answer = json!(shares);
        answer["days"] = (0..count).rev().map(|days| agent.days_ago(days)).collect();
        answer
    })
    .await
}
