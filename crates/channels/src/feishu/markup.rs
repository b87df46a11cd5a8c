//! The Markdown of Feishu's cards, in which signs are escaped as HTML entities.

use crate::markdown::{Limit, Mark, Markup, standard};

pub(super) struct CardMarkdown;

impl Markup for CardMarkdown {
    /// A request may have 30 KB. The text is encoded as JSON twice, which makes up to seven bytes of one unit.
    fn limit(&self) -> Limit {
        Limit { utf16_units: 4_000, ..Limit::NONE }
    }

    fn enclosure(&self, mark: &Mark) -> (&'static str, &'static str) {
        standard::enclosure(mark)
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        let is_code = matches!(innermost, Some(Mark::Code { .. } | Mark::Block { .. }));
        let text: &str = if is_code { &without_mentions(text) } else { text };
        standard::escape(out, text, innermost, |out, sign| out.push_str(&format!("&#{};", u32::from(sign))));
    }

    fn bullet(&self) -> &'static str {
        "-"
    }
}

/// Code and plain text have no escapes, so each `<at>` tag in them gets an invisible break.
pub(super) fn without_mentions(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for piece in text.split_inclusive('<') {
        let is_mention = piece.get(..2).is_some_and(|name| name.eq_ignore_ascii_case("at"))
            && !piece[2..].starts_with(char::is_alphanumeric);
        if is_mention && out.ends_with('<') {
            out.push('\u{200b}');
        }
        out.push_str(piece);
    }
    out
}
