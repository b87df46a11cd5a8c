//! Lists of the hosts that may be reached, and judging a destination by them.

mod address;
mod entry;

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use url::Host;

pub use address::{is_private_name, is_public_address};
use entry::{Entry, Pattern};

/// One or more lists of hosts. A destination must be on each of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedHosts(Vec<Vec<Entry>>);

/// The proxies that this machine itself uses. It has no `Debug`, since a URL may hold a password.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HostProxy {
    pub(crate) http: Option<String>,
    pub(crate) https: Option<String>,
    pub(crate) no_proxy: String,
}

impl HostProxy {
    /// Takes the proxies' URLs, and the hosts that are reached without them, separated by commas.
    pub fn new(http: Option<String>, https: Option<String>, no_proxy: &str) -> HostProxy {
        HostProxy { http, https, no_proxy: no_proxy.into() }
    }
}

impl AllowedHosts {
    /// Each entry is `*`, `*.domain`, a name or an address, with an optional port.
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<AllowedHosts, String> {
        let list: Result<_, _> = entries.iter().map(|entry| entry.as_ref().parse()).collect();
        Ok(AllowedHosts(vec![list?]))
    }

    /// What both allow.
    pub(crate) fn and(mut self, other: &AllowedHosts) -> AllowedHosts {
        for list in &other.0 {
            if !self.0.contains(list) {
                self.0.push(list.clone());
            }
        }
        self
    }

    /// Judges a host as a URL writes it, before any look-up, since a DNS query can carry data too.
    pub fn allows_host(&self, host: &str, port: u16) -> bool {
        match entry::host(host) {
            Some(Host::Domain(name)) => self.each_list(port, |pattern| pattern.matches(&name)),
            Some(Host::Ipv4(address)) => self.allows_address(None, (address, port).into()),
            Some(Host::Ipv6(address)) => self.allows_address(None, (address, port).into()),
            None => false,
        }
    }

    /// Judges an address, together with the name that resolved to it, if one did.
    pub fn allows_address(&self, name: Option<&str>, address: SocketAddr) -> bool {
        let name = name.map(|name| name.trim_end_matches('.'));
        let ip = address.ip().to_canonical();
        let is_elsewhere = is_public_address(ip) && !address::is_this_machine(ip);
        self.each_list(address.port(), |pattern| match pattern {
            Pattern::Any => is_elsewhere,
            Pattern::Below(_) => is_elsewhere && name.is_some_and(|name| pattern.matches(name)),
            // Programs resolve `localhost` themselves and then connect without the proxy.
            Pattern::Name(listed) if listed == "localhost" => LOCALHOST.contains(&ip),
            Pattern::Name(listed) => name == Some(listed),
            Pattern::Address(listed) => *listed == ip,
        })
    }

    /// Judges a name that another proxy will resolve, so that its address stays unknown.
    pub(crate) fn allows_unresolved(&self, name: &str, port: u16) -> bool {
        self.each_list(port, |pattern| {
            pattern.matches(name) && !(*pattern == Pattern::Any && is_private_name(name))
        })
    }

    /// Whether programs may look names up themselves.
    pub(crate) fn allows_dns(&self) -> bool {
        self.0.iter().all(|list| list.iter().any(|entry| entry.pattern == Pattern::Any))
    }

    fn each_list(&self, port: u16, allows: impl Fn(&Pattern) -> bool) -> bool {
        let fits = |entry: &Entry| entry.port.is_none_or(|only| only == port) && allows(&entry.pattern);
        !self.0.is_empty() && self.0.iter().all(|list| list.iter().any(fits))
    }
}

const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), IpAddr::V6(std::net::Ipv6Addr::LOCALHOST)];

impl std::fmt::Display for AllowedHosts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let written = |list: &Vec<Entry>| match list.as_slice() {
            [] => "no host".into(),
            entries => entries.iter().map(Entry::to_string).collect::<Vec<_>>().join(", "),
        };
        formatter.write_str(&self.0.iter().map(written).collect::<Vec<_>>().join("; and of those only "))
    }
}

/// These only judge. Nothing connects.
#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &str) -> AllowedHosts {
        AllowedHosts::parse(&entries.split_whitespace().collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn names_match_whole_labels_in_any_case() {
        let hosts = list("Code.Example.com. *.example.org db.test:5432 bücher.test");
        for host in ["code.example.com", "CODE.example.com.", "a.b.example.org", "xn--bcher-kva.test"] {
            assert!(hosts.allows_host(host, 443), "{host}");
        }
        for host in ["example.org", "badexample.org", "a.code.example.com", "db.test", "8.8.8.8", ""] {
            assert!(!hosts.allows_host(host, 443), "{host}");
        }
        assert!(hosts.allows_host("db.test", 5432));
    }

    #[test]
    fn only_an_exact_entry_reaches_a_private_address() {
        let hosts = list("* *.a.test db.test 10.0.0.5:5432 fd00::1");
        let allows = |name, address: &str| hosts.allows_address(name, address.parse().unwrap());
        assert!(allows(None, "8.8.8.8:1") && allows(Some("db.test"), "10.0.0.1:1"));
        assert!(allows(None, "[::ffff:10.0.0.5]:5432") && allows(None, "[fd00::1]:1"));
        assert!(!allows(Some("x.a.test"), "10.0.0.1:1") && !allows(None, "10.0.0.5:1"));
        for host in ["2130706433", "0x7f.1", "0", "[::ffff:7f00:1]", "[::]"] {
            assert!(!hosts.allows_host(host, 80), "{host}");
        }
        assert!(hosts.allows_unresolved("b.test", 80) && !hosts.allows_unresolved("db.internal", 80));
    }

    #[test]
    fn two_lists_allow_what_both_do() {
        let hosts = list("*").and(&list("a.test 10.0.0.5"));
        assert!(hosts.allows_host("a.test", 1) && !hosts.allows_host("b.test", 1));
        assert!(!hosts.allows_host("10.0.0.5", 1) && !hosts.allows_dns());
    }

    #[test]
    fn an_entry_is_refused_or_survives_being_written_down() {
        for entry in
            ["", "https://a.test", "10.0.0.0/8", "a.test:0", "a*.test", "*.10.0.0.1", "a b", ".a.test"]
        {
            assert!(AllowedHosts::parse(&[entry]).is_err(), "{entry}");
        }
        let parts = ["*", ".", ":", "::", "[", "]", "a", "É", "1", "80", "test", " ", "%", "ffff"];
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..20_000 {
            let entry: String = (0..random.usize(..7)).map(|_| parts[random.usize(..parts.len())]).collect();
            if let Ok(hosts) = AllowedHosts::parse(&[&entry]) {
                let copy = serde_json::from_value(serde_json::to_value(&hosts).unwrap());
                assert_eq!(copy.ok(), Some(hosts), "{entry}");
            }
        }
    }
}
