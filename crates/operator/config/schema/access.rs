//! `allow_from` and `approvers`.

use crate::config::load::secret::is_placeholder;

/// Telegram gives these to everyone who writes as an anonymous admin or as a channel.
const TELEGRAM_STAND_INS: [&str; 3] = ["1087968824", "136817688", "777000"];

#[derive(Clone, Default)]
pub(crate) struct AccessList {
    platform: &'static str,
    entries: Vec<Entry>,
}

#[derive(Clone)]
enum Entry {
    Everyone,
    Id(String),
    Name(String),
    /// Kept, with the reason, so that a list of useless entries admits nobody and not everybody.
    Nobody(&'static str),
}

impl AccessList {
    pub(super) fn new(platform: &'static str, entries: &[String]) -> Self {
        Self { platform, entries: entries.iter().map(|entry| Entry::parse(platform, entry)).collect() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn admits_everyone(&self) -> bool {
        self.is_empty() || self.entries.iter().any(|entry| matches!(entry, Entry::Everyone))
    }

    pub(crate) fn has_names(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry, Entry::Name(_)))
    }

    /// An empty list admits everyone.
    pub(crate) fn admits(&self, id: &str, username: Option<&str>) -> bool {
        let matches = |entry: &Entry| match entry {
            Entry::Everyone => true,
            Entry::Id(listed) => listed == id,
            Entry::Name(listed) => username.is_some_and(|name| name.eq_ignore_ascii_case(listed)),
            Entry::Nobody(_) => false,
        };
        !is_stand_in(self.platform, id) && (self.is_empty() || self.entries.iter().any(matches))
    }

    /// The position of each entry that can match nobody, and why.
    pub(super) fn useless_entries(&self) -> impl Iterator<Item = (usize, &'static str)> {
        self.entries.iter().enumerate().filter_map(|(index, entry)| match entry {
            Entry::Nobody(reason) => Some((index, *reason)),
            _ => None,
        })
    }

    /// Whether one of these ids is sure to be turned away by `other`.
    pub(super) fn has_id_outside(&self, other: &Self) -> bool {
        let is_outside = |entry: &Entry| matches!(entry, Entry::Id(id) if !other.admits(id, None));
        !other.has_names() && self.entries.iter().any(is_outside)
    }
}

impl Entry {
    fn parse(platform: &str, written: &str) -> Self {
        let entry = match written.split_once(':') {
            Some((prefix, _)) if prefix.contains('|') => written,
            Some((prefix, rest)) if prefix.trim().eq_ignore_ascii_case(platform) => rest.trim(),
            Some(_) => return Self::Nobody("what stands before its colon is not this platform's name"),
            None => written,
        };
        let id_and_name = entry.split_once('|');
        let marked = id_and_name.map_or(entry, |(id, _)| id.trim());
        let word = marked.strip_prefix('@').unwrap_or(marked);
        let is_username = word.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if entry == "*" {
            Self::Everyone
        } else if is_stand_in(platform, word) {
            Self::Nobody("Telegram shares this id among all anonymous senders")
        } else if is_id(platform, word, marked.starts_with('@')) {
            Self::Id(word.into())
        } else if is_placeholder(word) {
            Self::Nobody("it is a placeholder")
        } else if word.starts_with('-') {
            Self::Nobody("it is the id of a group, not of a person")
        } else if is_username && !word.is_empty() && id_and_name.is_none() {
            Self::Name(word.into())
        } else {
            Self::Nobody("it is neither an id nor a username")
        }
    }
}

fn is_stand_in(platform: &str, id: &str) -> bool {
    platform == "telegram" && TELEGRAM_STAND_INS.contains(&id)
}

/// After an `@`, only a Slack id of full length is one: `@USER1` is a name.
pub(crate) fn is_id(platform: &str, word: &str, after_at: bool) -> bool {
    let is_slack_id = word.starts_with(['U', 'W'])
        && word.bytes().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
        && (word.len() >= 9 || !after_at && word.bytes().any(|c| c.is_ascii_digit()));
    !word.is_empty() && word.bytes().all(|c| c.is_ascii_digit()) || platform == "slack" && is_slack_id
}

#[cfg(test)]
mod tests {
    use super::AccessList;

    #[test]
    fn each_form_of_entry_admits_only_whom_it_names() {
        let cases = [
            ("telegram", "1001", "1001", Some("sam"), true),
            ("telegram", "1001", "2002", Some("1001"), false),
            ("telegram", "Telegram:1001", "1001", None, true),
            ("telegram", "discord:1001", "1001", None, false),
            ("telegram", "1001|sam", "1001", Some("renamed"), true),
            ("telegram", "1001|sam", "2002", Some("sam"), false),
            ("telegram", "@Sam", "2002", Some("sAM"), true),
            ("telegram", "sam", "sam", None, false),
            ("telegram", "Sam Smith", "2002", Some("Sam Smith"), false),
            ("telegram", "YOUR_USER_ID", "2002", Some("your_user_id"), false),
            ("telegram", "*", "2002", None, true),
            ("telegram", "*", "1087968824", None, false),
            ("telegram", "777000", "777000", None, false),
            ("discord", "900000000000000001", "900000000000000000", None, false),
            ("slack", "U0123ABCD", "U0123ABCD", None, true),
            ("slack", "slack:W0123ABCD", "W0123ABCD", None, true),
            ("slack", "U0123ABCD", "U0999ZZZZ", Some("u0123abcd"), false),
            ("slack", "@U0123ABCD", "U0999ZZZZ", Some("u0123abcd"), false),
            ("slack", "@USER1", "U0999ZZZZ", Some("user1"), true),
            ("slack", "WENDY", "U0999ZZZZ", Some("wendy"), true),
        ];
        for (platform, entry, id, username, admitted) in cases {
            let list = AccessList::new(platform, &[entry.into()]);
            assert_eq!(list.admits(id, username), admitted, "{entry} and {id} on {platform}");
        }
    }
}
