//! Feishu's events as messages and button presses.

use serde::Deserialize;
use serde_json::Value;

use super::card::ButtonValue;
use super::content::Content;
use super::origin::Origin;
use crate::translate::{items, text_of};
use crate::{Event, Message, Press, Sender};

pub(super) fn read(envelope: &Value, bot_id: &str) -> Option<Event> {
    let (header, event) = (&envelope["header"], &envelope["event"]);
    match text_of(&header["event_type"]) {
        "im.message.receive_v1" if event["sender"]["sender_type"] == "user" => {
            message(&event["message"], sender(&event["sender"]["sender_id"])?, bot_id).map(Event::Message)
        }
        "im.message.receive_v1" => None,
        "card.action.trigger" => press(event, id(&header["event_id"])?).map(Event::Press),
        kind => {
            tracing::debug!(platform = "feishu", kind, "skipped an event of an unknown kind");
            None
        }
    }
}

fn message(message: &Value, sender: Sender, bot_id: &str) -> Option<Message> {
    let (thread, root) = (id(&message["thread_id"]), id(&message["root_id"]));
    let addressed = items(&message["mentions"]).iter().any(|mention| mention["id"]["open_id"] == bot_id);
    // In a thread, every message counts as a reply to the first one, which is read with the thread.
    let parent = id(&message["parent_id"]).filter(|parent| thread.is_none() || Some(parent) != root.as_ref());
    let origin =
        Origin { message: id(&message["message_id"])?, is_direct: message["chat_type"] == "p2p", root };
    let (chat, place) = origin.locate(id(&message["chat_id"])?, thread);
    let Content { text, attachments } = Content::of_event(message, bot_id);
    Some(Message {
        id: origin.message,
        chat,
        place,
        sender,
        text,
        addressed,
        quotes: Vec::new(),
        attachments,
        cursor: None,
        sent_at: None,
        to_look_up: parent,
    })
}

fn press(event: &Value, event_id: String) -> Option<Press> {
    let ButtonValue { payload, is_direct, thread } =
        ButtonValue::deserialize(&event["action"]["value"]).ok()?;
    let origin = Origin { message: id(&event["context"]["open_message_id"])?, is_direct, root: None };
    let (chat, place) = origin.locate(id(&event["context"]["open_chat_id"])?, thread);
    Some(Press { id: event_id, chat, place, sender: sender(&event["operator"])?, payload })
}

/// Events carry no names.
fn sender(ids: &Value) -> Option<Sender> {
    Some(Sender { id: id(&ids["open_id"])?, username: None, display_name: None })
}

/// Feishu writes a missing id as an empty string, or leaves it out.
fn id(value: &Value) -> Option<String> {
    value.as_str().filter(|id| !id.is_empty()).map(str::to_owned)
}
