//! Each platform's limits, marks and escapes.

use super::document::Mark;
use crate::Part;

const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// Telegram counts what a reader sees, but also refuses markup of great size.
const TELEGRAM_MARKUP_BYTES: usize = 32_000;
/// Slack counts bytes when a message is edited.
const SLACK_BYTES: usize = 3_900;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    Telegram,
    Discord,
    Slack,
    #[default]
    Plain,
}

impl Dialect {
    /// In UTF-16 units, which are never fewer than characters.
    pub(super) fn limit(self) -> usize {
        match self {
            Self::Telegram => 4_096,
            Self::Slack => 3_000,
            Self::Discord | Self::Plain => 2_000,
        }
    }

    pub(super) fn fits(self, part: &Part) -> bool {
        let is_short = |text: &str| text.len() <= self.limit() || text.encode_utf16().count() <= self.limit();
        match self {
            Self::Telegram => is_short(&part.plain) && part.markup.len() <= TELEGRAM_MARKUP_BYTES,
            Self::Discord | Self::Plain => is_short(&part.markup) && is_short(&part.plain),
            Self::Slack => {
                let mut plain = String::new();
                push_entities(&mut plain, &part.plain);
                [&part.markup, &plain].iter().all(|text| text.len() <= SLACK_BYTES && is_short(text))
            }
        }
    }

    /// One level of a nested list.
    pub(super) fn indent(self) -> &'static str {
        if self == Self::Discord { "  " } else { "    " }
    }

    /// What a quote's every line begins with.
    pub(super) fn quote_prefix(self) -> &'static str {
        if self == Self::Telegram { "" } else { "> " }
    }

    /// What goes before a mark's text and what goes after it. `$` stands for its target or language.
    fn enclosure(self, mark: &Mark) -> (&'static str, &'static str) {
        match (self, mark) {
            (Self::Telegram, Mark::Quote) => ("<blockquote>", "</blockquote>"),
            (Self::Telegram, Mark::Bold) => ("<b>", "</b>"),
            (Self::Telegram, Mark::Italic) => ("<i>", "</i>"),
            (Self::Telegram, Mark::Strike) => ("<s>", "</s>"),
            (Self::Telegram, Mark::Link(_)) => ("<a href=\"$\">", "</a>"),
            (Self::Telegram, Mark::Url) => ("", ""),
            (Self::Telegram, Mark::Code { .. }) => ("<code>", "</code>"),
            (Self::Telegram, Mark::Block { language }) if language.is_empty() => ("<pre>", "</pre>"),
            (Self::Telegram, Mark::Block { .. }) => ("<pre><code class=\"language-$\">", "</code></pre>"),

            (Self::Discord, Mark::Bold) => ("**", "**"),
            (Self::Discord, Mark::Italic) => ("*", "*"),
            (Self::Discord, Mark::Strike) => ("~~", "~~"),
            (Self::Discord, Mark::Link(_)) => ("[", "](<$>)"),
            (Self::Discord, Mark::Code { backticks: true }) => ("``", "``"),
            (Self::Discord, Mark::Block { .. }) => ("```$\n", "\n```"),

            (Self::Slack, Mark::Bold) => ("*", "*"),
            (Self::Slack, Mark::Italic) => ("_", "_"),
            (Self::Slack, Mark::Strike) => ("~", "~"),
            (Self::Slack, Mark::Link(_)) => ("<$|", ">"),
            (Self::Slack, Mark::Block { .. } | Mark::Code { backticks: true }) => ("```\n", "\n```"),

            (Self::Discord | Self::Slack, Mark::Url) => ("<", ">"),
            (Self::Discord | Self::Slack, Mark::Code { .. }) => ("`", "`"),
            (_, Mark::Quote) => (self.quote_prefix(), ""),
            (Self::Plain, Mark::Link(_)) => ("", " ($)"),
            (Self::Plain, _) => ("", ""),
        }
    }

    pub(super) fn open(self, out: &mut String, mark: &Mark) {
        self.fill(out, self.enclosure(mark).0, mark);
    }

    pub(super) fn close(self, out: &mut String, mark: &Mark) {
        self.fill(out, self.enclosure(mark).1, mark);
    }

    fn fill(self, out: &mut String, template: &str, mark: &Mark) {
        match (template.split_once('$'), mark) {
            (Some((before, after)), Mark::Link(value) | Mark::Block { language: value }) => {
                out.push_str(before);
                self.escape(out, value, Some(&Mark::Url));
                out.push_str(after);
            }
            _ => out.push_str(template),
        }
    }

    /// Appends `text` so that it stays text inside `innermost`.
    pub(super) fn escape(self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        match (self, innermost) {
            (Self::Plain, _) | (Self::Discord, Some(Mark::Url)) => out.push_str(text),
            (Self::Discord, Some(Mark::Block { .. })) => out.push_str(&part_backticks(text, 2)),
            (Self::Discord, Some(Mark::Code { .. })) => {
                // Discord drops a space between a backtick and the enclosing ones.
                let pad = |is_needed| if is_needed { " " } else { "" };
                out.extend([pad(text.starts_with('`')), &part_backticks(text, 1), pad(text.ends_with('`'))]);
            }
            (Self::Discord, _) => push_backslashed(out, text, matches!(innermost, Some(Mark::Link(_)))),
            (Self::Slack, Some(Mark::Block { .. } | Mark::Code { .. })) => {
                push_entities(out, &part_backticks(text, 2));
            }
            (Self::Telegram | Self::Slack, _) => push_entities(out, text),
        }
    }
}

fn push_entities(out: &mut String, text: &str) {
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
fn part_backticks(code: &str, longest_row: usize) -> String {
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
