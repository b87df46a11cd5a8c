//! HTTP as every adapter needs it: a deadline, a cap on what is read, and errors without URLs.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::multipart::Part;
use reqwest::{Body, Client, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Endpoint, ProxyLookup};
use crate::{Error, Upload};

pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(20);
pub(crate) const TRANSFER_DEADLINE: Duration = Duration::from_secs(180);
const MAX_REPLY_BYTES: u64 = 16 << 20;
/// Each request in flight costs a connection and its buffers.
const MAX_CALLS: usize = 32;
/// Files have slots of their own, so that text never waits behind them. There are enough that a few slow
/// transfers leave room for the other chats.
const MAX_TRANSFERS: usize = 32;

pub(crate) struct Http {
    pub(crate) client: Client,
    pub(crate) origin: Url,
    platform: &'static str,
    proxy_for: ProxyLookup,
    calls: Semaphore,
    transfers: Semaphore,
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
    platform: &'static str,
}

impl Http {
    pub(crate) fn new(platform: &'static str, own_origin: &str, endpoint: Endpoint) -> Result<Self, Error> {
        let origin = web_url(endpoint.base_url.unwrap_or(own_origin))?;
        let (client, proxy_for) = endpoint.client().map_err(|error| unusable(platform, error))?;
        let (calls, transfers) = (Semaphore::new(MAX_CALLS), Semaphore::new(MAX_TRANSFERS));
        Ok(Self { client, origin, platform, proxy_for, calls, transfers })
    }

    /// An address on the platform's origin. Each segment is escaped, so an id cannot change the path.
    pub(crate) fn url(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Url {
        let mut url = self.origin.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// Waits for room for one more call. The slot is free again when the result is dropped.
    pub(crate) async fn call_slot(&self) -> Option<SemaphorePermit<'_>> {
        self.calls.acquire().await.ok()
    }

    pub(crate) async fn transfer_slot(&self) -> Option<SemaphorePermit<'_>> {
        self.transfers.acquire().await.ok()
    }

    /// Makes a request when its turn comes.
    pub(crate) async fn fetch(&self, request: RequestBuilder, deadline: Duration) -> Result<Reply, Error> {
        let _slot = self.call_slot().await;
        self.fetch_now(request, deadline).await
    }

    /// For requests that must not wait behind a burst of sends.
    pub(crate) async fn fetch_now(
        &self,
        request: RequestBuilder,
        deadline: Duration,
    ) -> Result<Reply, Error> {
        // Boxed, so that the many callers who wait for a slot do not each hold room for an exchange.
        match Box::pin(self.exchange(request.timeout(deadline), MAX_REPLY_BYTES)).await {
            Err(Error::TooLarge) => Err(Error::Outage(format!("{} sent too long an answer", self.platform))),
            other => other,
        }
    }

    /// Makes a request whose body is a file.
    pub(crate) async fn upload(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let _slot = self.transfer_slot().await;
        self.fetch_now(request, TRANSFER_DEADLINE).await
    }

    pub(crate) async fn download(&self, request: RequestBuilder, max_bytes: u64) -> Result<Reply, Error> {
        let reply = self.transfer(request, max_bytes).await?;
        if reply.status.is_success() { Ok(reply) } else { Err(reply.status_error()) }
    }

    /// Like `download`, but leaves a failure's status and body to the caller.
    pub(crate) async fn transfer(&self, request: RequestBuilder, max_bytes: u64) -> Result<Reply, Error> {
        let _slot = self.transfer_slot().await;
        self.exchange(request.timeout(TRANSFER_DEADLINE), max_bytes).await
    }

    async fn exchange(&self, request: RequestBuilder, max_bytes: u64) -> Result<Reply, Error> {
        let platform = self.platform;
        let mut response = request.send().await.map_err(|error| self.failure(error))?;
        let announced = response.content_length().unwrap_or(0);
        if announced > max_bytes {
            return Err(Error::TooLarge);
        }
        let mut body = Vec::with_capacity(announced.min(MAX_REPLY_BYTES) as usize);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failure(error))? {
            if (body.len() + chunk.len()) as u64 > max_bytes {
                return Err(Error::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body,
            platform,
        })
    }

    /// Says why a request got no answer, without its URL, which may hold a token.
    pub(crate) fn failure(&self, error: reqwest::Error) -> Error {
        if error.is_builder() {
            return unusable(self.platform, error);
        }
        let peer = self.peer(error.url().unwrap_or(&self.origin));
        if error.is_timeout() {
            return Error::Outage(format!("{peer} did not answer in time"));
        }
        Error::Outage(format!("the connection to {peer} failed: {}", causes(error)))
    }

    /// The error for a request that ran past a deadline of the caller's own.
    pub(crate) fn no_answer(&self) -> Error {
        Error::Outage(format!("{} did not answer in time", self.peer(&self.origin)))
    }

