//! One entry in a list of hosts.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Host;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Entry {
    pub(super) pattern: Pattern,
    pub(super) port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    Any,
    /// The names below this domain, but not the domain itself.
    Below(String),
    Name(String),
    Address(IpAddr),
}

impl Pattern {
    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Pattern::Any => true,
            Pattern::Below(domain) => name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')),
            Pattern::Name(listed) => listed == name,
            Pattern::Address(_) => false,
        }
    }
}

/// An address in any spelling, or a name in lower-case ASCII without a final dot.
pub(super) fn host(text: &str) -> Option<Host> {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let host = Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()?;
    (!matches!(&host, Host::Domain(name) if !name.split('.').all(is_label))).then_some(host)
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(text: &str) -> Result<Entry, String> {
        let text = text.trim();
        if text.contains('/') {
            return Err(format!("{text:?} is a URL or a range of addresses; write one host, with no /"));
        } else if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(Entry { pattern: Pattern::Address(address.to_canonical()), port: None });
        }
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => match port.parse() {
                Ok(port @ 1..) => (name, Some(port)),
                _ => return Err(format!("the port in {text:?} must be a number from 1 to 65535")),
            },
            None => (text, None),
        };
        let domain = name.strip_prefix("*.");
        let pattern = match (host(domain.unwrap_or(name)), domain) {
            _ if name == "*" => Pattern::Any,
            (Some(Host::Domain(domain)), Some(_)) => Pattern::Below(domain),
            (Some(Host::Domain(name)), None) => Pattern::Name(name),
            (Some(Host::Ipv4(address)), None) => Pattern::Address(address.into()),
            (Some(Host::Ipv6(address)), None) => Pattern::Address(address.to_canonical()),
            _ => {
                return Err(format!(
                    "{text:?} is not a host; expected *, *.example.com, example.com or an address, \
                     with :port if wanted"
                ));
            }
        };
        Ok(Entry { pattern, port })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.pattern {
            Pattern::Any => write!(formatter, "*"),
            Pattern::Below(domain) => write!(formatter, "*.{domain}"),
            Pattern::Name(name) => write!(formatter, "{name}"),
            Pattern::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Pattern::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl TryFrom<String> for Entry {
    type Error = String;

    fn try_from(text: String) -> Result<Entry, String> {
        text.parse()
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> String {
        entry.to_string()
    }
}
