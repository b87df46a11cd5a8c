//! Choosing the secrets for a server, and giving them to git.

use base64::prelude::{BASE64_STANDARD, Engine};
use operator_sandbox::Command;
use url::{Host, Url};

use super::repository::Setting;
use crate::workspace::{Credentials, Login};

/// The user name that goes with a token, unless the URL has one.
const TOKEN_USER: &str = "x-access-token";
/// Masking anything shorter would garble ordinary output.
const MIN_MASKED_LEN: usize = 6;
const SSH: &str = "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none \
    -o StrictHostKeyChecking=accept-new -o UpdateHostKeys=no -o GlobalKnownHostsFile=/dev/null \
    -o \"UserKnownHostsFile=\\\"$KNOWN_HOSTS\\\"\"";

/// Sets the author and committer that a request names.
pub(super) fn with_identity(mut command: Command, credentials: &Credentials) -> Command {
    let Credentials::Request(login) = credentials else { return command };
    for (part, value) in [("NAME", login.git_name()), ("EMAIL", login.git_email())] {
        if let Some(value) = value {
            command = command.env(&format!("GIT_AUTHOR_{part}"), value);
            command = command.env(&format!("GIT_COMMITTER_{part}"), value);
        }
    }
    command
}

fn login_for<'a>(server: &Server, credentials: &'a Credentials) -> Option<&'a Login> {
    match credentials {
        Credentials::Request(login) => Some(login),
        Credentials::Stored(_) if server.0.scheme() == "http" && !server.is_loopback() => None,
        Credentials::Stored(logins) => {
            logins.get(&server.host_and_port()).or_else(|| logins.get(&server.host()))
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
    pub(super) fn add(&mut self, server: &Server, credentials: Option<&Credentials>) -> Result<(), String> {
        let login = credentials.and_then(|credentials| login_for(server, credentials));
        if server.is_ssh() {
            // OpenSSH refuses a key with CRLF, or without its last line end.
            let key = login.and_then(Login::ssh_private_key);
            self.keys.extend(key.map(|key| key.replace("\r\n", "\n") + "\n"));
            return Ok(());
        }
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let token = login.and_then(Login::token).map(String::from);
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

    pub(super) fn give_to(&self, mut command: Command, through_proxy: bool) -> Command {
        for (index, token) in self.tokens.iter().enumerate() {
            let answer = format!("password={}\n", token.password);
            command = command.secret_file(&format!("token-{index}"), answer.as_bytes());
        }
        let mut ssh = SSH.to_owned();
        if through_proxy {
            command = command.secret_file("tunnel", include_bytes!("tunnel.sh"));
            ssh.insert_str(0, "bash \"$SECRETS_DIR/tunnel\" ");
        }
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
