//! The messages of a webhook, in the shape that all platforms share.

use serde_json::Value;

use super::window::Window;
use crate::translate::{fileless, items, lines, text_of};
use crate::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};

/// The types of message that ask for no answer.
const UNANSWERED: [&str; 5] = ["reaction", "system", "request_welcome", "edit", "revoke"];

/// None for a message that needs no answer, has no sender or was written in a group.
pub(super) fn translate(message: &Value, contacts: &[Value]) -> Option<Event> {
    let kind = message["type"].as_str()?;
    if UNANSWERED.contains(&kind) || message["group_id"].is_string() {
        tracing::debug!("whatsapp: skipped a message of the type {kind:?}");
        return None;
    }
    let (id, sender, content) = (message["id"].as_str()?, sender(message, contacts)?, &message[kind]);
    let opened_at = message["timestamp"].as_str().and_then(|seconds| seconds.parse().ok());
    let window = opened_at.map(|opened_at| Window { opened_at, message_id: id });
    let chat =
        Chat { id: sender.id.clone(), thread: None, reply_token: window.as_ref().map(Window::reply_token) };
    let (id, place) = (id.to_owned(), Place::Direct);
    if let Some(payload) = content["button_reply"]["id"].as_str().or(content["list_reply"]["id"].as_str()) {
        return Some(Event::Press(Press { id, chat, place, sender, payload: payload.into() }));
    }

    let (mut text, attachment) = match kind {
        "text" => (field(content, "body"), None),
        "button" => (field(content, "text"), None),
        "location" => (location(content), None),
        "contacts" => (lines(items(content).iter().map(contact_card)), None),
        _ => (field(content, "caption"), Some(attachment(kind, content))),
    };
    let context = &message["context"];
    let forwarded = context["forwarded"] == true || context["frequently_forwarded"] == true;
    let quoted = if forwarded {
        Some(std::mem::take(&mut text)).filter(|text| !text.is_empty())
    } else {
        context["id"].is_string().then(|| "(WhatsApp does not pass on the text of a quoted message.)".into())
    };
    Some(Event::Message(Message {
        id,
        chat,
        place,
        sender,
        text,
        addressed: true,
        quotes: Vec::from_iter(quoted.map(|text| Quote { forwarded, author: None, text })),
        attachments: Vec::from_iter(attachment.map(|file| Attachment { quoted: forwarded, ..file })),
        cursor: None,
        sent_at: window.and_then(|window| window.start()),
        to_look_up: None,
    }))
}

/// The phone number is missing for some people who have a username. That name can change hands, so it is not used.
fn sender(message: &Value, contacts: &[Value]) -> Option<Sender> {
    let [number, scoped_id] =
        ["from", "from_user_id"].map(|name| message[name].as_str().filter(|id| !id.is_empty()));
    let id = number.or(scoped_id)?;
    let contact = contacts.iter().find(|contact| contact["wa_id"] == id || contact["user_id"] == id);
    Some(Sender {
        id: id.into(),
        username: number.and(scoped_id).map(Into::into),
        display_name: contact.and_then(|contact| contact["profile"]["name"].as_str()).map(Into::into),
    })
}

fn field(object: &Value, name: &str) -> String {
    text_of(&object[name]).into()
}

fn location(content: &Value) -> String {
    let position = format!("[Location: {}, {}]", content["latitude"], content["longitude"]);
    lines([position, field(content, "name"), field(content, "address")])
}

fn contact_card(card: &Value) -> String {
    let name = format!("[Contact: {}]", field(&card["name"], "formatted_name"));
    let phones = items(&card["phones"]).iter().map(|each| field(each, "phone"));
    let emails = items(&card["emails"]).iter().map(|each| field(each, "email"));
    lines([name].into_iter().chain(phones).chain(emails))
}

fn attachment(kind: &str, content: &Value) -> Attachment {
    match (kind, content["id"].as_str()) {
        ("sticker", _) => fileless(AttachmentKind::Sticker, "sticker"),
        ("audio" | "document" | "image" | "video", Some(id)) => {
            let name = content["filename"].as_str().map_or_else(|| name_by_type(kind, content), Into::into);
            let kind = if content["voice"] == true { AttachmentKind::Voice } else { AttachmentKind::File };
            Attachment { reference: id.into(), ..fileless(kind, &name) }
        }
        _ => fileless(AttachmentKind::Other, kind),
    }
}

/// Such as `audio.ogg` for `audio/ogg; codecs=opus`.
fn name_by_type(kind: &str, content: &Value) -> String {
    format!("{kind}.{}", field(content, "mime_type").split(['/', ';']).nth(1).unwrap_or("bin"))
}
