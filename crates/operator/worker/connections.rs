//! Accepting connections, so that clients without the token cannot crowd out those with it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// How long a connection may take over a request's head, or idle before it.
const HEAD_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_STRANGERS: usize = 512;
/// How long a connection has to show the token before it may have to make room.
const GRACE: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(5);

/// Comes with each request, and is granted once the connection has shown the token.
#[derive(Clone, Default)]
pub(super) struct Welcome(Arc<AtomicBool>);

impl Welcome {
    pub(super) fn grant(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Stranger {
    since: Instant,
    welcome: Welcome,
    task: AbortHandle,
}

#[derive(Default)]
pub(super) struct Connections {
    tasks: JoinSet<()>,
    /// Oldest first.
    strangers: VecDeque<Stranger>,
}

impl Connections {
    /// Never returns.
    pub(super) async fn serve(&mut self, listener: TcpListener, routes: Router) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let welcome = Welcome::default();
                    let task = self.tasks.spawn(converse(stream, routes.clone(), welcome.clone()));
                    self.strangers.push_back(Stranger { since: Instant::now(), welcome, task });
                    self.make_room(MAX_STRANGERS).await;
                }
                // Most likely there is no descriptor left.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    self.make_room(self.strangers.len() / 2).await;
                    sleep(GRACE / 10).await;
                }
            }
            while self.tasks.try_join_next().is_some() {}
        }
    }

    /// Ends every request, and so every command.
    pub(super) async fn close(mut self) {
        self.tasks.shutdown().await;
    }

    async fn make_room(&mut self, most: usize) {
        loop {
            self.strangers.retain(|each| !each.welcome.0.load(Ordering::Relaxed) && !each.task.is_finished());
            let Some(oldest) = self.strangers.front().filter(|_| self.strangers.len() > most) else { return };
            if oldest.since.elapsed() < GRACE {
                sleep_until((oldest.since + GRACE).min(Instant::now() + GRACE / 50)).await;
            } else {
                oldest.task.abort();
                self.strangers.pop_front();
            }
        }
    }
}

/// Hyper drops the handler when the client hangs up, and that ends its command.
async fn converse(mut stream: TcpStream, routes: Router, welcome: Welcome) {
    let _ = stream.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(welcome.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
    if http.serve_connection(TokioIo::new(&mut stream), service).await.is_ok() {
        // Closing on a body that is still arriving would reset the connection and lose the refusal.
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}
