//! Whatever a person can see in a message, as text and files.
//!
//! It is read from plain JSON, so that a field of an unexpected shape costs only that field.

use serde::Deserialize;
use serde_json::Value;

use super::pieces::{attachment, coordinates, with_target};
use super::rich::Rich;
use crate::translate::{after_mention, fileless, items, text_of};
use crate::{Attachment, AttachmentKind, Identity};

/// Fields of the notices that Telegram writes itself, or words that their names hold.
#[rustfmt::skip]
const NOTICES: &[&str] = &[
    "new_chat_", "left_chat_", "delete_chat_", "chat_owner_", "chat_background_", "forum_topic_", "video_chat_",
    "suggested_post_", "checklist_tasks_", "poll_option_added", "poll_option_deleted", "giveaway_completed",
    "_created", "_changed", "_payment", "boost_added", "pinned_message", "connected_website",
    "write_access_allowed", "proximity_alert_triggered", "community_chat_",
];

#[derive(Default)]
pub(super) struct Content {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
    pub(super) mentions_bot: bool,
}

#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    url: Option<String>,
    user: Option<Mentioned>,
}

#[derive(Deserialize)]
struct Mentioned {
    id: u64,
}

impl Content {
    /// It is empty only for a notice. Mentions of `bot` are removed and noted.
    pub(super) fn of(message: &Value, bot: Option<&Identity>) -> Self {
        let has_caption = message["caption"].is_string();
        let (text, marks) = if has_caption { ("caption", "caption_entities") } else { ("text", "entities") };
        let (text, mentions_bot) = apply_entities(text_of(&message[text]), &entities(&message[marks]), bot);
        let mut content = Self { text, attachments: attachment(message).into_iter().collect(), mentions_bot };
        let rich = Rich::read(&message["rich_message"], bot);
        content.push_line(&rich.text);
        content.attachments.extend(rich.attachments);
        content.mentions_bot |= rich.mentions_bot;
        content.push_line(&describe(message).unwrap_or_default());
        let lacks_its_subject = has_caption || content.text.is_empty() && !content.mentions_bot;
        if content.attachments.is_empty() && lacks_its_subject && !is_notice(message) {
            content.attachments.push(fileless(AttachmentKind::Other, "message"));
        }
        if let Some(url) =
            message["link_preview_options"]["url"].as_str().filter(|url| !content.text.contains(url))
        {
            content.push_line(&format!("[Link preview: {url}]"));
        }
        for button in items(&message["reply_markup"]["inline_keyboard"]).iter().flat_map(items) {
            content.push_line(&format!(
                "[Button: {}]",
                with_target(text_of(&button["text"]).into(), &button["url"])
            ));
        }
        content
    }

    pub(super) fn push_line(&mut self, line: &str) {
        if !self.text.is_empty() && !line.is_empty() {
            self.text.push('\n');
        }
        self.text.push_str(line);
    }
}

fn is_notice(message: &Value) -> bool {
    let mut fields = message.as_object().into_iter().flat_map(|fields| fields.keys());
    fields.any(|field| NOTICES.iter().any(|notice| field.contains(notice)))
}

/// The kinds of message that have neither text nor a file.
fn describe(message: &Value) -> Option<String> {
    // A venue comes with a location, so it is looked for first.
    let kinds = ["venue", "location", "contact", "poll", "checklist", "dice", "game", "invoice"];
    let (kind, it) = kinds.into_iter().find_map(|kind| Some((kind, message.get(kind)?)))?;
    Some(match kind {
        "venue" => format!(
            "[Venue: {}, at {}]",
            fields(it, &["title", "address"], ", "),
            coordinates(&it["location"])
        ),
        "location" => format!("[Location: {}]", coordinates(it)),
        "contact" => {
            let name = fields(it, &["first_name", "last_name"], " ");
            format!("[Contact: {name}, {}]\n{}", text_of(&it["phone_number"]), text_of(&it["vcard"]))
                .trim_end()
                .into()
        }
        "poll" => poll(it),
        "checklist" => checklist(it),
        "dice" => format!("[Dice {}: {}]", text_of(&it["emoji"]), it["value"]),
        "game" => format!("[Game: {}]", fields(it, &["title", "description", "text"], "; ")),
        _ => format!(
            "[Invoice: {}; {} in the smallest unit of {}]",
            fields(it, &["title", "description"], "; "),
            it["total_amount"],
            text_of(&it["currency"])
        ),
    })
}

