//! DingTalk's callbacks as messages and button presses.

use serde_json::Value;

use super::address::{Target, reply_token};
use super::card;
use crate::translate::{fileless, items, lines, text_of, unreadable_quote};
use crate::{Attachment, AttachmentKind, Message, Place, Press, Quote, Sender};

pub(super) fn message(data: &Value) -> Option<Message> {
    let Some(sender) = sender(&data["senderStaffId"], &data["senderNick"]) else {
        tracing::warn!(
            platform = "dingtalk",
            "ignored a message with no staff id; its sender is outside the organisation, or the robot is not published"
        );
        return None;
    };
    let (mut chat, place) = match text_of(&data["conversationType"]) {
        "1" => Target::Person(&sender.id).locate(),
        _ => Target::Group(data["conversationId"].as_str()?).locate(),
    };
    let session = data["sessionWebhook"].as_str().zip(data["sessionWebhookExpiredTime"].as_u64());
    chat.reply_token = session.map(|(webhook, end)| reply_token(webhook, end));
    let mut message = Message {
        id: data["msgId"].as_str()?.to_owned(),
        chat,
        place,
        sender,
        text: String::new(),
        // A group delivers only the messages that mention the robot.
        addressed: data["isInAtList"] != false,
        quotes: Vec::new(),
        attachments: Vec::new(),
        cursor: None,
        sent_at: None,
        to_look_up: None,
    };
    add_content(&mut message, text_of(&data["msgtype"]), data);
    Some(message)
}

fn add_content(message: &mut Message, kind: &str, data: &Value) {
    let content = &data["content"];
    let transcript = text_of(&content["recognition"]);
    match kind {
        "text" => {
            message.text = text_of(&data["text"]["content"]).trim().to_owned();
            let quoted = &data["text"]["repliedMsg"];
            match text_of(&quoted["content"]["text"]) {
                "" if quoted.is_object() => message.quotes.push(unreadable_quote(false)),
                text => add_quote(message, false, text.to_owned()),
            }
        }
        "richText" => add_rich_text(message, items(&content["richText"])),
        "chatRecord" => {
            let records: Value = serde_json::from_str(text_of(&content["chatRecord"])).unwrap_or_default();
            let text = lines(items(&records).iter().map(|record| text_of(&record["content"]).to_owned()));
            add_quote(
                message,
                true,
                if text.is_empty() { text_of(&content["summary"]).to_owned() } else { text },
            );
        }
        "audio" if !transcript.is_empty() => message.add_own_content(transcript.to_owned()),
        "audio" => message.attachments.push(file(AttachmentKind::Voice, "voice.ogg", content)),
        "picture" => message.attachments.push(file(AttachmentKind::File, "picture", content)),
        "video" => message.attachments.push(file(AttachmentKind::File, "video.mp4", content)),
        "file" => {
            message.attachments.push(file(AttachmentKind::File, text_of(&content["fileName"]), content))
        }
        _ => {}
    }
    if kind != "text"
        && message.text.is_empty()
        && message.quotes.is_empty()
        && message.attachments.is_empty()
    {
        message.attachments.push(fileless(AttachmentKind::Other, kind));
    }
}

fn add_rich_text(message: &mut Message, parts: &[Value]) {
    let mut texts = parts.iter().filter_map(|part| part["text"].as_str()).peekable();
    // Rich text keeps the mention of the robot, as a part of its own.
    if message.place == Place::Group {
        texts.next_if(|text| text.starts_with('@') && !text.trim_end().contains(' '));
    }
    message.text = texts.collect::<String>().trim().to_owned();
    let pictures = parts.iter().filter(|part| part["downloadCode"].is_string());
    message.attachments.extend(pictures.map(|part| file(AttachmentKind::File, "picture", part)));
}

fn add_quote(message: &mut Message, forwarded: bool, text: String) {
    if !text.is_empty() {
        message.quotes.push(Quote { forwarded, author: None, text });
    }
}

fn file(kind: AttachmentKind, name: &str, content: &Value) -> Attachment {
    Attachment { reference: text_of(&content["downloadCode"]).to_owned(), ..fileless(kind, name) }
}

pub(super) fn press(data: &Value, frame_id: &str) -> Option<Press> {
    let (chat, place) = Target::of(card::chat_id(text_of(&data["outTrackId"]))?).locate();
    let content: Value = serde_json::from_str(text_of(&data["content"])).ok()?;
    let payload = content["cardPrivateData"]["actionIds"][0].as_str()?.to_owned();
    Some(Press {
        id: frame_id.to_owned(),
        chat,
        place,
        sender: sender(&data["userId"], &Value::Null)?,
        payload,
    })
}

fn sender(staff_id: &Value, nickname: &Value) -> Option<Sender> {
    let id = staff_id.as_str().filter(|id| !id.is_empty())?.to_owned();
    Some(Sender { id, username: None, display_name: nickname.as_str().map(str::to_owned) })
}
