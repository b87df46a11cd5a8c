//! What a message shows, as text and files.

use serde_json::Value;

use crate::translate::{after_mention, fileless, items, lines, text_of};
use crate::{Attachment, AttachmentKind};

/// The name of the attachment that stands for a bundle of forwarded messages until they have been fetched.
pub(super) const FORWARDED: &str = "forwarded messages";

pub(super) struct Content {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
}

impl Content {
    pub(super) fn of_event(message: &Value, bot_id: &str) -> Self {
        let id = text_of(&message["message_id"]);
        Self::read(message, id, &message["message_type"], &message["content"], bot_id)
    }

    /// The API names a message's fields differently from an event. `holder` is the id under which its files are
    /// downloaded, which for a forwarded message is that of its bundle.
    pub(super) fn of_fetched(message: &Value, holder: &str) -> Self {
        Self::read(message, holder, &message["msg_type"], &message["body"]["content"], "")
    }

    fn read(message: &Value, message_id: &str, kind: &Value, body: &Value, bot_id: &str) -> Self {
        let body: Value = serde_json::from_str(text_of(body)).unwrap_or_default();
        let mut reader = Reader { message_id, attachments: Vec::new() };
        let text = match text_of(kind) {
            "post" => reader.rows(&body["title"], &body["content"]),
            // An event has a card as rows, and the API returns it as it was sent.
            "interactive" if body["title"].is_string() || body["elements"][0].is_array() => {
                reader.rows(&body["title"], &body["elements"])
            }
            "interactive" => card_text(&body),
            kind => reader.element(kind, &body),
        };
        Self { text: with_names(&text, items(&message["mentions"]), bot_id), attachments: reader.attachments }
    }
}

/// Returns the text of each part of a message, and collects its files.
struct Reader<'a> {
    message_id: &'a str,
    attachments: Vec<Attachment>,
}

impl Reader<'_> {
    fn rows(&mut self, title: &Value, rows: &Value) -> String {
        let rows = items(rows).iter().map(|row| {
            items(row)
                .iter()
                .map(|element| self.element(text_of(&element["tag"]), element))
                .collect::<String>()
        });
        lines([text_of(title).to_owned(), rows.collect::<Vec<_>>().join("\n")])
    }

    fn element(&mut self, kind: &str, element: &Value) -> String {
        let field = |name: &str| text_of(&element[name]);
        let file = |kind, name: &str, key: &str, resource: &str| Attachment {
            reference: format!("{}/{}/{resource}", self.message_id, field(key)),
            ..fileless(kind, name)
        };
        let attachment = match kind {
            "text" | "md" | "button" => return field("text").to_owned(),
            "a" if field("text") == field("href") => return field("href").to_owned(),
            "a" => return format!("{} ({})", field("text"), field("href")),
            "at" => return field("user_id").to_owned(),
            "emotion" => return format!(":{}:", field("emoji_type")),
            "code_block" => return format!("```\n{}\n```", field("text").trim_end()),
            "hr" => return "---".into(),
            "location" => {
                return format!(
                    "[Location: {} ({}, {})]",
                    field("name"),
                    field("latitude"),
                    field("longitude")
                );
            }
            "image" | "img" => file(AttachmentKind::File, "picture", "image_key", "image"),
            "file" | "media" => file(AttachmentKind::File, field("file_name"), "file_key", "file"),
            "audio" => file(AttachmentKind::Voice, "voice.ogg", "file_key", "file"),
            "sticker" => fileless(AttachmentKind::Sticker, "sticker"),
            "merge_forward" => fileless(AttachmentKind::Other, FORWARDED),
            other => fileless(AttachmentKind::Other, other),
        };
        self.attachments.push(attachment);
        String::new()
    }
}

/// The words of a card or of a part of one, in the order in which they are shown.
fn card_text(part: &Value) -> String {
    const CHILDREN: [&str; 8] =
        ["header", "title", "body", "content", "text", "fields", "columns", "elements"];
    match part {
        Value::String(text) => text.clone(),
        Value::Array(parts) => lines(parts.iter().map(card_text)),
        Value::Object(_) => lines(CHILDREN.map(|name| card_text(&part[name]))),
        _ => String::new(),
    }
}

/// Replaces placeholders such as `@_user_1` with names, and removes the bot's own.
fn with_names(text: &str, mentions: &[Value], bot_id: &str) -> String {
    const PREFIX: &str = "@_user_";
    let (mut out, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(PREFIX) {
        let digits = rest[start + PREFIX.len()..].bytes().take_while(u8::is_ascii_digit).count();
        let (key, after) = rest[start..].split_at(PREFIX.len() + digits);
        out.push_str(&rest[..start]);
        rest = after;
        match mentions.iter().find(|mention| mention["key"] == key) {
            Some(mention) if mention["id"]["open_id"] == bot_id => rest = after_mention(&out, after),
            Some(mention) => out.extend(["@", text_of(&mention["name"])]),
            None => out.push_str(key),
        }
    }
    (out + rest).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_bots_own_mention_is_removed() {
        let mention = |key, id| json!({"key": key, "name": "Li", "id": {"open_id": id}});
        let mentions = [mention("@_user_1", "ou_bot"), mention("@_user_10", "ou_li")];
        let text = with_names("@_user_1 ask @_user_10 or @_user_1 about @_user_語", &mentions, "ou_bot");
        assert_eq!(text, "ask @Li or about @_user_語");
    }
}
