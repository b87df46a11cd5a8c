//! The one place that builds outbound clients, so that all of them take the same proxies and trust the same roots.

mod proxy;
mod tls;

use std::error::Error;
use std::time::Duration;

use reqwest::{ClientBuilder, Proxy};

pub(crate) use self::proxy::{Route, host_proxy};
pub(crate) use self::tls::postgres_tls;

/// A client that takes the environment's proxy.
pub(crate) fn builder() -> ClientBuilder {
    Route::Environment.builder()
}

/// Says why a request of a client from [`builder`] failed.
pub(crate) fn describe(error: reqwest::Error) -> String {
    Route::Environment.describe(error)
}

impl Route {
    pub(crate) fn builder(&self) -> ClientBuilder {
        let route = self.clone();
        reqwest::Client::builder()
            .use_preconfigured_tls(tls::config())
            .proxy(Proxy::custom(move |url| route.proxy_for(url).cloned()))
            .user_agent(concat!("operator/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(7))
            // A redirect could carry a key to another host, or a request past an address check.
            .redirect(reqwest::redirect::Policy::none())
            // Where redirects are allowed, a Referer would carry a token that is part of the URL.
            .referer(false)
            // A server that compresses a stream holds its events back.
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .pool_max_idle_per_host(32)
    }

    /// The root cause and the proxy, if there was one. The URL is left out, since it may hold a secret.
    pub(crate) fn describe(&self, error: reqwest::Error) -> String {
        let proxy = error.url().and_then(|url| self.proxy_name(url));
        let cause = if error.is_timeout() { "timed out".into() } else { root_cause(&error.without_url()) };
        match proxy {
            Some(proxy) => format!("{cause} (through the proxy {proxy})"),
            None => cause,
        }
    }
}

fn root_cause(error: &dyn Error) -> String {
    let root = std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error);
    // rustls puts these words before our own account of a certificate.
    root.to_string().trim_start_matches("other error: ").to_owned()
}

/// At most `max_bytes` of the body, and whether there was more.
pub(crate) async fn read_capped(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            body.truncate(max_bytes);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}
