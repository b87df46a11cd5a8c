//! Schedules and background commands.

use axum::extract::{Query, State};
use serde_json::json;

use super::answer::{Answer, Position, command, page, respond, words};
use super::{Dashboard, PAGE};
use crate::store::{Job, JobId, ProcessId, ProcessRecord};

const MAX_MESSAGE_BYTES: usize = 1000;

pub(super) async fn schedules(
    State(dashboard): State<Dashboard>,
    Query(Position { from }): Query<Position<JobId>>,
) -> Answer {
    let jobs = dashboard.store.job_page(from.unwrap_or_default(), PAGE).await?;
    let show = |job: &Job| {
        json!({
            "id": job.id,
            "conversation": job.conversation,
            "address": job.address.to_string(),
            "person": job.creator.label(),
            "message": words(&job.message, MAX_MESSAGE_BYTES),
            "command": job.command.as_deref().map(command),
            "repeat": job.repeat,
            "timezone": job.timezone,
            "due_at": job.due_at,
        })
    };
    respond(move || page(&jobs, |last| last.id.to_string(), show)).await
}

pub(super) async fn processes(
    State(dashboard): State<Dashboard>,
    Query(Position { from }): Query<Position<ProcessId>>,
) -> Answer {
    let processes = dashboard.store.process_page(from.unwrap_or_default(), PAGE).await?;
    let show = |process: &ProcessRecord| {
        json!({
            "id": process.id,
            "conversation": process.conversation,
            "address": process.address.to_string(),
            "person": process.creator.label(),
            "command": command(&process.command),
            "started_at": process.started_at,
        })
    };
    respond(move || page(&processes, |last| last.id.to_string(), show)).await
}
