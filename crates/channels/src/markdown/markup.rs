//! What the engine needs to know about a platform: its length limit, its marks and its escapes.

use super::document::Mark;
use crate::Part;

const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The defaults give plain text, so a platform without markup states only its limit.
pub(crate) trait Markup {
    /// It must leave room for a link with a target of 500 bytes.
    fn limit(&self) -> Limit;

    /// Whether the platform takes `part` as one message. No part fits whose plain text is over the limit.
    fn fits(&self, part: &Part) -> bool {
        self.limit().allows(&part.markup) && self.limit().allows(&part.plain)
    }

    /// What goes before a mark's text and what goes after it. `$` stands for its target or language.
    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        match mark {
            Mark::Quote => (self.quote_prefix(), ""),
            Mark::Link(_) => ("", " ($)"),
            _ => ("", ""),
        }
    }

    /// Appends `text` so that it stays text inside `innermost`.
    fn escape(&self, out: &mut String, text: &str, _innermost: Option<&Mark>) {
        out.push_str(text);
    }

    /// Whether `*`, `_` and `~` make styles only around whole words, and cannot be escaped.
    fn has_word_signs(&self) -> bool {
        false
    }

    fn bullet(&self) -> &'static str {
        "•"
    }

    /// One level of a nested list.
    fn indent(&self) -> &'static str {
        "    "
    }

    /// What a quote's every line begins with.
    fn quote_prefix(&self) -> &'static str {
        "> "
    }
}

/// The longest text, in each unit that a platform may count. Start from [`Limit::NONE`].
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) bytes: usize,
    pub(crate) code_points: usize,
    pub(crate) utf16_units: usize,
}

impl Limit {
    pub(crate) const NONE: Self =
        Self { bytes: usize::MAX, code_points: usize::MAX, utf16_units: usize::MAX };

    pub(crate) fn allows(self, text: &str) -> bool {
        text.len() <= self.bytes
            && (text.len() <= self.code_points || text.chars().count() <= self.code_points)
            && (text.len() <= self.utf16_units || text.encode_utf16().count() <= self.utf16_units)
    }

    /// The size of the largest text that is allowed.
    pub(super) fn most_bytes(self) -> usize {
        self.bytes.min(self.code_points.saturating_mul(4)).min(self.utf16_units.saturating_mul(3))
    }
}

/// The form of [`Part::plain`].
pub(crate) struct Plain;

impl Markup for Plain {
    fn limit(&self) -> Limit {
        Limit::NONE
    }
}

/// Appends `text` with `&`, `<` and `>` as HTML entities.
pub(crate) fn push_entities(out: &mut String, text: &str) {
    for c in text.chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            _ => out.push(c),
        }
    }
}

/// Code has no escapes, so a row of backticks that would end it gets an invisible break.
pub(crate) fn part_backticks(code: &str, longest_row: usize) -> String {
    let mut out = String::with_capacity(code.len());
    let mut row = 0;
    for c in code.chars() {
        row = if c == '`' { row + 1 } else { 0 };
        if row > longest_row {
            out.push(ZERO_WIDTH_SPACE);
            row = 1;
        }
        out.push(c);
    }
    out
}
