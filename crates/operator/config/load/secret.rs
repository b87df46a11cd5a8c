//! Secrets, and keeping them out of everything that is printed.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub(crate) const MASK: &str = "[redacted]";

/// Masking anything shorter would garble ordinary text.
const MIN_MASKED_LEN: usize = 8;
/// Ordinary words often end in the first few letters of some secret.
const MIN_HELD_BACK_LEN: usize = 4;

/// Longest first, so that a secret is masked before a part of it is.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

#[derive(Clone, Debug)]
pub(crate) struct Secret(SecretString);

impl Secret {
    pub(crate) fn new(value: String) -> Self {
        Self(value.into())
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

/// Masks every secret that this process has loaded, also those that a reload has replaced.
pub(crate) fn redact(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in KNOWN.read().unwrap_or_else(PoisonError::into_inner).iter() {
        if text.contains(secret) {
            text = Cow::Owned(text.replace(secret, MASK));
        }
    }
    text
}

/// [`redact`] for a text that is still growing. An ending that may turn into a secret is left out.
pub(crate) fn redact_unfinished(text: &str) -> String {
    let mut text = redact(text).into_owned();
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let beginnings =
        known.iter().flat_map(|secret| (MIN_HELD_BACK_LEN..secret.len()).filter_map(|end| secret.get(..end)));
    let held_back = beginnings.filter(|beginning| text.ends_with(beginning)).map(str::len).max();
    text.truncate(text.len() - held_back.unwrap_or(0));
    text
}

/// Also remembers the parts that travel alone: what follows a bot's id or `Bearer`, and each line of a key.
pub(crate) fn remember(secret: &str) {
    if is_placeholder(secret) {
        return;
    }
    for line in secret.lines().map(str::trim).filter(|line| !line.starts_with("-----")) {
        remember_exactly(line);
        // What follows a URL's last colon is its port and path.
        if line.contains("://") {
            remember_in_url(line);
        } else {
            remember_exactly(line.rsplit([':', ' ']).next().unwrap_or(line));
        }
    }
}

/// Remembers the password and the secret query values of a URL.
pub(crate) fn remember_in_url(text: &str) {
    let Ok(url) = Url::parse(text) else { return };
    if let Some(password) = url.password() {
        remember_exactly(password);
        remember_exactly(&format!("{}:{password}", url.username()));
    }
    url.query_pairs()
        .filter(|(name, value)| looks_secret(name, value))
        .for_each(|(_, value)| remember(&value));
}

fn remember_exactly(text: &str) {
    if text.len() < MIN_MASKED_LEN {
        return;
    }
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if let Err(at) = known.binary_search_by(|other| (text.len(), text).cmp(&(other.len(), other))) {
        known.insert(at, text.into());
    }
}

/// For variables, headers and options, where only the name and the look of a value can tell.
pub(crate) fn looks_secret(name: &str, value: &str) -> bool {
    const WORDS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "credential", "cookie"];
    let name = name.to_ascii_lowercase();
    let is_place = value.starts_with(['/', '~', '.']) || value.contains("://");
    let is_random = value.len() >= 24
        && value.contains(|c: char| c.is_ascii_digit())
        && !value.contains(|c: char| c.is_whitespace() || c == '@');
    !is_place && (is_random || WORDS.iter().any(|word| name.contains(word)))
}

/// `YOUR_BOT_TOKEN`, also as `xoxb-YOUR-TOKEN` or `<your_token>`.
pub(crate) fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_uppercase();
    let prefixes = ["", "<", "XOXB-", "XAPP-", "SK-", "SK-ANT-"];
    let mut rests = prefixes.iter().filter_map(|prefix| value.strip_prefix(prefix));
    rests.any(|rest| rest.starts_with("YOUR_") || rest.starts_with("YOUR-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_their_parts_are_masked_and_ordinary_words_are_not() {
        ["71:telegram-half", "Bearer header-half", "-----BEGIN-----\nline-of-a-key\n", "short"]
            .into_iter()
            .for_each(remember);
        remember_in_url("http://me:proxy-password@127.0.0.1:9/?key=in-the-query&page=just-a-page");
        let text =
            "/bot71:telegram-half 71%3Atelegram-half header-half line-of-a-key proxy-password in-the-query";
        assert_eq!(redact(text).replace(MASK, "#"), "/bot# 71%3A# # # # #");
        assert_eq!(redact_unfinished("line-of-a-key and proxy-pass"), format!("{MASK} and "));
        assert_eq!(redact_unfinished("a proxy-passage"), "a proxy-passage");
        assert!(matches!(redact("short just-a-page"), Cow::Borrowed(_)));
        assert!(!format!("{:?}", Secret::new("hidden".into())).contains("hidden"));
        assert!(looks_secret("GITHUB_TOKEN", "abcdefgh"));
        assert!(!looks_secret("KEY_FILE", "/etc/a/key") && !looks_secret("NODE_ENV", "production"));
    }
}
