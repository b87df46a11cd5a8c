//! The gateway's port. Sandboxed commands can reach it, so without a token it tells states and counts, and
//! nothing else.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::gateway::Gateway;
use super::status::Status;
use crate::chat::Health;
use crate::dashboard::{self, Dashboard};
use crate::http::Server;
use crate::{metrics, worker};

/// Never returns.
pub(super) async fn serve(gateway: Arc<Gateway>, listener: TcpListener) {
    Server::default().serve(listener, routes(&gateway)).await;
}

fn routes(gateway: &Arc<Gateway>) -> Router {
    let current = Arc::clone(gateway);
    Router::new()
        .route("/health", get(async || Json(json!({"status": "ok"}))))
        .route("/ready", get(ready))
        .route("/metrics", get(prometheus))
        .with_state(Arc::clone(gateway))
        .merge(dashboard::routes(dashboard_of(gateway)))
        .merge(worker::api_routes(move || {
            let agent = current.agent.get();
            (Arc::clone(&agent.config), Arc::clone(&agent.gate))
        }))
}

fn dashboard_of(gateway: &Arc<Gateway>) -> Dashboard {
    let (current, started) = (Arc::clone(gateway), Instant::now());
    Dashboard {
        agent: gateway.agent.clone(),
        store: gateway.store.clone(),
        scheduler: Arc::clone(&gateway.scheduler),
        status: Arc::new(move || {
            let gateway = Arc::clone(&current);
            Box::pin(async move { json!(Status::of(&gateway, started).await) })
        }),
    }
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let channels: Value = gateway
        .connections
        .all()
        .iter()
        .map(|connection| (connection.name.clone(), connection.health().name()))
        .collect();
    let store = if gateway.store.is_writable() { "writable" } else { "failing" };
    let status = if gateway.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({"ready": status.is_success(), "channels": channels, "store": store})))
}

async fn prometheus(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let mut text = String::new();
    let mut family = |name: &str, kind: &str, help: &str, samples: &[(String, u64)]| {
        let _ = writeln!(text, "# HELP operator_{name} {help}\n# TYPE operator_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "operator_{name}{labels} {value}");
        }
    };
    let one = |value: u64| [(String::new(), value)];
    for counter in metrics::ALL {
        family(counter.name, "counter", counter.help, &one(counter.get()));
    }
    let connections = gateway.connections.all();
    let connected = connections.iter().map(|connection| {
        (format!("{{channel=\"{}\"}}", connection.name), (connection.health() == Health::Connected).into())
    });
    family("channel_connected", "gauge", "Whether the channel is connected.", &connected.collect::<Vec<_>>());
    family(
        "store_writable",
        "gauge",
        "Whether the last commit worked.",
        &one(gateway.store.is_writable().into()),
    );
    family(
        "busy_conversations",
        "gauge",
        "Conversations with a turn or a reply under way.",
        &one(gateway.scheduler.busy_conversations() as u64),
    );
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text)
}
