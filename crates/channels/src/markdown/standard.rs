//! Markdown as most platforms spell it. They differ in how a sign is escaped.

use super::document::Mark;
use super::markup::part_backticks;

pub(crate) fn enclosure(mark: &Mark) -> (&'static str, &'static str) {
    match mark {
        Mark::Quote => ("> ", ""),
        Mark::Url => ("", ""),
        Mark::Link(_) => ("[", "]($)"),
        Mark::Block { .. } => ("```$\n", "\n```"),
        Mark::Code { backticks: false } => ("`", "`"),
        Mark::Code { backticks: true } => ("`` ", " ``"),
        Mark::Bold => ("**", "**"),
        Mark::Italic => ("*", "*"),
        Mark::Strike => ("~~", "~~"),
    }
}

/// Appends `text` so that it stays text. `push_sign` appends a character that would otherwise be syntax.
pub(crate) fn escape(
    out: &mut String,
    text: &str,
    innermost: Option<&Mark>,
    push_sign: fn(&mut String, char),
) {
    match innermost {
        Some(Mark::Url) => return out.push_str(&text.replace("![", "!%5B")),
        Some(Mark::Block { .. }) => return out.push_str(&part_backticks(text, 2)),
        Some(Mark::Code { .. }) => return out.push_str(&part_backticks(text, 1)),
        // A link after an exclamation mark is an image, which the reader's app would fetch unasked.
        Some(Mark::Link(_)) if out.ends_with("![") => out.insert(out.len() - 1, '\u{200b}'),
        _ => {}
    }
    let is_word = |c: char| c.is_ascii_alphanumeric();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_syntax = match c {
            '\\' | '`' | '*' | '~' | '[' | ']' | '|' => true,
            '<' | '&' => !after.starts_with(' '),
            '_' => !before.ends_with(is_word) || !after.starts_with(is_word),
            '#' | '>' | '=' => at == 0,
            _ => false,
        };
        if is_syntax { push_sign(out, c) } else { out.push(c) }
    }
}
