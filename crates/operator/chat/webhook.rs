//! The port for platforms that deliver their events by calling the bot.
//!
//! It is open only while such a channel listens, and it serves nothing but `/webhook/NAME`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::{self, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::get;
use dashmap::DashMap;
use operator_channels::{Channel, Error, Inbox, Platform, Webhook, WebhookRequest};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::timeout;

use crate::http::{Authenticated, Server, body};
use crate::service;

const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(20);

/// Opens the port for the first channel that needs it.
pub(super) struct Webhooks {
    /// Where large bodies wait.
    state_dir: PathBuf,
    latest: Mutex<Option<(Weak<Port>, JoinHandle<()>)>>,
}

/// An open port, shared by the channels that listen on it. Dropping it closes it.
struct Port {
    address: SocketAddr,
    routes: Arc<Routes>,
    server: AbortHandle,
}

struct Routes {
    state_dir: PathBuf,
    /// By the platform's name. A route ends with the call of [`Webhooks::listen`] that added it.
    by_name: DashMap<&'static str, Weak<Route>>,
}

struct Route {
    channel: Arc<dyn Channel>,
    inbox: Arc<dyn Inbox>,
}

pub(crate) fn webhook_url(address: SocketAddr, platform: Platform) -> String {
    format!("http://{address}/webhook/{}", platform.name())
}

impl Webhooks {
    pub(super) fn new(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.into(), latest: Mutex::default() }
    }

    /// Runs [`Channel::listen`]. Given an `address`, it also serves the channel's webhook there meanwhile.
    pub(super) async fn listen(
        &self,
        address: Option<SocketAddr>,
        channel: &Arc<dyn Channel>,
        inbox: Arc<dyn Inbox>,
    ) -> Result<(), Error> {
        let Some(address) = address else { return channel.listen(inbox).await };
        let port = self.open(address).await?;
        let route = Arc::new(Route { channel: Arc::clone(channel), inbox: Arc::clone(&inbox) });
        port.routes.by_name.insert(channel.platform().name(), Arc::downgrade(&route));
        tracing::info!("receiving webhooks at {}", webhook_url(address, channel.platform()));
        channel.listen(inbox).await
    }

    async fn open(&self, address: SocketAddr) -> Result<Arc<Port>, Error> {
        let mut latest = self.latest.lock().await;
        let open = latest.as_ref().and_then(|(port, _)| port.upgrade());
        if let Some(port) = open.filter(|port| port.address == address) {
            return Ok(port);
        }
        if let Some((_, server)) = latest.take() {
            // The address is free only once the old server's task has ended.
            server.abort();
            let _ = server.await;
        }
        let listener = service::listen(address)
            .await
            .map_err(|error| Error::Outage(format!("gateway.webhook_port: {error:#}")))?;
        let routes = Arc::new(Routes { state_dir: self.state_dir.clone(), by_name: DashMap::new() });
        let router =
            Router::new().route("/webhook/{name}", get(serve).post(serve)).with_state(Arc::clone(&routes));
        let server = tokio::spawn(async move { Server::default().serve(listener, router).await });
        let port = Arc::new(Port { address, routes, server: server.abort_handle() });
        *latest = Some((Arc::downgrade(&port), server));
        Ok(port)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    State(routes): State<Arc<Routes>>,
    extract::Path(name): extract::Path<String>,
    request: Request,
) -> Result<String, StatusCode> {
    let route =
        routes.by_name.get(name.as_str()).and_then(|route| route.upgrade()).ok_or(StatusCode::NOT_FOUND)?;
    route.answer(request, &routes.state_dir).await.map_err(|(status, why)| {
        tracing::warn!("{name}: a webhook request got HTTP {}: {why}", status.as_u16());
        status
    })
}

impl Route {
    async fn answer(&self, request: Request, state_dir: &Path) -> Result<String, (StatusCode, String)> {
        let (head, body) = request.into_parts();
        let received =
            timeout(BODY_DEADLINE, body::receive(body, MAX_BODY_BYTES, state_dir, <[u8]>::to_vec)).await;
        let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, "its body came too slowly".to_owned());
        let (body, _reservation) =
            received.map_err(too_slow)?.map_err(|error| (error.status(), error.to_string()))?;
        match self.read(&head, &body) {
            Webhook::Events(events) => {
                head.extensions.get::<Authenticated>().inspect(|connection| connection.set());
                let not_stored = |_| (StatusCode::SERVICE_UNAVAILABLE, "it cannot be stored yet".to_owned());
                self.inbox.deliver(events).await.map(|()| String::new()).map_err(not_stored)
            }
            Webhook::Challenge(text) => Ok(text),
            Webhook::Malformed => Err((StatusCode::BAD_REQUEST, "its body cannot be read".into())),
            _ => Err((
                StatusCode::UNAUTHORIZED,
                "its signature or token does not match the channel's secret".into(),
            )),
        }
    }

    fn read(&self, head: &Parts, body: &[u8]) -> Webhook {
        let headers: Vec<_> = head
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
            .collect();
        let decoded: Vec<_> =
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
        let query: Vec<_> = decoded.iter().map(|(name, value)| (&**name, &**value)).collect();
        self.channel.read_webhook(&WebhookRequest::new(head.method.as_str(), &headers, &query, body))
    }
}
