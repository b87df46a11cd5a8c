//! Discord's subset of Markdown.

use crate::markdown::{Limit, Mark, Markup, part_backticks};

pub(super) struct Markdown;

impl Markup for Markdown {
    fn limit(&self) -> Limit {
        Limit { utf16_units: 2_000, ..Limit::NONE }
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        match mark {
            Mark::Quote => (self.quote_prefix(), ""),
            Mark::Bold => ("**", "**"),
            Mark::Italic => ("*", "*"),
            Mark::Strike => ("~~", "~~"),
            Mark::Link(_) => ("[", "](<$>)"),
            Mark::Url => ("<", ">"),
            Mark::Code { backticks: true } => ("``", "``"),
            Mark::Code { backticks: false } => ("`", "`"),
            Mark::Block { .. } => ("```$\n", "\n```"),
        }
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        match innermost {
            Some(Mark::Url) => out.push_str(text),
            Some(Mark::Block { .. }) => out.push_str(&part_backticks(text, 2)),
            Some(Mark::Code { .. }) => {
                // Discord drops a space between a backtick and the enclosing ones.
                let pad = |is_needed| if is_needed { " " } else { "" };
                out.extend([pad(text.starts_with('`')), &part_backticks(text, 1), pad(text.ends_with('`'))]);
            }
            _ => push_backslashed(out, text, matches!(innermost, Some(Mark::Link(_)))),
        }
    }

    fn bullet(&self) -> &'static str {
        "-"
    }

    fn indent(&self) -> &'static str {
        "  "
    }
}

fn push_backslashed(out: &mut String, text: &str, is_label: bool) {
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let is_syntax = match c {
            '\\' | '*' | '~' | '`' | '|' | '[' => true,
            '_' => !(before.ends_with(is_word) && after.starts_with(is_word)),
            ']' => is_label,
            '<' => !after.starts_with(' '),
            '#' | '>' => before.is_empty() || before.ends_with('-') && c == '#',
            _ => false,
        };
        if is_syntax {
            out.push('\\');
        }
        out.push(c);
    }
}
