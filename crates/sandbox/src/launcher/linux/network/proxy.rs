//! The HTTP proxy through which a command reaches hosts by name. It does not open TLS.
//!
//! It runs on a thread of the launcher, from the command's first connection on. It has no port that stays
//! open, so nothing else on this machine can use it.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::judge::Judge;
use super::upstream::{Failure, Link, Target, Upstream};
use crate::HostProxy;

/// Further connections wait until one of these ends.
const MAX_CONNECTIONS: usize = 128;
const MAX_BUFFER_BYTES: usize = 64 << 10;
const TIME_TO_ENTER: Duration = Duration::from_secs(10);

type Answer = Response<Either<Incoming, String>>;

pub(super) struct Proxy {
    upstream: Arc<Upstream>,
    slots: Arc<Semaphore>,
    runtime: Option<Handle>,
}

/// A port that takes one connection to the proxy.
pub(super) struct Entrance {
    pub(super) address: SocketAddr,
    listener: std::net::TcpListener,
    upstream: Arc<Upstream>,
    slots: Arc<Semaphore>,
    runtime: Handle,
}

impl Proxy {
    pub(super) fn new(judge: Arc<Judge>, host_proxy: &HostProxy) -> Proxy {
        let upstream = Arc::new(Upstream::new(judge, host_proxy));
        Proxy { upstream, slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)), runtime: None }
    }

    pub(super) fn entrance(&mut self) -> io::Result<Entrance> {
        let runtime = match &self.runtime {
            Some(runtime) => runtime.clone(),
            None => self.runtime.insert(start_runtime()?).clone(),
        };
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (upstream, slots) = (Arc::clone(&self.upstream), Arc::clone(&self.slots));
        Ok(Entrance { address: listener.local_addr()?, listener, upstream, slots, runtime })
    }
}

fn start_runtime() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(8).build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

impl Entrance {
    /// Serves the connection that comes from `socket`, and no other.
    pub(super) fn admit(self, socket: &OwnedFd) {
        let Ok(expected) = rustix::net::getsockname(socket).and_then(SocketAddr::try_from) else { return };
        let Entrance { listener, upstream, slots, runtime, .. } = self;
        runtime.spawn(async move {
            if let Ok(Ok(client)) = timeout(TIME_TO_ENTER, accept(listener, expected)).await
                && let Ok(slot) = slots.acquire_owned().await
            {
                serve(client, upstream, Arc::new(slot)).await;
            }
        });
    }
}

async fn accept(listener: std::net::TcpListener, expected: SocketAddr) -> io::Result<TcpStream> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (client, from) = listener.accept().await?;
        if (from.ip(), from.port()) == (expected.ip().to_canonical(), expected.port()) {
            return client.set_nodelay(true).and(Ok(client));
        }
    }
}

async fn serve(client: TcpStream, upstream: Arc<Upstream>, slot: Arc<OwnedSemaphorePermit>) {
    let service = hyper::service::service_fn(move |request| {
        let answer = answer(request, Arc::clone(&upstream), Arc::clone(&slot));
        async move { Ok::<_, Infallible>(answer.await.unwrap_or_else(explain)) }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.max_buf_size(MAX_BUFFER_BYTES).preserve_header_case(true).half_close(true).auto_date_header(false);
    _ = http.serve_connection(TokioIo::new(client), service).with_upgrades().await;
}

async fn answer(
    request: Request<Incoming>,
    upstream: Arc<Upstream>,
    slot: Arc<OwnedSemaphorePermit>,
) -> Result<Answer, Failure> {
    let target = Target::of(&request)?;
    let mut link = upstream.open(&target).await?;
    if request.method() != Method::CONNECT {
        return forward(request, &target, link).await;
    }
    tokio::spawn(async move {
        if let Ok(client) = hyper::upgrade::on(request).await {
            _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut link.stream).await;
        }
        drop(slot);
    });
    Ok(Response::new(Either::Right(String::new())))
}

/// Each plain request is judged and sent on its own, since the next may be for another host.
async fn forward(mut request: Request<Incoming>, target: &Target, link: Link) -> Result<Answer, Failure> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let authority = target.authority();
    let uri: String = if link.is_http_proxy { format!("http://{authority}{path}") } else { path.into() };
    *request.uri_mut() = uri.parse::<Uri>().map_err(Failure::unreachable)?;
    let headers = request.headers_mut();
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    headers.extend(link.login.map(|login| (PROXY_AUTHORIZATION, login)));
    headers.insert(HOST, authority.parse::<HeaderValue>().map_err(Failure::unreachable)?);
    headers.insert(CONNECTION, HeaderValue::from_static("close"));

    let mut http = hyper::client::conn::http1::Builder::new();
    http.max_buf_size(MAX_BUFFER_BYTES).preserve_header_case(true);
    let (mut sender, connection) =
        http.handshake(TokioIo::new(link.stream)).await.map_err(Failure::unreachable)?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await.map_err(Failure::unreachable)?.map(Either::Left))
}

fn explain(failure: Failure) -> Answer {
    let (status, text) = match failure {
        Failure::Invalid => (StatusCode::BAD_REQUEST, "expected CONNECT host:port, or an http:// URL".into()),
        Failure::Refused(target) => {
            (StatusCode::FORBIDDEN, format!("sandbox.allowed_hosts does not allow {target}"))
        }
        Failure::Unreachable(why) => (StatusCode::BAD_GATEWAY, why),
    };
    let mut answer = Response::new(Either::Right(format!("the sandbox's proxy: {text}\n")));
    *answer.status_mut() = status;
    answer
}