fn poll(poll: &Value) -> String {
    let mut lines = vec![format!("[Poll: {}]", text_of(&poll["question"])), linked(poll, "description")];
    for option in items(&poll["options"]) {
        lines.push(format!(
            "- {} (votes: {})",
            text_of(&option["text"]),
            option["voter_count"].as_u64().unwrap_or(0)
        ));
    }
    lines.push(linked(poll, "explanation"));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

fn checklist(checklist: &Value) -> String {
    let mut lines = vec![format!("[Checklist: {}]", linked(checklist, "title"))];
    for task in items(&checklist["tasks"]) {
        let is_done = task["completion_date"].as_u64() > Some(0) || task["completed_by_user"].is_object();
        lines.push(format!("- [{}] {}", if is_done { 'x' } else { ' ' }, linked(task, "text")));
    }
    lines.join("\n")
}

/// A field's text with the addresses of its links.
fn linked(holder: &Value, field: &str) -> String {
    apply_entities(text_of(&holder[field]), &entities(&holder[format!("{field}_entities")]), None).0
}

fn entities(list: &Value) -> Vec<Entity> {
    items(list).iter().filter_map(|json| Entity::deserialize(json).ok()).collect()
}

fn fields(holder: &Value, names: &[&str], separator: &str) -> String {
    names.iter().filter_map(|name| holder[name].as_str()).collect::<Vec<_>>().join(separator)
}

/// Removes mentions of the bot, and spells out addresses that hide behind a label.
fn apply_entities(typed: &str, entities: &[Entity], bot: Option<&Identity>) -> (String, bool) {
    let mut text = String::with_capacity(typed.len());
    let (mut copied, mut mentioned) = (0, false);
    for entity in entities.iter().filter(|entity| entity.kind.ends_with("mention") || entity.url.is_some()) {
        let start = byte_offset(typed, entity.offset);
        let end = byte_offset(typed, entity.offset.saturating_add(entity.length));
        let Some(before) = typed.get(copied..start) else { continue };
        let names_bot = bot.is_some_and(|bot| match &entity.user {
            Some(user) => bot.id.parse() == Ok(user.id),
            None => {
                typed[start..end].strip_prefix('@').is_some_and(|name| name.eq_ignore_ascii_case(&bot.name))
            }
        });
        if let Some(url) = &entity.url {
            text.extend([&typed[copied..end], " (", url, ")"]);
            copied = end;
        } else if names_bot {
            text.push_str(before);
            copied = typed.len() - after_mention(&text, &typed[end..]).len();
            mentioned = true;
        }
    }
    text.push_str(&typed[copied..]);
    (text, mentioned)
}

/// Entities count UTF-16 units. The result is always a character boundary.
fn byte_offset(text: &str, units: usize) -> usize {
    let mut passed = 0;
    let reached = text.char_indices().find(|(_, character)| {
        passed += character.len_utf16();
        passed > units
    });
    reached.map_or(text.len(), |(at, _)| at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn misplaced_mentions_change_nothing(text in "[a 😀é@]{0,12}", spans in prop::collection::vec((0..20usize, 0..20usize), 0..4)) {
            let mention = |&(offset, length)| Entity { kind: "mention".into(), offset, length, url: None, user: None };
            let entities: Vec<_> = spans.iter().map(mention).collect();
            let bot = Identity { id: "9".into(), name: "our_bot".into(), invite_url: None };
            prop_assert_eq!(apply_entities(&text, &entities, Some(&bot)), (text, false));
        }
    }
}
