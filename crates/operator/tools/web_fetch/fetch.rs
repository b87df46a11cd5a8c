//! Downloading a page, from public addresses only.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use operator_sandbox::{AllowedHosts, is_private_name, is_public_address};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, StatusCode};
use tokio::time::timeout;
use url::{Host, Url};

use super::document::{Download, is_document};
use super::page;
use crate::budget::{self, Reservation};
use crate::client::{self, Route};
use crate::config::Config;
use crate::text::clip;
use crate::workspace::{Failure, FailureKind, refusal};

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Behind a proxy, look-ups of outside names may get no answer at all.
const PROXIED_LOOKUP_TIME: Duration = Duration::from_secs(3);
const MAX_REDIRECTS: usize = 10;
const MAX_URL_BYTES: usize = 8_192;
const MAX_DOWNLOAD_BYTES: usize = 2 << 20;
/// A longer page takes a share of the memory budget.
const SMALL_PAGE_BYTES: usize = 256 << 10;
const MAX_ERROR_PAGE_BYTES: usize = 1_000;

enum Fetched {
    Text(String),
    Document(File),
}

pub(super) async fn fetch(
    url: &str,
    offset: usize,
    config: &Config,
    hosts: Option<&AllowedHosts>,
) -> Result<String, Failure> {
    let fetching = async {
        let response = follow(parse(url)?, &config.allowed_private_hosts, hosts, look_up).await?;
        read(response, offset, &config.gateway.state_dir).await
    };
    let fetched = timeout(TIME_LIMIT, fetching).await.map_err(|_| {
        FailureKind::Unavailable.because(format!("the fetch timed out after {} s", TIME_LIMIT.as_secs()))
    });
    match fetched?? {
        Fetched::Text(text) => Ok(text),
        Fetched::Document(file) => {
            let unreadable = |why| FailureKind::Invalid.because(format!("cannot read the document: {why}"));
            page::part(&operator_documents::text(&file).await.map_err(unreadable)?, offset, false)
        }
    }
}

fn parse(url: &str) -> Result<Url, Failure> {
    if url.len() > MAX_URL_BYTES {
        return Err(FailureKind::Invalid.because(format!("a URL can have {MAX_URL_BYTES} bytes")));
    }
    Url::parse(url).map_err(|error| {
        FailureKind::Invalid
            .because(format!("invalid URL ({error}); write it whole, as in https://example.com/"))
    })
}

async fn look_up(name: String) -> io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
}

/// The response at the end of the redirects, each of which is judged anew.
async fn follow<F>(
    mut url: Url,
    allowed: &[String],
    hosts: Option<&AllowedHosts>,
    resolve: impl Fn(String) -> F,
) -> Result<Response, Failure>
where
    F: Future<Output = io::Result<Vec<IpAddr>>>,
{
    for _ in 0..=MAX_REDIRECTS {
        let is_proxied = Route::Environment.proxy_name(&url).is_some();
        check_listed(hosts, &url, &[])?;
        let addresses = permitted_addresses(&url, is_proxied, allowed, &resolve).await?;
        if !is_proxied {
            check_listed(hosts, &url, &addresses)?;
        }
        let response = get(&url, is_proxied, addresses).await.map_err(unreachable_page)?;
        let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())
        else {
            return Ok(response);
        };
        url = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(|error| {
            FailureKind::Invalid.because(format!("a redirect has an invalid URL: {error}"))
        })?;
        if url.as_str().len() > MAX_URL_BYTES {
            return Err(
                FailureKind::Invalid.because(format!("a redirect's URL is over {MAX_URL_BYTES} bytes"))
            );
        }
    }
    Err(FailureKind::Unavailable.because(format!("the page redirects more than {MAX_REDIRECTS} times")))
}

/// Judges the URL's host, and the addresses that it resolved to, by `sandbox.allowed_hosts`.
fn check_listed(hosts: Option<&AllowedHosts>, url: &Url, addresses: &[IpAddr]) -> Result<(), Failure> {
    let Some(hosts) = hosts else { return Ok(()) };
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0));
    if hosts.allows_host(host, port)
        && addresses.iter().all(|&ip| hosts.allows_address(url.domain(), (ip, port).into()))
    {
        return Ok(());
    }
    Err(FailureKind::Forbidden.because(format!("refused: {}", refusal(&[format!("{host}:{port}")]))))
}

