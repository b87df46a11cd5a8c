//! `gateway.database_url`: where PostgreSQL is, and how to reach it.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Host, SslMode};

use crate::config::load::secret;

const FORM: &str = "expected a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE";
const DEFAULT_PORT: u16 = 5432;

#[derive(Clone, PartialEq)]
pub(crate) struct Database {
    pub(crate) settings: tokio_postgres::Config,
    /// The only authority that is trusted for the server's certificate, if the URL names one.
    pub(crate) root_certificate: Option<PathBuf>,
}

impl Database {
    /// An error never quotes the URL, since it holds a password.
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let rest =
            url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")).ok_or(FORM)?;
        // Otherwise a part of the password could be taken for the host, which is shown and looked up.
        if rest.split_once(['@', '/', '?']).is_some_and(|(_, after)| after.contains('@')) {
            return Err(
                "has an @ in the wrong place; in a name or a password, write @ as %40, / as %2F and ? as %3F"
                    .into(),
            );
        }
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut tls, mut root_certificate, mut options) = (None, None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", mode)) => tls = Some(tls_mode(mode)?),
                Some(("sslrootcert", file)) => {
                    root_certificate = Some(percent_decode_str(file).decode_utf8_lossy())
                }
                _ => options.push(option),
            }
        }
        let parsed = format!("{place}?{}", options.join("&")).parse::<tokio_postgres::Config>();
        let mut settings = parsed.map_err(|error| match std::error::Error::source(&error) {
            Some(cause) => format!("{cause}; {FORM}"),
            None => FORM.into(),
        })?;
        if settings.get_hosts().is_empty() {
            return Err(format!("names no host; {FORM}"));
        }
        if let Some(password) = settings.get_password() {
            secret::remember(&String::from_utf8_lossy(password));
        }
        settings.ssl_mode(tls.unwrap_or(if root_certificate.is_some() {
            SslMode::Require
        } else {
            SslMode::Disable
        }));
        let root_certificate =
            root_certificate.filter(|file| file != "system").map(|file| file.into_owned().into());
        Ok(Self { settings, root_certificate })
    }
}

/// Whenever TLS is used, the server's certificate and name are verified.
fn tls_mode(name: &str) -> Result<SslMode, String> {
    match name {
        "disable" | "allow" => Ok(SslMode::Disable),
        "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err("has an unknown sslmode; expected disable, prefer, require or verify-full".into()),
    }
}

/// The URL without its user, password and options.
impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.settings.get_ports();
        let address = |(at, host): (usize, &Host)| {
            let port = ports.get(at).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        };
        let addresses: Vec<_> = self.settings.get_hosts().iter().enumerate().map(address).collect();
        write!(f, "postgres://{}/{}", addresses.join(","), self.settings.get_dbname().unwrap_or_default())
    }
}
