//! The owner's page and the routes behind it. Commands can reach this port, so all but the page's files need a token.
//!
//! Lists come from the store's second connection, so they hold up no chat. Every action is a turn, so it works on any
//! gateway. `page/types.d.ts` has the shapes of the answers.

mod actions;
mod answer;
mod approvals;
mod audit;
mod conversations;
mod files;
mod jobs;
mod overview;
mod session;
mod transcript;
mod usage;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::{any, get, post};
use axum::{Router, middleware};
use futures_util::future::BoxFuture;
use serde_json::Value;

use self::answer::Refusal;
pub(crate) use self::session::{new_code, sign_out_all};
use crate::scheduler::Scheduler;
use crate::store::Store;
use crate::turn::CurrentAgent;

const MAX_BODY_BYTES: usize = 16 << 10;
/// How many items of a list one answer holds.
const PAGE: u32 = 30;

#[derive(Clone)]
pub(crate) struct Dashboard {
    pub(crate) agent: CurrentAgent,
    pub(crate) store: Store,
    pub(crate) scheduler: Arc<Scheduler>,
    /// What `operator status --json` prints.
    pub(crate) status: Arc<dyn Fn() -> BoxFuture<'static, Value> + Send + Sync>,
}

pub(crate) fn routes(dashboard: Dashboard) -> Router {
    let unknown = || any(async || Refusal::new(StatusCode::NOT_FOUND, "There is no such route."));
    Router::new()
        .route(session::ROUTE, post(session::begin).delete(session::end))
        .route("/api/dashboard/overview", get(overview::show))
        .route("/api/dashboard/conversations", get(conversations::list))
        .route("/api/dashboard/conversations/{id}", get(transcript::show))
        .route("/api/dashboard/conversations/{id}/turns/{turn}/changes", get(transcript::changes))
        .route("/api/dashboard/conversations/{id}/actions", post(actions::submit))
        .route("/api/dashboard/approvals", get(approvals::list))
        .route("/api/dashboard/approvals/count", get(approvals::count))
        .route("/api/dashboard/usage", get(usage::show))
        .route("/api/dashboard/audit", get(audit::list))
        .route("/api/dashboard/jobs", get(jobs::schedules))
        .route("/api/dashboard/processes", get(jobs::processes))
        .route("/api/dashboard/", unknown())
        .route("/api/dashboard/{*rest}", unknown())
        .route_layer(middleware::from_fn_with_state(dashboard.clone(), session::require_token))
        .route("/dashboard", get(async || Redirect::temporary("dashboard/")))
        .route("/dashboard/", get(files::serve))
        .route("/dashboard/{*file}", get(files::serve))
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(middleware::map_response(files::protect))
        .with_state(dashboard)
}
