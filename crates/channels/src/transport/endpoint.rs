//! Where a platform is reached, and through which client.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Proxy, Url};

/// Names the proxy that a request to a URL goes through, if any. The name appears in error messages, so it
/// must hold no password.
pub type ProxyLookup = Arc<dyn Fn(&Url) -> Option<String> + Send + Sync>;

/// Where a platform is reached.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Endpoint<'a> {
    /// An origin, with no trailing slash, to use instead of the platform's own.
    pub base_url: Option<&'a str>,
    /// For HTTP calls and WebSockets. It is ignored after [`Self::with_client`].
    pub proxy: Option<&'a str>,
    client: Option<(&'a Client, &'a ProxyLookup)>,
}

impl<'a> Endpoint<'a> {
    pub fn new(base_url: Option<&'a str>, proxy: Option<&'a str>) -> Self {
        Self { base_url, proxy, client: None }
    }

    /// Makes every request and opens every WebSocket through `client`, with its proxies and certificates.
    ///
    /// The client must speak HTTP/1.1 for WebSockets, and follow redirects for downloads. It must send no
    /// `Referer`, which would carry a token in the URL across a redirect.
    pub fn with_client(self, client: &'a Client, proxy_for: &'a ProxyLookup) -> Self {
        Self { client: Some((client, proxy_for)), ..self }
    }

    pub(super) fn client(&self) -> reqwest::Result<(Client, ProxyLookup)> {
        if let Some((client, proxy_for)) = self.client {
            return Ok((client.clone(), Arc::clone(proxy_for)));
        }
        let mut builder = Client::builder()
            .http1_only()
            .referer(false)
            .connect_timeout(Duration::from_secs(10))
            .pool_idle_timeout(Duration::from_secs(60));
        if let Some(proxy) = self.proxy {
            builder = builder.proxy(Proxy::all(proxy)?);
        }
        let name = self.proxy.map(without_credentials);
        Ok((builder.build()?, Arc::new(move |_| name.clone())))
    }
}

fn without_credentials(proxy: &str) -> String {
    proxy.rsplit_once('@').map_or(proxy, |(_, address)| address).to_owned()
}
