//! The model's Markdown as messages in a platform's own markup.
//!
//! `literal` hides what only looks like Markdown, `parse` turns the rest into a flat `document`,
//! `split` cuts that into ranges, and `write` spells each range in a `dialect`.

mod dialect;
mod document;
mod literal;
mod parse;
mod slack_marks;
mod split;
mod table;
mod write;

use crate::{Part, Platform};
use dialect::Dialect;

/// The messages that carry `markdown`, in order. There are none only if it is blank.
pub fn render(platform: Platform, markdown: &str) -> Vec<Part> {
    let dialect = match platform {
        _ if markdown.trim().is_empty() => return Vec::new(),
        Platform::Terminal => return vec![Part { markup: markdown.to_owned(), plain: markdown.to_owned() }],
        Platform::Telegram => Dialect::Telegram,
        Platform::Discord => Dialect::Discord,
        Platform::Slack => Dialect::Slack,
    };
    split::into_parts(&parse::parse(markdown, dialect), dialect)
}
