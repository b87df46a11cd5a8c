//! WhatsApp's text formatting. It has no escapes, link labels or language tags.

use crate::markdown::{Limit, Mark, Markup, part_backticks};

pub(super) struct Formatting;

impl Markup for Formatting {
    fn limit(&self) -> Limit {
        Limit { utf16_units: 4_096, ..Limit::NONE }
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        match mark {
            Mark::Quote => (self.quote_prefix(), ""),
            Mark::Bold => ("*", "*"),
            Mark::Italic => ("_", "_"),
            Mark::Strike => ("~", "~"),
            Mark::Link(_) => ("", " ($)"),
            Mark::Url => ("", ""),
            Mark::Code { backticks: false } => ("`", "`"),
            Mark::Code { backticks: true } | Mark::Block { .. } => ("```\n", "\n```"),
        }
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        match innermost {
            Some(Mark::Block { .. } | Mark::Code { .. }) => out.push_str(&part_backticks(text, 2)),
            _ => out.push_str(text),
        }
    }

    fn has_word_signs(&self) -> bool {
        true
    }
}
