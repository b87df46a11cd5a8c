//! The proxy's way to a server: directly to an address that was judged, or through the host's own proxy.

use std::error::Error;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;
use hyper::{Method, Request, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustix::io::Errno;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower_service::Service;
use url::Host;

use super::address;
use super::judge::Judge;
use crate::HostProxy;

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// How long one address of a host is tried before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_NAME_BYTES: usize = 254;

pub(super) enum Failure {
    Invalid,
    Refused(String),
    Unreachable(String),
}

impl Failure {
    pub(super) fn unreachable(error: impl Error) -> Failure {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        Failure::Unreachable(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

pub(super) struct Target {
    host: Host,
    port: u16,
    is_tunnel: bool,
}

impl Target {
    pub(super) fn of<B>(request: &Request<B>) -> Result<Target, Failure> {
        let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let port = match uri.scheme_str() {
            _ if is_tunnel => uri.port_u16(),
            Some("http") => uri.port_u16().or(Some(80)),
            _ => None,
        };
        let host = uri.host().filter(|host| host.len() <= MAX_NAME_BYTES);
        let host = host.and_then(|host| Host::parse(host.trim_end_matches('.')).ok());
        host.zip(port).map(|(host, port)| Target { host, port, is_tunnel }).ok_or(Failure::Invalid)
    }

    /// As in a `Host` header.
    pub(super) fn authority(&self) -> String {
        if self.port == 80 { self.host.to_string() } else { self.to_string() }
    }

    fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Domain(name) => name.rsplit('.').next() == Some("localhost"),
            Host::Ipv4(ip) => address::destination((*ip, 0).into()).ip().is_loopback(),
            Host::Ipv6(ip) => address::destination((*ip, 0).into()).ip().is_loopback(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub(super) struct Link {
    pub(super) stream: TcpStream,
    /// Whether the other end takes requests for whole URLs, with `login`.
    pub(super) is_http_proxy: bool,
    pub(super) login: Option<HeaderValue>,
}

impl From<TcpStream> for Link {
    fn from(stream: TcpStream) -> Link {
        _ = stream.set_nodelay(true);
        Link { stream, is_http_proxy: false, login: None }
    }
}

pub(super) struct Upstream {
    judge: Arc<Judge>,
    host_proxy: Matcher,
}

impl Upstream {
    pub(super) fn new(judge: Arc<Judge>, HostProxy { http, https, no_proxy }: &HostProxy) -> Upstream {
        let [http, https] = [http, https].map(|url| url.clone().unwrap_or_default());
        Upstream { judge, host_proxy: Matcher::builder().http(http).https(https).no(no_proxy).build() }
    }

    pub(super) async fn open(&self, target: &Target) -> Result<Link, Failure> {
        let scheme = if target.is_tunnel { "https" } else { "http" };
        let uri: Uri = format!("{scheme}://{target}").parse().or(Err(Failure::Invalid))?;
        let opening = async {
            match self.host_proxy.intercept(&uri).filter(|_| !target.is_loopback()) {
                Some(proxy) if self.allows_by_name(target) => through(&proxy, uri, target.is_tunnel).await,
                Some(_) => Err(self.refuse(target)),
                None => first_to_answer(self.allowed_addresses(target).await?).await.map(Link::from),
            }
        };
        let too_slow = |_| Failure::Unreachable(format!("connecting to {target} timed out"));
        timeout(TIME_TO_CONNECT, opening).await.map_err(too_slow)?
    }

    fn allows_by_name(&self, Target { host, port, .. }: &Target) -> bool {
        self.judge.hosts.allows_host(&host.to_string(), *port)
            && !matches!(host, Host::Domain(name) if !self.judge.hosts.allows_unresolved(name, *port))
    }

    async fn allowed_addresses(&self, target: &Target) -> Result<Vec<SocketAddr>, Failure> {
        let port = target.port;
        let (name, found): (_, Vec<SocketAddr>) = match &target.host {
            Host::Ipv4(ip) => (None, vec![(*ip, port).into()]),
            Host::Ipv6(ip) => (None, vec![(*ip, port).into()]),
            Host::Domain(name) if name == "localhost" || self.judge.hosts.allows_host(name, port) => {
                let found = lookup_host((name.as_str(), port)).await;
                let unknown = |error| Failure::Unreachable(format!("cannot resolve {name}: {error}"));
                (Some(name.as_str()), found.map_err(unknown)?.collect())
            }
            Host::Domain(_) => return Err(self.refuse(target)),
        };
        let verdicts =
            found.into_iter().map(address::destination).map(|to| self.judge.tcp(name, to).and(Ok(to)));
        let verdicts: Vec<_> = verdicts.collect();
        let allowed: Vec<_> = verdicts.iter().flatten().copied().collect();
        if allowed.is_empty() && verdicts.contains(&Err(Errno::ACCESS)) {
            Err(self.refuse(target))
        } else {
            Ok(allowed)
        }
    }

    fn refuse(&self, target: &Target) -> Failure {
        self.judge.report(target);
        Failure::Refused(target.to_string())
    }
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> Result<TcpStream, Failure> {
    let mut attempts = JoinSet::new();
    for (earlier, address) in (0..).zip(addresses) {
        attempts.spawn(async move {
            sleep(HEAD_START * earlier).await;
            TcpStream::connect(address).await
        });
    }
    let mut failure = std::io::Error::from(Errno::CONNREFUSED);
    while let Some(Ok(attempt)) = attempts.join_next().await {
        match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(Failure::unreachable(failure))
}

async fn through(proxy: &Intercept, target: Uri, is_tunnel: bool) -> Result<Link, Failure> {
    let (address, login) = (proxy.uri().clone(), proxy.basic_auth().cloned());
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let stream = match address.scheme_str() {
        Some("http") if !is_tunnel => {
            let stream = tcp.call(address).await.map_err(Failure::unreachable)?.into_inner();
            return Ok(Link { stream, is_http_proxy: true, login });
        }
        Some("http") => {
            let mut tunnel = login.into_iter().fold(Tunnel::new(address, tcp), Tunnel::with_auth);
            tunnel.call(target).await.map_err(Failure::unreachable)?
        }
        Some("socks4" | "socks4a") => {
            SocksV4::new(address, tcp).call(target).await.map_err(Failure::unreachable)?
        }
        Some("socks5" | "socks5h") => {
            let log_in = |socks: SocksV5<_>, (user, password): (&str, &str)| {
                socks.with_auth(user.into(), password.into())
            };
            let mut socks = proxy.raw_auth().into_iter().fold(SocksV5::new(address, tcp), log_in);
            socks.call(target).await.map_err(Failure::unreachable)?
        }
        _ => {
            return Err(Failure::Unreachable(
                "this machine's own proxy must be an http:// or SOCKS one".into(),
            ));
        }
    };
    Ok(stream.into_inner().into())
}
