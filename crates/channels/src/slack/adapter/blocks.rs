//! Blocks and message attachments, written out as the text that Slack would send for them.
//!
//! They are read as loose JSON, so that a new kind of block loses no message.

use serde_json::Value;

use super::text::escape;
use crate::translate::{items, lines};

/// Where blocks and their elements keep what they show, in the order in which it appears.
const BLOCK_KEYS: [&str; 16] = [
    "title",
    "subtitle",
    "label",
    "text",
    "body",
    "description",
    "details",
    "output",
    "placeholder",
    "fields",
    "elements",
    "element",
    "options",
    "tasks",
    "child_blocks",
    "accessory",
];

pub(super) fn block(block: &Value) -> String {
    let field = |key: &str| block[key].as_str().unwrap_or_default();
    let children = || items(&block["elements"]).iter().map(self::block);
    let Some(kind) = block["type"].as_str() else {
        return match block {
            Value::String(text) => text.clone(),
            Value::Array(blocks) => lines(blocks.iter().map(self::block)),
            Value::Object(_) => parts(block, &BLOCK_KEYS),
            _ => String::new(),
        };
    };
    match kind {
        "text" | "raw_text" | "markdown" => escape(field("text")),
        "raw_number" => block["text"].as_str().map_or_else(|| block["value"].to_string(), escape),
        "mrkdwn" | "plain_text" => field("text").into(),
        "link" | "message_mention" if ["", field("url")].contains(&field("text")) => {
            format!("<{}>", escape(field("url")))
        }
        "link" | "message_mention" => format!("<{}|{}>", escape(field("url")), escape(field("text"))),
        "user" => format!("<@{}>", field("user_id")),
        "channel" => format!("<#{}>", field("channel_id")),
        "usergroup" => format!("<!subteam^{}>", field("usergroup_id")),
        "broadcast" => format!("<!{}>", field("range")),
        "emoji" => format!(":{}:", field("name")),
        "date" => block["fallback"].as_str().map_or_else(|| block["timestamp"].to_string(), escape),
        "color" => field("value").into(),
        "rich_text_section" => children().collect(),
        "rich_text_quote" => lines(children().collect::<String>().lines().map(|line| format!("&gt; {line}"))),
        "rich_text_preformatted" => format!("```\n{}\n```", children().collect::<String>()),
        "rich_text_list" => lines(children().map(|item| format!("- {item}"))),
        "table" | "data_table" => lines(items(&block["rows"]).iter().map(row)),
        "image" => format!("[Picture, not shown: {} {}]", field("alt_text"), field("image_url")),
        "button" => format!("[{}]", parts(block, &["text", "url"]).replace('\n', " ")),
        "divider" => String::new(),
        _ => match parts(block, &BLOCK_KEYS) {
            // An empty cell of a table is rich text without elements.
            text if text.is_empty() && kind != "rich_text" => {
                format!("[A part of type {kind} that cannot be shown as text]")
            }
            text => text,
        },
    }
}

/// A shared message, a link's preview or an app's card.
pub(super) fn attachment(attachment: &Value) -> String {
    let head = parts(attachment, &["pretext", "title", "title_link", "text"]);
    let fields = items(&attachment["fields"]).iter();
    let fields = fields.map(|field| format!("{}: {}", block(&field["title"]), block(&field["value"])));
    let shared = items(&attachment["message_blocks"]).iter().map(|shared| &shared["message"]["blocks"]);
    let blocks = shared.chain([&attachment["blocks"]]).map(|blocks| beyond(&head, blocks));
    let nested = items(&attachment["attachments"]).iter().map(self::attachment);
    let picture = attachment["image_url"].as_str().map(|url| format!("[Picture, not shown: {url}]"));
    let foot = parts(attachment, &["actions", "footer"]);
    let text = lines(
        [head.clone()].into_iter().chain(fields).chain(blocks).chain(nested).chain(picture).chain([foot]),
    );
    if text.is_empty() { block(&attachment["fallback"]) } else { text }
}

/// What `blocks` show that `text` does not. A message's text usually repeats its rich text, with more markup.
pub(super) fn beyond(text: &str, blocks: &Value) -> String {
    let mut letters = text.chars();
    let shown = items(blocks).iter().filter_map(|each| {
        let written = block(each);
        let repeated = if each["type"] == "rich_text" && !text.is_empty() {
            written.chars().filter(|c| c.is_alphanumeric()).all(|c| letters.any(|letter| letter == c))
        } else {
            written == text
        };
        (!repeated).then_some(written)
    });
    lines(shown)
}

fn parts(object: &Value, keys: &[&str]) -> String {
    lines(keys.iter().map(|key| block(&object[key])))
}

fn row(cells: &Value) -> String {
    let cells = items(cells).iter().map(|cell| block(cell).replace('|', "\\|").replace('\n', " "));
    format!("| {} |", cells.collect::<Vec<_>>().join(" | "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rich_text_is_shown_unless_the_text_repeats_it() {
        let words = json!([
            {"type": "user", "user_id": "U1"}, {"type": "text", "text": " a<b "},
            {"type": "link", "url": "https://example.test", "text": "docs"},
        ]);
        let list =
            json!({"type": "rich_text_list", "elements": [{"type": "rich_text_section", "elements": words}]});
        let blocks = json!([{"type": "rich_text", "elements": [list]}]);
        assert_eq!(beyond("1. <@U1> *a&lt;b* <https://example.test|docs>", &blocks), "");
        assert_eq!(beyond("a summary", &blocks), "- <@U1> a&lt;b <https://example.test|docs>");
    }

    #[test]
    fn cells_keep_their_columns_and_an_unknown_block_is_named() {
        let cells = json!([{"type": "raw_text", "text": "a|b"}, null, {"type": "raw_number", "value": 7}]);
        assert_eq!(block(&json!({"type": "table", "rows": [cells]})), r"| a\|b |  | 7 |");
        assert!(block(&json!({"type": "hologram"})).contains("hologram"));
    }
}
