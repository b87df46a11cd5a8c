//! Telegram's subset of HTML.

use crate::Part;
use crate::markdown::{Limit, Mark, Markup, push_entities};

/// Telegram counts what a reader sees, but also refuses markup of great size.
const MAX_MARKUP_BYTES: usize = 32_000;
/// Telegram ignores further styles and links, and a link's address is lost with it.
const MAX_ENTITIES: usize = 100;

pub(super) struct Html;

impl Markup for Html {
    fn limit(&self) -> Limit {
        Limit { utf16_units: 4_096, ..Limit::NONE }
    }

    fn fits(&self, part: &Part) -> bool {
        self.limit().allows(&part.plain)
            && part.markup.len() <= MAX_MARKUP_BYTES
            && part.markup.matches("</").count() <= MAX_ENTITIES
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        match mark {
            Mark::Quote => ("<blockquote>", "</blockquote>"),
            Mark::Bold => ("<b>", "</b>"),
            Mark::Italic => ("<i>", "</i>"),
            Mark::Strike => ("<s>", "</s>"),
            Mark::Link(_) => ("<a href=\"$\">", "</a>"),
            Mark::Url => ("", ""),
            Mark::Code { .. } => ("<code>", "</code>"),
            Mark::Block { language } if language.is_empty() => ("<pre>", "</pre>"),
            Mark::Block { .. } => ("<pre><code class=\"language-$\">", "</code></pre>"),
        }
    }

    fn escape(&self, out: &mut String, text: &str, _: Option<&Mark>) {
        push_entities(out, text);
    }

    fn quote_prefix(&self) -> &'static str {
        ""
    }
}
