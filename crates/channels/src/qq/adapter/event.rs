//! Translating the gateway's events.

use serde_json::Value;

use crate::translate::{items, number_of, text_of};
use crate::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};

/// Comes before a group's openid in a chat's id, since the API has other routes for groups.
pub(super) const GROUP: &str = "group-";
/// The `message_type` of a reply. Its `msg_elements` are what it quotes; in other messages they are forwarded.
const REPLY: u64 = 103;

/// None for what is no message or press of a person. `cursor` is the frame's position in its session.
pub(super) fn translate(frame: &Value, cursor: String) -> Option<Event> {
    match frame["t"].as_str()? {
        "C2C_MESSAGE_CREATE" | "GROUP_AT_MESSAGE_CREATE" => message(&frame["d"], true, cursor),
        "GROUP_MESSAGE_CREATE" => message(&frame["d"], false, cursor),
        "INTERACTION_CREATE" => press(frame),
        kind => {
            tracing::debug!(kind, "QQ: ignored an event");
            None
        }
    }
}

fn message(data: &Value, mut addressed: bool, cursor: String) -> Option<Event> {
    let (id, author) = (data["id"].as_str()?, &data["author"]);
    if author["bot"] == true {
        return None;
    }
    let user = author["member_openid"].as_str().or(author["user_openid"].as_str())?;
    let (chat, place) = chat(data, user, format!("msg_id={id}"));
    let mut text = text_of(&data["content"]).to_owned();
    for mention in items(&data["mentions"]).iter().filter(|mention| mention["is_you"] == true) {
        addressed = true;
        let id = text_of(&mention["id"]);
        text = text.replace(&format!("<@{id}>"), "").replace(&format!("<@!{id}>"), "");
    }
    let mut message = Message {
        id: id.into(),
        chat,
        place,
        sender: sender(user, &author["username"]),
        text: text.trim().into(),
        addressed,
        quotes: Vec::new(),
        attachments: attachments(data),
        cursor: Some(cursor),
        sent_at: None,
        to_look_up: None,
    };
    for element in items(&data["msg_elements"]) {
        let mut quote = Quote {
            forwarded: data["message_type"] != REPLY,
            author: None,
            text: text_of(&element["content"]).to_owned(),
        };
        message.add_quoted_files(&mut quote, attachments(element));
        message.quotes.push(quote);
    }
    Some(Event::Message(message))
}

fn press(frame: &Value) -> Option<Event> {
    let data = &frame["d"];
    let (id, user) =
        (data["id"].as_str()?, data["group_member_openid"].as_str().or(data["user_openid"].as_str())?);
    let (chat, place) = chat(data, user, format!("event_id={}", frame["id"].as_str().unwrap_or(id)));
    let payload = text_of(&data["data"]["resolved"]["button_data"]).to_owned();
    Some(Event::Press(Press { id: id.into(), chat, place, sender: sender(user, &Value::Null), payload }))
}

/// The reply token is the field that a reply must carry, as `NAME=VALUE`.
fn chat(data: &Value, user: &str, reply_token: String) -> (Chat, Place) {
    let (id, place) = match data["group_openid"].as_str().filter(|group| !group.is_empty()) {
        Some(group) => (format!("{GROUP}{group}"), Place::Group),
        None => (user.to_owned(), Place::Direct),
    };
    (Chat { id, thread: None, reply_token: Some(reply_token) }, place)
}

fn sender(id: &str, nickname: &Value) -> Sender {
    let display_name = Some(text_of(nickname).to_owned()).filter(|name| !name.is_empty());
    Sender { id: id.into(), username: None, display_name }
}

fn attachments(data: &Value) -> Vec<Attachment> {
    let attachment = |file: &Value| {
        // A voice note is in SILK, which transcribers cannot read, so its WAV copy is taken.
        let (url, name, size) = match file["voice_wav_url"].as_str().filter(|url| !url.is_empty()) {
            Some(url) => (url.into(), "voice.wav".into(), None),
            None => (
                text_of(&file["url"]).to_owned(),
                text_of(&file["filename"]).to_owned(),
                number_of(&file["size"]),
            ),
        };
        let kind = match file["content_type"].as_str() {
            _ if url.is_empty() => AttachmentKind::Other,
            Some("voice") => AttachmentKind::Voice,
            _ => AttachmentKind::File,
        };
        let has_scheme = url.starts_with("http://") || url.starts_with("https://");
        let reference = if has_scheme { url } else { format!("https://{}", url.trim_start_matches('/')) };
        Attachment { kind, name, size, reference, quoted: false }
    };
    items(&data["attachments"]).iter().map(attachment).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_without_a_scheme_gets_https() {
        let files = attachments(&json!({"attachments": [{"url": "a.test/1"}, {"url": "//a.test/1"}]}));
        assert_eq!(Vec::from_iter(files.iter().map(|file| &file.reference)), ["https://a.test/1"; 2]);
    }
}
