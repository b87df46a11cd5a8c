//! DingTalk's subset of Markdown.

use crate::Part;
use crate::markdown::{Limit, Mark, Markup, standard};

/// A message to a group may have 15,000 bytes of JSON, which also holds the title.
const MAX_JSON_BYTES: usize = 14_500;

pub(super) struct Markdown;

impl Markup for Markdown {
    fn limit(&self) -> Limit {
        Limit { utf16_units: 4_000, ..Limit::NONE }
    }

    fn fits(&self, part: &Part) -> bool {
        let fits_as_json = |text: &str| serde_json::Value::from(text).to_string().len() <= MAX_JSON_BYTES;
        [&part.markup, &part.plain].iter().all(|text| self.limit().allows(text))
            && fits_as_json(&with_line_breaks(&part.markup))
            && fits_as_json(&part.plain)
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        standard::enclosure(mark)
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        standard::escape(out, text, innermost, |out, sign| out.extend(['\\', sign]));
    }

    fn bullet(&self) -> &'static str {
        "-"
    }
}

/// DingTalk joins the lines of a paragraph, unless they end with two spaces.
pub(super) fn with_line_breaks(markup: &str) -> String {
    let (mut out, mut in_block) = (String::with_capacity(markup.len()), false);
    let mut lines = markup.split('\n').peekable();
    while let Some(line) = lines.next() {
        out.push_str(line);
        let is_fence = line.starts_with("```");
        in_block ^= is_fence;
        if let Some(next) = lines.peek() {
            let is_joined = !(in_block || is_fence || line.is_empty() || next.is_empty());
            out.push_str(if is_joined { "  \n" } else { "\n" });
        }
    }
    out
}
