//! LINE's webhook events, in the shape that all platforms share.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::message::button_payload;
use super::recent::Recent;
use crate::translate::{after_mention, fileless, items, lines, text_of};
use crate::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};

/// None for an event that needs no answer, or whose sender LINE does not name.
pub(super) fn translate(event: &Value, own_messages: &Recent) -> Option<Event> {
    let kind = event["type"].as_str()?;
    // In standby, another program has the chat.
    if !["message", "postback"].contains(&kind) || event["mode"] == "standby" {
        tracing::debug!("line: skipped an event of the type {kind:?}");
        return None;
    }
    let (source, content) = (&event["source"], &event["message"]);
    let Some(user) = source["userId"].as_str() else {
        tracing::info!("line: ignored an event whose sender LINE does not name");
        return None;
    };
    let (chat, place) = match source["type"].as_str()? {
        "user" => (user, Place::Direct),
        _ => (source["groupId"].as_str().or(source["roomId"].as_str())?, Place::Group),
    };
    let id = event["webhookEventId"].as_str()?.to_owned();
    let chat =
        Chat { id: chat.into(), thread: None, reply_token: event["replyToken"].as_str().map(Into::into) };
    let sender = Sender { id: user.into(), username: None, display_name: None };

    let typed = text_of(&content["text"]);
    let payload = match place {
        _ if kind == "postback" => Some(event["postback"]["data"].as_str()?),
        Place::Group => button_payload(typed),
        _ => None,
    };
    if let Some(payload) = payload {
        return Some(Event::Press(Press { id, chat, place, sender, payload: payload.into() }));
    }

    let mentions: Vec<_> =
        items(&content["mention"]["mentionees"]).iter().filter(|each| each["isSelf"] == true).collect();
    let quoted = content["quotedMessageId"].as_str();
    let mut message = Message {
        id,
        chat,
        place,
        sender,
        text: without_mentions(typed, &mentions),
        addressed: !mentions.is_empty() || quoted.is_some_and(|id| own_messages.contains(id)),
        quotes: Vec::from_iter(quoted.map(|_| Quote {
            forwarded: false,
            author: None,
            text: "(LINE does not pass on the text of a quoted message.)".into(),
        })),
        attachments: Vec::new(),
        cursor: None,
        sent_at: event["timestamp"].as_u64().and_then(|at| UNIX_EPOCH.checked_add(Duration::from_millis(at))),
        to_look_up: None,
    };
    match content["type"].as_str()? {
        "text" => {}
        "location" => message.add_own_content(location(content)),
        kind => message.attachments.push(attachment(kind, content)),
    }
    Some(Event::Message(message))
}

/// A mention's `index` and `length` count UTF-16 units.
fn without_mentions(text: &str, mentions: &[&Value]) -> String {
    let mut spans: Vec<_> =
        mentions.iter().filter_map(|each| each["index"].as_u64().zip(each["length"].as_u64())).collect();
    spans.sort_unstable();
    let mut units: Vec<_> = text.encode_utf16().collect();
    for (index, length) in spans.into_iter().rev() {
        let (before, after) =
            (units.get(..index as usize), units.get(index.saturating_add(length) as usize..));
        let Some((before, after)) = before.zip(after) else { continue };
        let [before, after] = [before, after].map(String::from_utf16_lossy);
        units = before.encode_utf16().chain(after_mention(&before, &after).encode_utf16()).collect();
    }
    String::from_utf16_lossy(&units).trim().into()
}

fn location(content: &Value) -> String {
    let field = |name| text_of(&content[name]).to_owned();
    let position = format!("[Location: {}, {}]", content["latitude"], content["longitude"]);
    lines([position, field("title"), field("address")])
}

fn attachment(kind: &str, content: &Value) -> Attachment {
    let (kind, name) = match kind {
        "file" => (AttachmentKind::File, text_of(&content["fileName"])),
        "image" => (AttachmentKind::File, "image.jpg"),
        "video" => (AttachmentKind::File, "video.mp4"),
        "audio" => (AttachmentKind::Voice, "voice.m4a"),
        "sticker" => return fileless(AttachmentKind::Sticker, "sticker"),
        _ => return fileless(AttachmentKind::Other, kind),
    };
    match content["id"].as_str() {
        // An external file is at an address that its sender chose, so it is not fetched.
        Some(id) if content["contentProvider"]["type"] != "external" => {
            Attachment { size: content["fileSize"].as_u64(), reference: id.into(), ..fileless(kind, name) }
        }
        _ => fileless(AttachmentKind::Other, name),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn only_the_mention_is_removed(before in "[a語😀]{0,9}", after in "[a語😀]{0,9}", beyond in 99_u64..) {
            let mention = json!({"index": before.encode_utf16().count(), "length": 4});
            let outside = json!({"index": 0, "length": beyond});
            let text = without_mentions(&format!("{before}@bot{after}"), &[&mention, &outside]);
            prop_assert_eq!(text, before + &after);
        }
    }
}
