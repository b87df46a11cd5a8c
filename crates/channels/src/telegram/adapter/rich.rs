//! Rich messages as Markdown. A kind of block or span that is not known gives whatever text it holds.

use serde_json::Value;

use super::pieces::{attachment, coordinates, with_target};
use crate::translate::{items, text_of};
use crate::{Attachment, Identity};

#[derive(Default)]
pub(super) struct Rich<'a> {
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
    pub(super) mentions_bot: bool,
    bot: Option<&'a Identity>,
}

impl<'a> Rich<'a> {
    /// Mentions of `bot` are removed and noted.
    pub(super) fn read(message: &Value, bot: Option<&'a Identity>) -> Self {
        let mut rich = Self { bot, ..Self::default() };
        rich.text = rich.blocks(&message["blocks"], "\n\n");
        rich
    }

    fn blocks(&mut self, blocks: &Value, separator: &str) -> String {
        join(items(blocks).iter().map(|block| self.block(block)), separator)
    }

    fn block(&mut self, block: &Value) -> String {
        let text = self.span(&block["text"]);
        let body = match text_of(&block["type"]) {
            "anchor" | "paragraph" | "footer" => text,
            "divider" => "---".into(),
            "heading" => {
                format!("{} {text}", "#".repeat(block["size"].as_u64().unwrap_or(1).clamp(1, 6) as usize))
            }
            "pre" => format!("```{}\n{text}\n```", text_of(&block["language"])),
            "mathematical_expression" => format!("$${}$$", text_of(&block["expression"])),
            "list" => join(items(&block["items"]).iter().map(|item| self.item(item)), "\n"),
            "table" => join(items(&block["cells"]).iter().map(|row| self.row(row)), "\n"),
            "map" => format!("[Map: {}]", coordinates(&block["location"])),
            kind if kind.ends_with("quote") => {
                format!(
                    "> {}",
                    join([text, self.blocks(&block["blocks"], "\n\n")], "\n").replace('\n', "\n> ")
                )
            }
            kind => self.other_block(kind, text, block),
        };
        let caption = &block["caption"];
        join([body, self.span(caption), self.span(&caption["credit"]), self.span(&block["credit"])], "\n")
    }

    /// Media, blocks that only hold other blocks, and kinds that are not known.
    fn other_block(&mut self, kind: &str, text: String, block: &Value) -> String {
        if let Some(file) = attachment(block) {
            let label = format!("[File: {}]", file.name);
            self.attachments.push(file);
            return label;
        }
        let buttons = join(items(&block["buttons"]).iter().map(|button| self.span(button)), " | ");
        let text =
            join([self.span(&block["summary"]), text, self.blocks(&block["blocks"], "\n"), buttons], "\n");
        if text.is_empty() { format!("[A block of the kind {kind:?}, which cannot be read]") } else { text }
    }

    fn item(&mut self, item: &Value) -> String {
        let checkbox = match (item["has_checkbox"] == true, item["is_checked"] == true) {
            (_, true) => "[x] ",
            (true, _) => "[ ] ",
            _ => "",
        };
        let text = self.blocks(&item["blocks"], "\n").replace('\n', "\n  ");
        format!("{} {checkbox}{text}", item["label"].as_str().unwrap_or("-"))
    }

    fn row(&mut self, row: &Value) -> String {
        let cells: Vec<_> =
            items(row).iter().map(|cell| self.span(cell).replace('\n', " ").replace('|', "\\|")).collect();
        format!("| {} |", cells.join(" | "))
    }

    fn span(&mut self, span: &Value) -> String {
        match span {
            Value::String(text) => text.clone(),
            Value::Array(spans) => spans.iter().map(|span| self.span(span)).collect(),
            Value::Object(_) if self.names_bot(span) => {
                self.mentions_bot = true;
                String::new()
            }
            Value::Object(_) => {
                let text: String = ["text", "alternative_text", "expression", "button"]
                    .map(|key| self.span(&span[key]))
                    .concat();
                match text_of(&span["type"]) {
                    "code" => format!("`{text}`"),
                    "strikethrough" => format!("~~{text}~~"),
                    "superscript" => format!("^({text})"),
                    "subscript" => format!("_({text})"),
                    _ => ["url", "email_address", "phone_number"]
                        .iter()
                        .fold(text, |text, key| with_target(text, &span[key])),
                }
            }
            _ => String::new(),
        }
    }

    fn names_bot(&self, span: &Value) -> bool {
        self.bot.is_some_and(|bot| match text_of(&span["type"]) {
            "mention" => text_of(&span["username"]).trim_start_matches('@').eq_ignore_ascii_case(&bot.name),
            "text_mention" => span["user"]["id"].as_u64().is_some_and(|id| bot.id.parse() == Ok(id)),
            _ => false,
        })
    }
}

fn join(pieces: impl IntoIterator<Item = String>, separator: &str) -> String {
    pieces.into_iter().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(separator)
}
