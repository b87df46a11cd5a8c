//! What a reader sees of each platform's markup.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const TELEGRAM_TAGS: [&str; 12] =
    ["a", "b", "strong", "i", "em", "u", "ins", "s", "del", "code", "pre", "blockquote"];

/// Telegram refuses unknown and unbalanced tags.
pub(super) fn read_html(markup: &str) -> Result<String, String> {
    let mut pieces = markup.split('<');
    let (mut text, mut open) = (pieces.next().unwrap_or("").to_owned(), Vec::new());
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').ok_or("can't parse entities: unclosed tag")?;
        let name = tag.split(' ').next().unwrap_or("");
        match name.strip_prefix('/') {
            Some(name) if open.pop() == Some(name) => {}
            None if TELEGRAM_TAGS.contains(&name) => open.push(name),
            _ => return Err(format!("can't parse entities: unexpected <{tag}>")),
        }
        text.push_str(rest);
    }
    match open.pop() {
        Some(name) => Err(format!("can't parse entities: <{name}> is not closed")),
        None => Ok(unescape(&text.replace("&quot;", "\""))),
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Discord's Markdown, and that of Slack's `markdown` blocks. A link shows as its label.
pub(super) fn read_markdown(markup: &str) -> String {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        let literal = r"```(?:[a-z0-9]*\n)?((?s).*?)\n?```|``(.+?)``|`([^`]+)`|\\([[:punct:]])";
        let links = r"\[([^\]\n]+)\]\([^)\n]+\)|<(https?://[^>\n]+)>|(https?://[!-~]+)";
        Regex::new(&format!(r"{literal}|{links}|\*+|__|~~|(?m:^#+ )")).unwrap()
    });
    MARKS.replace_all(markup, kept).into_owned()
}

/// Slack's `mrkdwn`. A link shows as its label.
pub(super) fn read_mrkdwn(markup: &str) -> String {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"```\n?((?s).*?)\n?```|`([^`\n]+)`|<[^>|]+\|([^>]+)>|<([^>]+)>|\*([^*\n]+)\*").unwrap()
    });
    unescape(&MARKS.replace_all(markup, kept))
}

fn kept(found: &Captures<'_>) -> String {
    found.iter().skip(1).flatten().map(|group| group.as_str()).collect()
}
