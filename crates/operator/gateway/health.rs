//! The gateway's port. Sandboxed commands can reach it, so it tells states and counts, and nothing else.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Gateway;
use super::link::Health;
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
        .merge(worker::api_routes(move || {
            let agent = current.agent();
            (Arc::clone(&agent.config), Arc::clone(&agent.gate))
        }))
}

impl Gateway {
    pub(super) fn is_ready(&self) -> bool {
        !self.is_closing()
            && !self.links.is_empty()
            && self.store.is_writable()
            && self.links.iter().all(|link| link.health() == Health::Connected)
    }
}

async fn ready(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let channels: Value =
        gateway.all_links().iter().map(|link| (link.name.clone(), link.health().name())).collect();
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
    let links = gateway.all_links();
    let connected = links
        .iter()
        .map(|link| (format!("{{channel=\"{}\"}}", link.name), (link.health() == Health::Connected).into()));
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
        &one(gateway.lanes.count() as u64),
    );
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text)
}
