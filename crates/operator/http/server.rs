//! Accepting connections, so that they cannot use up the descriptors, and clients without a token cannot
//! crowd out those with one.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

/// How long a connection may take over a request's head, or idle before it.
const HEAD_TIME: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: u64 = 1024;
/// How long a connection has to show a token before it may have to make room.
const GRACE: Duration = Duration::from_millis(500);
/// How often a full server looks for room.
const RECHECK: Duration = Duration::from_millis(20);
const LINGER: Duration = Duration::from_secs(5);

/// Comes with each request as an extension. A route sets it once the connection has shown a token.
#[derive(Clone, Default)]
pub(crate) struct Authenticated(Arc<AtomicBool>);

impl Authenticated {
    pub(crate) fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A connection that had shown no token when it was last looked at.
struct Anonymous {
    since: Instant,
    authenticated: Authenticated,
    task: AbortHandle,
}

#[derive(Default)]
pub(crate) struct Server {
    tasks: JoinSet<()>,
    /// Oldest first.
    anonymous: VecDeque<Anonymous>,
    /// Asks the authenticated connections to close as soon as they are idle.
    full: Arc<Notify>,
}

impl Server {
    /// Never returns.
    pub(crate) async fn serve(&mut self, listener: TcpListener, routes: Router) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let (authenticated, full) = (Authenticated::default(), Arc::clone(&self.full));
                    let task = self.tasks.spawn(serve_connection(
                        stream,
                        routes.clone(),
                        authenticated.clone(),
                        full,
                    ));
                    self.anonymous.push_back(Anonymous { since: Instant::now(), authenticated, task });
                    let limit = connection_limit();
                    self.limit_anonymous(limit / 2).await;
                    self.limit_all(limit).await;
                }
                // Most likely there is no descriptor left.
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    self.limit_anonymous(self.anonymous.len() / 2).await;
                    self.full.notify_waiters();
                    sleep(RECHECK * 5).await;
                }
            }
        }
    }

    /// Ends every request, and so every command.
    pub(crate) async fn close(mut self) {
        self.tasks.shutdown().await;
    }

    async fn limit_anonymous(&mut self, most: usize) {
        loop {
            self.anonymous.retain(|each| !each.authenticated.is_set() && !each.task.is_finished());
            let Some(oldest) = self.anonymous.front().filter(|_| self.anonymous.len() > most) else { return };
            if oldest.since.elapsed() < GRACE {
                sleep(RECHECK).await;
            } else {
                oldest.task.abort();
                self.anonymous.pop_front();
                // Its descriptor is closed only when the runtime gets to the task.
                tokio::task::yield_now().await;
            }
        }
    }

    async fn limit_all(&mut self, most: usize) {
        while self.tasks.try_join_next().is_some() {}
        while self.tasks.len() >= most {
            self.full.notify_waiters();
            let _ = timeout(RECHECK, self.tasks.join_next()).await;
        }
    }
}

/// A third of the descriptors: each connection may also hold a file, and the rest of the program needs its share.
fn connection_limit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors / 3).clamp(2, MAX_CONNECTIONS) as usize
}

/// Hyper drops the handler when the client hangs up, and that ends its command.
async fn serve_connection(
    mut stream: TcpStream,
    routes: Router,
    authenticated: Authenticated,
    full: Arc<Notify>,
) {
    let _ = stream.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(authenticated.clone());
        routes.call(request)
    });
    let asked_to_close = || async {
        full.notified().await;
        while !authenticated.is_set() {
            full.notified().await;
        }
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
    let served = {
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            biased;
            served = &mut connection => served,
            () = asked_to_close() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if served.is_ok() {
        // Closing on a body that is still arriving would reset the connection and lose the refusal.
        let drained = async { timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await };
        tokio::select! {
            _ = drained => {}
            () = asked_to_close() => {}
        }
    }
}
