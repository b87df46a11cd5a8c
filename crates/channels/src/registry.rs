//! The list of platforms.
//!
//! A platform's markup is compiled from here, because [`render`] works without the platform's feature.

#[path = "discord/markup.rs"]
mod discord;
#[path = "slack/markup.rs"]
mod slack;
#[path = "telegram/markup.rs"]
mod telegram;

use crate::{Part, Platform, markdown};

/// The messages that carry `markdown`, in order. There are none only if it is blank.
pub fn render(platform: Platform, markdown: &str) -> Vec<Part> {
    match platform {
        _ if markdown.trim().is_empty() => Vec::new(),
        Platform::Terminal => vec![Part::new(markdown.to_owned(), markdown.to_owned())],
        Platform::Telegram => markdown::render(&telegram::Html, markdown),
        Platform::Discord => markdown::render(&discord::Markdown, markdown),
        Platform::Slack => markdown::render(&slack::Mrkdwn, markdown),
    }
}
