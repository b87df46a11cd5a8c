//! The name of a workspace.

use crate::config::Config;
use crate::store::Person;
use crate::text::sha256_hex;

/// Safe to use as a folder's name and in a URL's path.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct WorkspaceId(String);

impl WorkspaceId {
    pub(crate) const PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$";

    /// Returns `None` unless `text` matches [`Self::PATTERN`].
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_valid = text.len() <= 64
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        is_valid.then(|| Self(text.into()))
    }

    pub(crate) fn of_person(config: &Config, person: &Person) -> Self {
        if !config.agent.workspace_per_user {
            return Self::shared();
        }
        Self::of_account(&person.platform, &person.id)
    }

    fn of_account(platform: &str, id: &str) -> Self {
        // Anything but letters and digits is escaped, so that two people never get the same name.
        let escaped = |byte: u8| {
            if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("_{byte:02x}") }
        };
        let name = format!("{platform}-{}", id.bytes().map(escaped).collect::<String>());
        // No escaped id has a hyphen, so the hash of a long one cannot be taken for another person's id.
        Self::parse(&name).unwrap_or_else(|| Self(format!("{platform}--{}", &sha256_hex(id)[..40])))
    }

    /// Everybody shares an MCP server, so it must not see any one person's files.
    pub(super) fn of_server(config: &Config, tool_prefix: &str) -> Self {
        if config.agent.workspace_per_user { Self(tool_prefix.into()) } else { Self::shared() }
    }

    /// The workspace of a gateway that has only one.
    pub(super) fn shared() -> Self {
        Self("default".into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

#[test]
fn every_person_gets_a_valid_name_of_their_own() {
    let name = |id: &str| WorkspaceId::of_account("dingtalk", id).0;
    assert_eq!(name("a.b"), "dingtalk-a_2eb");
    let [first, second] = ["1", "2"].map(|end| name(&(".".repeat(40) + end)));
    assert!(first != second && WorkspaceId::parse(&first).is_some());
}
