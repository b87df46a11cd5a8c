//! Slack's `mrkdwn`.

use crate::Part;
use crate::markdown::{Limit, Mark, Markup, part_backticks, push_entities};

pub(super) struct Mrkdwn;

impl Markup for Mrkdwn {
    /// Slack counts bytes when a message is edited.
    fn limit(&self) -> Limit {
        Limit { bytes: 3_900, utf16_units: 3_000, ..Limit::NONE }
    }

    /// Plain text is sent escaped as well.
    fn fits(&self, part: &Part) -> bool {
        let mut plain = String::new();
        push_entities(&mut plain, &part.plain);
        self.limit().allows(&part.markup) && self.limit().allows(&plain)
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        match mark {
            Mark::Quote => (self.quote_prefix(), ""),
            Mark::Bold => ("*", "*"),
            Mark::Italic => ("_", "_"),
            Mark::Strike => ("~", "~"),
            Mark::Link(_) => ("<$|", ">"),
            Mark::Url => ("<", ">"),
            Mark::Code { backticks: false } => ("`", "`"),
            Mark::Code { backticks: true } | Mark::Block { .. } => ("```\n", "\n```"),
        }
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        match innermost {
            Some(Mark::Block { .. } | Mark::Code { .. }) => push_entities(out, &part_backticks(text, 2)),
            _ => push_entities(out, text),
        }
    }

    fn has_word_signs(&self) -> bool {
        true
    }
}
