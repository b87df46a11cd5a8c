//! Which proxy a request takes.

use std::net::IpAddr;
use std::sync::LazyLock;

use hyper_util::client::proxy::matcher::Matcher;
use operator_sandbox::HostProxy;
use url::{Host, Position, Url};

const SOCKS_PORT: u16 = 1080;

static ENVIRONMENT: LazyLock<Environment> =
    LazyLock::new(|| Environment::read(|name| std::env::var(name).ok()));

/// How a client reaches its servers. It has no `Debug`, since a proxy's URL may hold a password.
#[derive(Clone)]
pub(crate) enum Route {
    Direct,
    /// As `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` say, except to loopback.
    Environment,
    /// Through this proxy, whatever the host.
    Proxy(Url),
}

impl Route {
    /// The route of a `proxy` setting, which may be unset.
    pub(crate) fn configured(proxy: Option<&str>) -> Result<Self, &'static str> {
        proxy.map_or(Ok(Self::Environment), |proxy| parse(proxy).map(Self::Proxy))
    }

    /// Over plain HTTP, a proxy could read the worker's token and the git credentials that go with a call.
    pub(crate) fn to_worker(url: &str) -> Self {
        if Url::parse(url).is_ok_and(|url| url.scheme() == "https") {
            Self::Environment
        } else {
            Self::Direct
        }
    }

    /// The proxy that a request for `url` takes, without its user name and password.
    pub(crate) fn proxy_name(&self, url: &Url) -> Option<String> {
        let proxy = self.proxy_for(url)?;
        Some(format!("{}://{}", proxy.scheme(), &proxy[Position::BeforeHost..Position::AfterPort]))
    }

    pub(super) fn proxy_for(&self, url: &Url) -> Option<&Url> {
        match self {
            Self::Direct => None,
            Self::Environment => ENVIRONMENT.proxy_for(url),
            Self::Proxy(proxy) => Some(proxy),
        }
    }
}

/// The environment's proxies, for the sandbox's own proxy to pass connections on to.
pub(crate) fn host_proxy() -> HostProxy {
    let [http, https] = [&ENVIRONMENT.http, &ENVIRONMENT.https].map(|url| url.as_ref().map(Url::to_string));
    HostProxy::new(http, https, &ENVIRONMENT.no_proxy)
}

struct Environment {
    http: Option<Url>,
    https: Option<Url>,
    no_proxy: String,
    /// Intercepts every host that `NO_PROXY` does not list.
    unlisted: Matcher,
}

impl Environment {
    fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| {
            let mut values = [name, &name.to_ascii_lowercase()].map(&variable).into_iter().flatten();
            values.find(|value| !value.trim().is_empty())
        };
        let proxy = |name: &str| {
            parse(&either_case(name)?).inspect_err(|why| tracing::warn!("{name} is ignored: {why}")).ok()
        };
        let listed = either_case("NO_PROXY").unwrap_or_default();
        // The matcher takes neither `*.example.com` nor spaces for commas, and its `*` leaves out addresses.
        let listed = listed.split([',', ' ']).map(|entry| match entry {
            "*" => "*,0.0.0.0/0,::/0",
            _ => entry.trim_start_matches('*'),
        });
        let no_proxy = listed.collect::<Vec<_>>().join(",");
        let unlisted = Matcher::builder().all("http://proxy").no(&no_proxy).build();
        let all = proxy("ALL_PROXY");
        Self {
            http: proxy("HTTP_PROXY").or(all.clone()),
            https: proxy("HTTPS_PROXY").or(all),
            no_proxy,
            unlisted,
        }
    }

    fn proxy_for(&self, url: &Url) -> Option<&Url> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http }.as_ref()?;
        let origin = format!("http://{}", url.host_str()?.trim_end_matches('.')).parse().ok()?;
        (!is_loopback(url) && self.unlisted.intercept(&origin).is_some()).then_some(proxy)
    }
}

/// Whether the URL's host means this machine, which a proxy would take to mean its own.
fn is_loopback(url: &Url) -> bool {
    let is_here = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => is_here(address.into()),
        Some(Host::Ipv6(address)) => is_here(address.into()),
        None => false,
    }
}

/// The error quotes nothing, since the text may hold a password.
fn parse(text: &str) -> Result<Url, &'static str> {
    const EXPECTED: &str = "expected an http://, https://, socks5:// or socks5h:// URL, \
                            with any punctuation in its password percent-encoded";
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    // An @ after the host shows that a password was taken for a port and a path.
    let is_whole = |url: &Url| url.has_host() && !url[Position::BeforePath..].contains('@');
    let mut url = url.ok().filter(is_whole).ok_or(EXPECTED)?;
    match url.scheme() {
        "http" | "https" => {}
        "socks4" | "socks4a" | "socks5" | "socks5h" => {
            url.set_port(url.port().or(Some(SOCKS_PORT))).map_err(|()| EXPECTED)?;
        }
        _ => return Err(EXPECTED),
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host of the proxy that is chosen. Nothing connects.
    fn chosen(variables: &[(&str, &str)], url: &str) -> Option<String> {
        let variable =
            |name: &str| variables.iter().find(|each| each.0 == name).map(|each| each.1.to_owned());
        Some(Environment::read(variable).proxy_for(&url.parse().unwrap())?.host_str()?.to_owned())
    }

    #[test]
    fn each_scheme_has_its_variable_and_an_empty_one_is_unset() {
        let variables =
            [("HTTPS_PROXY", ""), ("https_proxy", " secure:3128\r"), ("ALL_PROXY", "socks5h://any")];
        assert_eq!(chosen(&variables, "https://a.test").unwrap(), "secure");
        assert_eq!(chosen(&variables, "http://a.test").unwrap(), "any");
        assert_eq!(chosen(&[("HTTP_PROXY", "plain")], "https://a.test"), None);
    }

    #[test]
    fn loopback_and_listed_hosts_go_direct() {
        let variables = [("ALL_PROXY", "proxy"), ("no_proxy", "a.test, *.b.test 192.0.2.0/25")];
        let loopback = "localhost LOCALHOST. app.localhost 127.8.8.8 0.0.0.0 [::1] [::ffff:127.0.0.1]";
        for host in loopback.split(' ').chain(["a.test", "x.a.test.", "x.b.test", "192.0.2.7"]) {
            assert_eq!(chosen(&variables, &format!("http://{host}:81/")), None, "{host}");
        }
        for host in ["localhost.test", "nota.test", "192.0.2.200"] {
            let url = format!("http://{host}/");
            assert!(chosen(&variables, &url).is_some(), "{host}");
            assert_eq!(chosen(&[("ALL_PROXY", "proxy"), ("NO_PROXY", "*")], &url), None, "{host}");
        }
    }

    #[test]
    fn a_proxy_is_named_without_its_login() {
        let name = |proxy| Route::configured(Some(proxy)).ok()?.proxy_name(&"http://a.test".parse().unwrap());
        assert_eq!(name("me:p@ss@proxy:3128").unwrap(), "http://proxy:3128");
        assert_eq!(name("socks5h://me:pass@proxy").unwrap(), "socks5h://proxy:1080");
        assert_eq!(name("http://me:12/34@proxy"), None);
        assert_eq!(name("ftp://proxy"), None);
    }
}
