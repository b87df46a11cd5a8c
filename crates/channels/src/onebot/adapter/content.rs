//! What a message shows, as text and files.

use serde_json::Value;

use super::files;
use super::segments::{self, word};
use crate::translate::fileless;
use crate::{Attachment, AttachmentKind};

/// What one message's segments hold.
#[derive(Default)]
pub(super) struct Content {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
    pub(super) mentions_bot: bool,
    /// The id of the message that it replies to.
    pub(super) reply_to: Option<i64>,
    /// The `data` of its `forward` segment.
    pub(super) forward: Option<Value>,
}

impl Content {
    pub(super) fn read(message: &Value, bot: &str, group: Option<&str>) -> Self {
        let mut content = Self::default();
        for segment in segments::of(message) {
            let data = &segment["data"];
            match segment["type"].as_str().unwrap_or_default() {
                "text" => content.text.push_str(data["text"].as_str().unwrap_or_default()),
                "at" if word(&data["qq"]).as_deref() == Some(bot) => content.mentions_bot = true,
                "at" => content.text.extend(["@", &word(&data["qq"]).unwrap_or_default()]),
                "face" => content.text.push_str("[emoji]"),
                "reply" => content.reply_to = word(&data["id"]).and_then(|id| id.parse().ok()),
                "forward" => content.forward = Some(data.clone()),
                "mface" => content.attachments.push(fileless(AttachmentKind::Sticker, "sticker")),
                kind @ ("image" | "record" | "video" | "file") => {
                    content.attachments.push(files::attachment(kind, data, group));
                }
                kind => content.attachments.push(fileless(AttachmentKind::Other, kind)),
            }
        }
        content
    }
}

/// The name that a person has in this group, or else everywhere.
pub(super) fn name(sender: &Value) -> Option<String> {
    word(&sender["card"]).or_else(|| word(&sender["nickname"]))
}
