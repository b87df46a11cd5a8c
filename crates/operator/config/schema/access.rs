//! `allow_from` and `approvers`.

use operator_channels::{Platform, UserId};

use crate::config::load::secret::is_placeholder;

/// After an `@`, a shorter word with a letter in it is a name, even if it has the form of an id.
const MIN_ID_LENGTH_AFTER_AT: usize = 9;

#[derive(Clone)]
pub(crate) struct AccessList {
    platform: Platform,
    entries: Vec<Entry>,
}

#[derive(Clone)]
enum Entry {
    Everyone,
    Id(String),
    Name(String),
    /// Kept, with the reason, so that a list of useless entries admits nobody and not everybody.
    Nobody(&'static str),
    /// An error in the settings, with its remedy.
    Mistake(&'static str),
}

impl AccessList {
    pub(super) fn new(platform: Platform, entries: &[String]) -> Self {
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
        let description = self.platform.description();
        let id = match (description.parse_user_id)(id) {
            UserId::Valid(id) => id,
            UserId::Shared(_) => return false,
            _ => id.to_owned(),
        };
        let second_id = username.filter(|_| !description.has_usernames);
        let matches = |entry: &Entry| match entry {
            Entry::Everyone => true,
            Entry::Id(listed) => *listed == id || second_id == Some(listed.as_str()),
            Entry::Name(listed) => username.is_some_and(|name| name.eq_ignore_ascii_case(listed)),
            Entry::Nobody(_) | Entry::Mistake(_) => false,
        };
        !id.is_empty() && (self.is_empty() || self.entries.iter().any(matches))
    }

    /// The position of each entry that is an error, and its remedy.
    pub(super) fn mistakes(&self) -> impl Iterator<Item = (usize, &'static str)> {
        self.entries.iter().enumerate().filter_map(|(index, entry)| match entry {
            Entry::Mistake(remedy) => Some((index, *remedy)),
            _ => None,
        })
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
    fn parse(platform: Platform, written: &str) -> Self {
        let entry = match written.split_once(':') {
            Some((prefix, _)) if prefix.contains('|') => written,
            Some((prefix, rest)) if prefix.trim().eq_ignore_ascii_case(platform.name()) => rest.trim(),
            Some(_) => return Self::Nobody("what stands before its colon is not this platform's name"),
            None => written,
        };
        let id_and_name = entry.split_once('|');
        let marked = id_and_name.map_or(entry, |(id, _)| id.trim());
        let word = marked.strip_prefix('@').unwrap_or(marked);
        let is_username = word.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let description = platform.description();
        let is_marked_as_name = description.has_usernames
            && marked.starts_with('@')
            && word.len() < MIN_ID_LENGTH_AFTER_AT
            && word.contains(char::is_alphabetic);
        match (description.parse_user_id)(word) {
            _ if entry == "*" => Self::Everyone,
            _ if is_placeholder(word) => Self::Nobody("it is a placeholder"),
            UserId::Shared(reason) => Self::Nobody(reason),
            UserId::Mistake(remedy) => Self::Mistake(remedy),
            UserId::Valid(id) if !is_marked_as_name => Self::Id(id),
            _ if !description.has_usernames => {
                Self::Nobody("it is not an id, and this platform has no usernames")
            }
            _ if word.starts_with('-') => Self::Nobody("it is the id of a group, not of a person"),
            _ if is_username && !word.is_empty() && id_and_name.is_none() => Self::Name(word.into()),
            _ => Self::Nobody("it is neither an id nor a username"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{AccessList, Platform};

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
            let named = Platform::configurable().find(|each| each.name() == platform).unwrap();
            let list = AccessList::new(named, &[entry.into()]);
            assert_eq!(list.admits(id, username), admitted, "{entry} and {id} on {platform}");
        }
    }
}
