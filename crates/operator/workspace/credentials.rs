//! The git credentials of a call. They are sent to workers, so their serialised form is fixed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, Secret};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Credentials {
    /// Given with one HTTP request, for whichever server that request is about.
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

impl Login {
    pub(crate) fn token(&self) -> Option<&str> {
        given(&self.token)
    }

    pub(crate) fn ssh_private_key(&self) -> Option<&str> {
        given(&self.ssh_private_key)
    }

    pub(crate) fn git_name(&self) -> Option<&str> {
        given(&self.git_name)
    }

    pub(crate) fn git_email(&self) -> Option<&str> {
        given(&self.git_email)
    }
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

    pub(crate) fn has_secret(&self) -> bool {
        match self {
            Self::Request(login) => login.token().or(login.ssh_private_key()).is_some(),
            Self::Stored(logins) => !logins.is_empty(),
        }
    }

    pub(crate) fn has_request_secret(&self) -> bool {
        matches!(self, Self::Request(_)) && self.has_secret()
    }
}