/// The host's addresses, unless it is refused. There are none if only the proxy can resolve it.
async fn permitted_addresses<F>(
    url: &Url,
    is_proxied: bool,
    allowed: &[String],
    resolve: impl Fn(String) -> F,
) -> Result<Vec<IpAddr>, Failure>
where
    F: Future<Output = io::Result<Vec<IpAddr>>>,
{
    let Some(host) = url.host().filter(|_| matches!(url.scheme(), "http" | "https")) else {
        return Err(FailureKind::Forbidden.because("only http and https URLs can be fetched"));
    };
    let name = host.to_string();
    let name = name.trim_matches(['[', ']']);
    let is_listed = allowed.iter().any(|each| each.trim_end_matches('.') == name.trim_end_matches('.'));
    let refusal = || {
        FailureKind::Forbidden.because(format!(
            "refused: {name} is a loopback, private, link-local or reserved address, \
             and tools.web.allowed_private_hosts does not list it"
        ))
    };
    let addresses = match host {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        Host::Domain(_) if !is_proxied => resolve(name.to_owned())
            .await
            .map_err(|error| FailureKind::NotFound.because(format!("cannot resolve {name}: {error}")))?,
        Host::Domain(_) if is_listed => Vec::new(),
        Host::Domain(_) if is_private_name(name) => return Err(refusal()),
        Host::Domain(_) => match timeout(PROXIED_LOOKUP_TIME, resolve(name.to_owned())).await {
            Ok(Ok(addresses)) => addresses,
            Ok(Err(_)) | Err(_) => Vec::new(),
        },
    };
    if is_listed || addresses.iter().copied().all(is_public_address) { Ok(addresses) } else { Err(refusal()) }
}

/// Answers every name with the addresses that were judged, so that a second DNS answer cannot change them.
struct Pinned(Vec<IpAddr>);

impl Resolve for Pinned {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs =
            Box::new(self.0.clone().into_iter().map(|address| SocketAddr::new(address, 0)));
        Box::pin(std::future::ready(Ok(addresses)))
    }
}

async fn get(url: &Url, is_proxied: bool, addresses: Vec<IpAddr>) -> reqwest::Result<Response> {
    let client = if is_proxied {
        client::builder()
    } else {
        Route::Direct.builder().dns_resolver(Arc::new(Pinned(addresses)))
    };
    let client = client.gzip(true).deflate(true).brotli(true).build()?;
    client.get(url.clone()).header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.8").send().await
}

async fn read(mut response: Response, offset: usize, state_dir: &Path) -> Result<Fetched, Failure> {
    let (status, url) = (response.status(), response.url().clone());
    let proxy = Route::Environment.proxy_name(&url).map(|proxy| format!(" (through the proxy {proxy})"));
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let (body, reservation) = download(&mut response).await.map_err(unreachable_page)?;
    if status.is_success() && is_document(&body, &content_type) {
        let mut document = Download::create(state_dir).await?;
        document.add(&body).await?;
        drop((body, reservation));
        while let Some(chunk) = response.chunk().await.map_err(unreachable_page)? {
            document.add(&chunk).await?;
        }
        return document.finish().await.map(Fetched::Document);
    }
    let offset = if status.is_success() { offset } else { 0 };
    let text = tokio::task::spawn_blocking(move || {
        let _reservation = reservation;
        let kept = &body[..body.len().min(MAX_DOWNLOAD_BYTES)];
        page::readable(kept, kept.len() < body.len(), &content_type, &url, offset)
    });
    let text = text.await.unwrap_or_else(|error| Err(FailureKind::Unavailable.because(error.to_string())));
    if status.is_success() {
        return text.map(Fetched::Text);
    }
    let kind = if status == StatusCode::NOT_FOUND { FailureKind::NotFound } else { FailureKind::Unavailable };
    let (proxy, page) = (proxy.unwrap_or_default(), text.unwrap_or_default());
    Err(kind.because(format!("the server answered {status}{proxy}\n{}", clip(&page, MAX_ERROR_PAGE_BYTES))))
}

