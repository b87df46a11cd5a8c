//! Some platforms have no escape for `*`, `_`, `~` or a backtick, so text that holds them needs another way.

use std::borrow::Cow;

use super::document::Mark;

const STYLES: [(char, Mark); 3] = [('*', Mark::Bold), ('_', Mark::Italic), ('~', Mark::Strike)];
const BACKTICK_LOOKALIKE: &str = "\u{2cb}";

/// The signs that could find a partner in one message, and so turn into a style.
#[derive(Default)]
pub(super) struct LiveSigns(Vec<char>);

impl LiveSigns {
    pub(super) fn among<'a>(pieces: impl Iterator<Item = (&'a str, &'a [Mark])>) -> Self {
        let mut live = [false; STYLES.len()];
        let mut opened = live;
        let mut backticks = 0;
        for (text, marks) in pieces {
            let is_code = matches!(marks.last(), Some(Mark::Code { .. } | Mark::Block { .. }));
            backticks += if is_code { 1 } else { text.matches('`').count() };
            for (index, (sign, style)) in STYLES.iter().enumerate() {
                live[index] |= marks.contains(style);
                for (opens, closes) in roles(text, *sign).filter(|_| !is_code) {
                    live[index] |= opened[index] && closes;
                    opened[index] |= opens;
                }
            }
        }
        let mut signs: Vec<char> =
            STYLES.iter().zip(live).filter_map(|((sign, _), live)| live.then_some(*sign)).collect();
        if backticks > 1 {
            signs.push('`');
        }
        Self(signs)
    }

    /// Sets as code each word that would lose a sign.
    pub(super) fn defuse<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !text.contains(&self.0[..]) {
            return text.into();
        }
        let is_at_risk = |word: &str| self.0.iter().flat_map(|sign| roles(word, *sign)).any(|(a, b)| a || b);
        let text = text.replace('`', BACKTICK_LOOKALIKE);
        let words =
            text.split(' ').map(|word| if is_at_risk(word) { format!("`{word}`") } else { word.into() });
        words.collect::<Vec<_>>().join(" ").into()
    }
}

/// For each `sign` in `text`, whether it could open a style and whether it could close one.
fn roles(text: &str, sign: char) -> impl Iterator<Item = (bool, bool)> {
    text.match_indices(sign).map(|(at, _)| {
        let (before, after) = (text[..at].chars().next_back(), text[at + 1..].chars().next());
        let is_edge = |outside: Option<char>, inside: Option<char>| {
            !outside.is_some_and(char::is_alphanumeric) && inside.is_some_and(|c| !c.is_whitespace())
        };
        (is_edge(before, after), is_edge(after, before))
    })
}
