//! The messages that a message replies to or forwards. An event only names them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::content::{Content, name};
use super::link::Link;
use super::segments::word;
use crate::translate::{items, unreadable_quote};
use crate::{Message, Quote};

/// Shorter than the caller waits, so that the model is told of a quote that could not be read.
const LOOKUP_DEADLINE: Duration = Duration::from_millis(1500);

/// What is left to fetch once the sender is admitted. It travels as [`Message::to_look_up`].
#[derive(Serialize, Deserialize)]
pub(super) struct Cited {
    pub(super) bot: String,
    pub(super) group: Option<String>,
    pub(super) reply_to: Option<i64>,
    pub(super) forward: Option<String>,
}

impl Cited {
    pub(super) fn attach_to(&self, message: &mut Message) {
        if self.reply_to.is_some() || self.forward.is_some() {
            message.to_look_up = serde_json::to_string(self).ok();
        }
    }

    pub(super) fn of(message: &Message) -> Option<Self> {
        serde_json::from_str(message.to_look_up.as_deref()?).ok()
    }

    pub(super) async fn fetch_into(&self, link: &Link, message: &mut Message) {
        if let Some(id) = self.reply_to {
            let quoted =
                link.call("get_msg", json!({"message_id": id}), LOOKUP_DEADLINE).await.unwrap_or_default();
            message.addressed |= word(&quoted["sender"]["user_id"]).as_ref() == Some(&self.bot);
            let Content { text, attachments, .. } =
                Content::read(&quoted["message"], &self.bot, self.group.as_deref());
            let mut quote = Quote { forwarded: false, author: name(&quoted["sender"]), text };
            message.add_quoted_files(&mut quote, attachments);
            message.quotes.push(if quote.text.is_empty() { unreadable_quote(false) } else { quote });
        }
        if let Some(id) = &self.forward {
            let forward = link.call("get_forward_msg", json!({"id": id}), LOOKUP_DEADLINE).await;
            message.quotes.push(forwarded(&forward.unwrap_or_default()));
        }
    }
}

/// Anyone can make up a forwarded chat, so its files are named but never fetched.
pub(super) fn forwarded(forward: &Value) -> Quote {
    let line = |node: &Value| {
        // The standard has `node` segments here, and NapCat has whole events.
        let (author, message) = match node.get("data") {
            Some(data) => (data, &data["content"]),
            None => (&node["sender"], &node["message"]),
        };
        let Content { text, attachments, .. } = Content::read(message, "", None);
        let files: String = attachments.iter().map(|file| format!(" [File: {}]", file.name)).collect();
        format!("{}: {text}{files}\n", name(author).unwrap_or_default())
    };
    let text: String =
        ["content", "messages", "message"].iter().flat_map(|key| items(&forward[key])).map(line).collect();
    if text.is_empty() { unreadable_quote(true) } else { Quote { forwarded: true, author: None, text } }
}