/// The decompressed body, up to the first chunk that passes the cap.
async fn download(response: &mut Response) -> reqwest::Result<(Vec<u8>, Option<Reservation>)> {
    let (mut body, mut reservation) = (Vec::new(), None);
    while body.len() <= MAX_DOWNLOAD_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
        if body.len() > SMALL_PAGE_BYTES && reservation.is_none() {
            // Decoding can turn each byte into three more.
            reservation = Some(budget::reserve(4 * MAX_DOWNLOAD_BYTES).await);
        }
    }
    Ok((body, reservation))
}

fn unreachable_page(error: reqwest::Error) -> Failure {
    FailureKind::Unavailable.because(format!("the fetch failed: {}", client::describe(error)))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::ready;

    use axum::response::Redirect;
    use axum::routing::get;

    use super::*;

    /// Judges only: nothing connects.
    async fn permits(url: &str, allowed: &[&str], resolved: &[&str]) -> bool {
        let allowed: Vec<_> = allowed.iter().map(ToString::to_string).collect();
        let resolve = |_| ready(Ok(resolved.iter().map(|address| address.parse().unwrap()).collect()));
        permitted_addresses(&parse(url).unwrap(), false, &allowed, resolve).await.is_ok()
    }

    #[tokio::test]
    async fn behind_a_proxy_all_that_can_be_judged_here_is() {
        let permits = async |host: &str, resolved: Option<[u8; 4]>| {
            let resolve = |_| ready(resolved.map(|ip| vec![ip.into()]).ok_or(io::ErrorKind::NotFound.into()));
            let url = parse(&format!("https://{host}/")).unwrap();
            permitted_addresses(&url, true, &["wiki".into()], resolve).await.is_ok()
        };
        assert!(permits("a.test", None).await && permits("wiki", None).await);
        assert!(!permits("a.test", Some([10, 0, 0, 1])).await);
        for host in ["10.0.0.1", "[fd00::1]", "printer", "printer.", "db.INTERNAL.", "nas.home.arpa"] {
            assert!(!permits(host, None).await, "{host}");
        }
    }

    #[tokio::test]
    async fn every_spelling_of_loopback_is_refused() {
        let hosts = ["2130706433", "0x7f000001", "0177.0.0.1", "127.1", "0", "127.0.0.1.", "①②⑦.0.0.1"];
        for host in
            hosts.into_iter().chain(["[::1]", "[::ffff:7f00:1]", "a.test@127.0.0.1", "%31%32%37.0.0.1"])
        {
            assert!(!permits(&format!("http://{host}/"), &[], &["8.8.8.8"]).await, "{host}");
        }
    }

    #[tokio::test]
    async fn a_name_is_judged_by_all_its_addresses_unless_it_is_listed() {
        assert!(permits("https://a.test/", &[], &["8.8.8.8", "2600::1"]).await);
        assert!(!permits("https://a.test/", &[], &["8.8.8.8", "10.0.0.1"]).await);
        assert!(permits("https://A.test./", &["a.test"], &["10.0.0.1"]).await);
        assert!(!permits("https://b.a.test/", &["a.test", "10.0.0.1"], &["10.0.0.1"]).await);
        assert!(permits("http://[0::1]:81/", &["::1"], &[]).await);
        assert!(!permits("ftp://a.test/", &["a.test"], &["8.8.8.8"]).await);
    }

    #[tokio::test]
    async fn each_hop_is_resolved_once_and_connects_to_what_was_judged() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let site = axum::Router::new().route("/", get(Redirect::to(&format!("http://localhost:{port}/"))));
        tokio::spawn(axum::serve(listener, site).into_future());
        let lookups = Cell::new(0);
        let resolve = |_| {
            lookups.set(lookups.get() + 1);
            ready(Ok(vec![IpAddr::from([127, 0, 0, 1])]))
        };
        let url = parse(&format!("http://listed.invalid:{port}/")).unwrap();
        let refusal = follow(url, &["listed.invalid".into()], None, resolve).await.unwrap_err();
        assert!(refusal.message.starts_with("refused: localhost"), "{}", refusal.message);
        assert_eq!(lookups.get(), 2);
    }
}
