//! Translating message events, with the messages that they reply to or forward.

use std::time::Duration;

use serde_json::{Value, json};

use super::files;
use super::link::Link;
use super::segments;
use crate::translate::{fileless, items, parse};
use crate::{Attachment, AttachmentKind, Chat, Event, Message, Place, Quote, Sender};

/// Comes before a group's number in a chat's id, since a group and a person can have the same number.
pub(super) const GROUP: &str = "group-";
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);

/// What one message's segments hold.
#[derive(Default)]
struct Content {
    text: String,
    attachments: Vec<Attachment>,
    mentions_bot: bool,
    /// The id of the message that it replies to.
    reply_to: Option<i64>,
    /// The `data` of its `forward` segment.
    forward: Option<Value>,
}

/// None for the account's own messages and for anonymous ones.
pub(super) async fn translate(link: &Link, frame: &str) -> Option<Event> {
    let event: Value = parse("onebot", frame)?;
    let (bot, user) = (word(&event["self_id"])?, word(&event["user_id"])?);
    if user == bot || event["sub_type"] == "anonymous" {
        return None;
    }
    let group = match event["message_type"].as_str()? {
        "private" => None,
        "group" => Some(word(&event["group_id"])?),
        _ => return None,
    };
    let read = |message: &Value| Content::read(message, &bot, group.as_deref());
    let content = read(&event["message"]);
    let mut message = Message {
        // The id alone is a short hash, which a later message may have too.
        id: format!("{}@{}", word(&event["message_id"])?, event["time"]),
        chat: Chat::new(group.as_ref().map_or_else(|| user.clone(), |group| format!("{GROUP}{group}")), None),
        place: if group.is_some() { Place::Group } else { Place::Direct },
        sender: Sender { id: user, username: None, display_name: name(&event["sender"]) },
        text: content.text.trim().into(),
        addressed: content.mentions_bot,
        quotes: Vec::new(),
        attachments: content.attachments,
        cursor: None,
        sent_at: None,
    };
    if let Some(id) = content.reply_to {
        let quoted =
            link.call("get_msg", json!({"message_id": id}), LOOKUP_DEADLINE).await.unwrap_or_default();
        message.addressed |= word(&quoted["sender"]["user_id"]).as_ref() == Some(&bot);
        let Content { text, attachments, .. } = read(&quoted["message"]);
        let mut quote = Quote { forwarded: false, author: name(&quoted["sender"]), text };
        message.add_quoted_files(&mut quote, attachments);
        message.quotes.push(if quote.text.is_empty() { unreadable(false) } else { quote });
    }
    if let Some(forward) = content.forward {
        message.quotes.push(forwarded(link, forward).await);
    }
    Some(Event::Message(message))
}

/// The implementation's own id in a [`Message::id`].
pub(super) fn own_id(message_id: &str) -> &str {
    message_id.split_once('@').map_or(message_id, |(id, _)| id)
}

/// Anyone can make up a forwarded chat, so its files are named but never fetched.
async fn forwarded(link: &Link, mut forward: Value) -> Quote {
    if !forward["content"].is_array() {
        let params = json!({"id": forward["id"]});
        forward = link.call("get_forward_msg", params, LOOKUP_DEADLINE).await.unwrap_or_default();
    }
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
    if text.is_empty() { unreadable(true) } else { Quote { forwarded: true, author: None, text } }
}

fn unreadable(forwarded: bool) -> Quote {
    Quote { forwarded, author: None, text: "(It could not be read.)".into() }
}

impl Content {
    fn read(message: &Value, bot: &str, group: Option<&str>) -> Self {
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
fn name(sender: &Value) -> Option<String> {
    word(&sender["card"]).or_else(|| word(&sender["nickname"]))
}

/// A number, or a string that is not empty. Implementations differ in which they send.
pub(super) fn word(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        _ => None,
    }
}
