//! Checking the network addresses in the settings.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::Url;

pub(crate) fn socket_address(host: &str, port: u16) -> Result<SocketAddr, &'static str> {
    let address: Result<IpAddr, _> = match host.trim_matches(['[', ']']) {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        host => host.parse(),
    };
    address
        .map(|address| (address, port).into())
        .map_err(|_| "expected an IP address, such as 127.0.0.1 or 0.0.0.0")
}

pub(crate) fn url(text: &str, schemes: &[&str]) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| url.has_host() && schemes.contains(&url.scheme()));
    url.ok_or_else(|| format!("expected a URL that starts with {}://", schemes.join(":// or ")))
}

/// An address that routes are appended to, with no slash at the end.
pub(crate) fn base_url(text: &str) -> Result<String, String> {
    let url = url(text, &["http", "https"])?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err("expected a URL with no ? or # part".into());
    }
    Ok(url.as_str().trim_end_matches('/').into())
}
