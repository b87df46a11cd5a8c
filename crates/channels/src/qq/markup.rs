//! QQ's Markdown, and the tags that QQ acts on in any message.

use crate::Part;
use crate::markdown::{Limit, Mark, Markup, standard};

pub(super) struct Markdown;

impl Markup for Markdown {
    /// QQ publishes no limit. This is the lowest one in Tencent's own clients.
    fn limit(&self) -> Limit {
        Limit { utf16_units: 4_000, ..Limit::NONE }
    }

    fn fits(&self, part: &Part) -> bool {
        [&part.markup, &part.plain].iter().all(|text| self.limit().allows(&without_tags(text)))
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

/// Puts an invisible break into each tag that would ping someone or run a command, such as `<qqbot-at-everyone />`
/// or `<@ID>`. QQ documents no escape for them, so code gets the break too.
pub(super) fn without_tags(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_named_tag = piece.trim_start().get(..5).is_some_and(|name| name.eq_ignore_ascii_case("qqbot"));
        let is_mention = piece
            .strip_prefix('@')
            .is_some_and(|id| id.starts_with(|c: char| c == '!' || c.is_alphanumeric()));
        out.extend([if is_named_tag || is_mention { "<\u{200b}" } else { "<" }, piece]);
    }
    out
}
