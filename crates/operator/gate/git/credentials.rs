//! Git's secrets, and which server may have which.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use operator_sandbox::Command;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::repository::Setting;
use crate::config::{Config, Secret};

/// The user name that goes with a token, unless the URL has one.
const TOKEN_USER: &str = "x-access-token";
/// Masking anything shorter would garble ordinary output.
const MIN_MASKED_LEN: usize = 6;
const SSH: &str = "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none \
    -o StrictHostKeyChecking=accept-new -o UpdateHostKeys=no -o GlobalKnownHostsFile=/dev/null \
    -o \"UserKnownHostsFile=\\\"$KNOWN_HOSTS\\\"\"";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Credentials {
    /// For the server that the request's caller means.
    Request(Login),
    /// By host, with its port if it has one.
    Stored(BTreeMap<String, Login>),
}

/// Credentials that live for one request.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Login {
    /// Sent as the password over HTTP or HTTPS.
    token: Option<String>,
    /// A private key without a passphrase.
    ssh_private_key: Option<String>,
    /// The author and committer.
    git_name: Option<String>,
    git_email: Option<String>,
}

fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Credentials {
    pub(crate) fn stored(config: &Config) -> Self {
        let text = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.expose().to_owned());
        let logins = config.git_credentials.iter().map(|(host, stored)| {
            let (token, ssh_private_key) = (text(&stored.token), text(&stored.ssh_private_key));
            (host.clone(), Login { token, ssh_private_key, ..Login::default() })
        });
        Self::Stored(logins.collect())
    }

    pub(super) fn has_secret(&self) -> bool {
        match self {
            Self::Request(login) => given(&login.token).or(given(&login.ssh_private_key)).is_some(),
            Self::Stored(logins) => !logins.is_empty(),
        }
    }

    pub(super) fn has_request_secret(&self) -> bool {
        matches!(self, Self::Request(_)) && self.has_secret()
    }

    pub(super) fn sign(&self, mut command: Command) -> Command {
        let Self::Request(login) = self else { return command };
        for (part, value) in [("NAME", &login.git_name), ("EMAIL", &login.git_email)] {
            if let Some(value) = given(value) {
                command = command.env(&format!("GIT_AUTHOR_{part}"), value);
                command = command.env(&format!("GIT_COMMITTER_{part}"), value);
            }
        }
        command
    }

    fn login(&self, server: &Server) -> Option<&Login> {
        match self {
            Self::Request(login) => Some(login),
            Self::Stored(_) if server.0.scheme() == "http" && !server.is_loopback() => None,
            Self::Stored(logins) => {
                logins.get(&server.host_and_port()).or_else(|| logins.get(&server.host()))
            }
        }
    }
}

/// A remote that is reached over HTTP, HTTPS or SSH.
pub(super) struct Server(Url);

impl Server {
    pub(super) fn parse(remote: &str) -> Option<Self> {
        let url = match remote.split_once(':') {
            Some(_) if remote.contains("://") => Url::parse(remote),
            Some((host, path)) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")),
            _ => return None,
        };
        url.ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ssh") && url.has_host()).map(Self)
    }

    pub(super) fn is_ssh(&self) -> bool {
        self.0.scheme() == "ssh"
    }

    pub(super) fn origin(&self) -> String {
        format!("{}://{}", self.0.scheme(), self.host_and_port())
    }

    /// The URL without its password, if it has one.
    pub(super) fn without_password(&self) -> Option<String> {
        let mut url = self.0.clone();
        self.0.password().and(url.set_password(None).ok()).map(|()| url.into())
    }

    fn host(&self) -> String {
        self.0.host_str().unwrap_or_default().to_lowercase()
    }

    fn host_and_port(&self) -> String {
        format!("{}:{}", self.host(), self.0.port_or_known_default().unwrap_or(22))
    }

    fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}

/// The secrets that one command gets.
#[derive(Default)]
pub(super) struct Keyring {
    tokens: Vec<Token>,
    keys: Vec<String>,
}

struct Token {
    origin: String,
    user: String,
    password: String,
}

impl Keyring {
    /// Adds the password in the server's URL, or else what `credentials` has for it.
    pub(super) fn admit(&mut self, server: &Server, credentials: Option<&Credentials>) -> Result<(), String> {
        let login = credentials.and_then(|credentials| credentials.login(server));
        if server.is_ssh() {
            // OpenSSH refuses a key with CRLF, or without its last line end.
            let key = login.and_then(|login| given(&login.ssh_private_key));
            self.keys.extend(key.map(|key| key.replace("\r\n", "\n") + "\n"));
            return Ok(());
        }
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let token = login.and_then(|login| given(&login.token)).map(String::from);
        let Some(password) = server.0.password().map(decoded).or(token) else { return Ok(()) };
        if password.contains(char::is_control) || server.host().contains('*') {
            return Err("a token must be one line of text, and its host a plain name".into());
        }
        let user = Some(server.0.username()).filter(|user| !user.is_empty()).unwrap_or(TOKEN_USER);
        self.tokens.push(Token { origin: server.origin(), user: decoded(user), password });
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tokens.is_empty() && self.keys.is_empty()
    }

    /// Git asks a helper only for its protocol, host and port, so a redirect elsewhere gets nothing.
    pub(super) fn settings(&self) -> impl Iterator<Item = Setting> {
        self.tokens.iter().enumerate().flat_map(|(index, Token { origin, .. })| {
            [
                (format!("credential.{origin}.username"), TOKEN_USER.into()),
                (format!("credential.{origin}.helper"), format!("!cat \"$SECRETS_DIR/token-{index}\"; :")),
            ]
        })
    }

    pub(super) fn hand_to(&self, mut command: Command) -> Command {
        for (index, token) in self.tokens.iter().enumerate() {
            let answer = format!("password={}\n", token.password);
            command = command.secret_file(&format!("token-{index}"), answer.as_bytes());
        }
        let mut ssh = SSH.to_owned();
        for (index, key) in self.keys.iter().enumerate() {
            command = command.secret_file(&format!("key-{index}"), key.as_bytes());
            ssh += &format!(" -i \"$SECRETS_DIR/key-{index}\"");
        }
        command.env("GIT_SSH_COMMAND", ssh).env("GIT_SSH_VARIANT", "ssh")
    }

    /// A server may repeat what it was sent.
    pub(super) fn scrub(&self, text: &str) -> String {
        let tokens = self.tokens.iter().flat_map(|Token { user, password, .. }| {
            [BASE64_STANDARD.encode(format!("{user}:{password}")), password.clone()]
        });
        let secrets = tokens.chain(self.keys.iter().flat_map(|key| key.lines().map(String::from)));
        let secrets = secrets.filter(|secret| secret.len() >= MIN_MASKED_LEN);
        secrets.fold(text.to_owned(), |text, secret| text.replace(&secret, "[redacted]"))
    }
}