    /// The platform's name, and the proxy if `url` is reached through one.
    pub(super) fn peer(&self, url: &Url) -> String {
        match (self.proxy_for)(url) {
            Some(proxy) => format!("{} (through the proxy {proxy})", self.platform),
            None => self.platform.to_owned(),
        }
    }
}

impl Reply {
    /// The error quotes nothing from the body, which may echo the request.
    pub(crate) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        serde_json::from_slice(&self.body)
            .map_err(|_| Error::Outage(format!("{} sent an answer that cannot be read", self.platform)))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// `seconds` is the wait that the body names, if any. It is finer than the header's.
    pub(crate) fn rate_limit(&self, seconds: Option<f64>, all_chats: bool) -> Error {
        let seconds = seconds.or_else(|| self.header(RETRY_AFTER.as_str())?.trim().parse().ok());
        let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let wait = wait.unwrap_or(Duration::from_secs(1));
        Error::RateLimited {
            wait: wait.clamp(Duration::from_millis(50), Duration::from_hours(24)),
            all_chats,
        }
    }

    /// What a failure means when only its status is known.
    pub(crate) fn status_error(&self) -> Error {
        let why = format!("{} answered with HTTP {}", self.platform, self.status);
        match self.status.as_u16() {
            429 => self.rate_limit(None, true),
            413 => Error::TooLarge,
            400..=406 | 410..=499 => Error::Refused(why),
            _ => Error::Outage(why),
        }
    }
}

/// A file in a form, which is read while it is being sent.
pub(crate) fn file_part(file: &Upload<'_>) -> Part {
    Part::stream_with_length(Body::wrap_stream(file.chunks()), file.size()).file_name(file.name.to_owned())
}

fn web_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Refused("base_url must be an http:// or https:// address".into()))
}

fn unusable(platform: &str, error: reqwest::Error) -> Error {
    Error::Refused(format!("no request to {platform} can be made: {}", causes(error)))
}

/// Every cause, since the innermost alone does not say whether a proxy, TLS or a name look-up failed.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut causes: Vec<_> = std::iter::successors(error.source(), |&cause| cause.source())
        .map(ToString::to_string)
        .filter(|cause| !cause.starts_with("client error ("))
        .collect();
    causes.dedup_by(|inner, outer| outer.contains(inner.as_str()));
    if causes.is_empty() { error.to_string() } else { causes.join(": ") }
}

/// A token goes into URLs and headers, so one that was pasted badly is refused before any request.
pub(crate) fn checked_token(setting: &str, token: &str) -> Result<String, Error> {
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic() && !b"/\\?#".contains(&byte)) {
        return Err(Error::TokenRejected(format!(
            "{setting} is empty or holds a character that no token has; copy it again"
        )));
    }
    Ok(token.to_owned())
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    pub(crate) fn reply(status: u16, body: &str) -> Reply {
        let status = StatusCode::from_u16(status).unwrap();
        Reply { status, headers: HeaderMap::new(), body: body.into(), platform: "Chat" }
    }

    async fn download(response: &'static str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(response.as_bytes()).unwrap();
        });
        let http = Http::new("Chat", &origin, Endpoint::default())?;
        Ok(http.download(http.client.get(format!("{origin}/CANARY")), max_bytes).await?.body)
    }

    #[tokio::test]
    async fn a_download_of_unknown_length_is_capped() {
        let response = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n0123456789";
        assert_eq!(download(response, 10).await.unwrap(), b"0123456789");
        assert_eq!(download(response, 9).await, Err(Error::TooLarge));
    }

    #[tokio::test]
    async fn a_failed_download_is_an_error_without_its_url() {
        for response in ["", "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\nno /CANARY here"] {
            let error = download(response, 100).await.unwrap_err();
            assert!(!error.to_string().contains("CANARY"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_failed_connection_names_its_proxy_but_not_the_password() {
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let proxy = format!("http://user:CANARY@{closed}");
        let http = Http::new("Chat", "https://localhost", Endpoint::new(None, Some(&proxy))).unwrap();
        let failed = http.fetch(http.client.get(http.origin.clone()), CALL_DEADLINE).await;
        let why = failed.err().unwrap().to_string();
        assert!(why.contains(&format!("proxy {closed}")) && why.contains("refused"), "{why}");
        assert!(!why.contains("CANARY"), "{why}");
    }

    #[test]
    fn absurd_waits_are_bounded() {
        for (asked, seconds) in [(-1.0, 1), (1e300, 1), (1e9, 86_400), (7.0, 7)] {
            let expected = Error::RateLimited { wait: Duration::from_secs(seconds), all_chats: false };
            assert_eq!(reply(429, "").rate_limit(Some(asked), false), expected);
        }
    }

    #[test]
    fn a_badly_pasted_token_is_refused_unquoted() {
        assert_eq!(checked_token("token", " 1:abc\n").unwrap(), "1:abc");
        let error = checked_token("token", "1:CANARY x").unwrap_err();
        assert!(matches!(&error, Error::TokenRejected(why) if !why.contains("CANARY")));
    }
}
