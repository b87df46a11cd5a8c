//! Translating message events.

use serde_json::Value;

use super::content::{Content, name};
use super::quotes::{self, Cited};
use super::segments::word;
use crate::translate::parse;
use crate::{Chat, Event, Message, Place, Sender};

/// Comes before a group's number in a chat's id, since a group and a person can have the same number.
pub(super) const GROUP: &str = "group-";

/// None for the account's own messages and for anonymous ones.
pub(super) fn translate(frame: &str) -> Option<Event> {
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
    let content = Content::read(&event["message"], &bot, group.as_deref());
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
        to_look_up: None,
    };
    let mut cited = Cited { bot, group, reply_to: content.reply_to, forward: None };
    match content.forward {
        Some(forward) if forward["content"].is_array() => message.quotes.push(quotes::forwarded(&forward)),
        Some(forward) => cited.forward = Some(word(&forward["id"]).unwrap_or_default()),
        None => {}
    }
    cited.attach_to(&mut message);
    Some(Event::Message(message))
}

/// The implementation's own id in a [`Message::id`].
pub(super) fn own_id(message_id: &str) -> &str {
    message_id.split_once('@').map_or(message_id, |(id, _)| id)
}
