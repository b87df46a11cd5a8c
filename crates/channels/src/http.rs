//! HTTP as every adapter needs it: a deadline, a cap on what is read, and errors without URLs.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Proxy, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::Error;

pub(crate) const CALL_DEADLINE: Duration = Duration::from_secs(20);
pub(crate) const TRANSFER_DEADLINE: Duration = Duration::from_secs(180);
const MAX_REPLY_BYTES: u64 = 16 << 20;
/// Each request in flight costs a connection and its buffers.
const MAX_IN_FLIGHT: usize = 32;

/// Where a platform is reached.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Endpoint<'a> {
    /// An origin, with no trailing slash, to use instead of the platform's own.
    pub base_url: Option<&'a str>,
    /// For HTTP calls. WebSockets do not use it.
    pub proxy: Option<&'a str>,
}

impl<'a> Endpoint<'a> {
    pub fn new(base_url: Option<&'a str>, proxy: Option<&'a str>) -> Self {
        Self { base_url, proxy }
    }
}

pub(crate) struct Http {
    pub(crate) client: Client,
    pub(crate) origin: Url,
    platform: &'static str,
    slots: Semaphore,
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
        // A Referer would carry Telegram's token, which is part of the URL, across a redirect.
        let mut builder = Client::builder()
            .referer(false)
            .connect_timeout(Duration::from_secs(10))
            .pool_idle_timeout(Duration::from_secs(60));
        if let Some(proxy) = endpoint.proxy {
            let proxy = Proxy::all(proxy).map_err(|error| failure(platform, error))?;
            builder = builder.proxy(proxy);
        }
        let client = builder.build().map_err(|error| failure(platform, error))?;
        Ok(Self { client, origin, platform, slots: Semaphore::new(MAX_IN_FLIGHT) })
    }

    /// Makes a request when its turn comes.
    pub(crate) async fn fetch(&self, request: RequestBuilder, deadline: Duration) -> Result<Reply, Error> {
        let _slot = self.slots.acquire().await;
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

    pub(crate) async fn download(&self, request: RequestBuilder, max_bytes: u64) -> Result<Reply, Error> {
        let _slot = self.slots.acquire().await;
        let reply = self.exchange(request.timeout(TRANSFER_DEADLINE), max_bytes).await?;
        if reply.status.is_success() { Ok(reply) } else { Err(reply.status_error()) }
    }

    async fn exchange(&self, request: RequestBuilder, max_bytes: u64) -> Result<Reply, Error> {
        let platform = self.platform;
        let mut response = request.send().await.map_err(|error| failure(platform, error))?;
        let announced = response.content_length().unwrap_or(0);
        if announced > max_bytes {
            return Err(Error::TooLarge);
        }
        let mut body = Vec::with_capacity(announced.min(MAX_REPLY_BYTES) as usize);
        while let Some(chunk) = response.chunk().await.map_err(|error| failure(platform, error))? {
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

fn web_url(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::Refused("base_url must be an http:// or https:// address".into()))
}

fn failure(platform: &str, error: reqwest::Error) -> Error {
    let error = error.without_url();
    if error.is_timeout() {
        return Error::Outage(format!("{platform} did not answer in time"));
    }
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error);
    if error.is_builder() {
        return Error::Refused(format!("no request to {platform} can be made: {cause}"));
    }
    Error::Outage(format!("the connection to {platform} failed: {cause}"))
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
