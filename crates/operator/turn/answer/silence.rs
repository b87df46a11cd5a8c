//! The word with which a model says that it has nothing to say. No chat ever shows it.

use std::borrow::Cow;

use crate::turn::prompt::SILENCE;

/// What models put around the word.
const DECORATION: [char; 10] = ['`', '*', '_', '"', '\'', '[', ']', '(', ')', '~'];

/// `text` without the word. A longer name that holds it, such as `NO_REPLY_ADDRESS`, stays.
pub(super) fn remove(text: &str) -> Cow<'_, str> {
    let (mut kept, mut at) = (String::new(), 0);
    for (start, word) in text.match_indices(SILENCE) {
        let (before, after) = (&text[at..start], &text[start + word.len()..]);
        if is_in_name(before.chars().rev()) || is_in_name(after.chars()) {
            continue;
        }
        kept += before.trim_end_matches(DECORATION);
        at = text.len() - after.trim_start_matches(|c| DECORATION.contains(&c) || c == '.' || c == '!').len();
    }
    if at == 0 {
        return text.into();
    }
    kept += &text[at..];
    if kept.contains(char::is_alphanumeric) { kept.trim().to_owned().into() } else { "".into() }
}

/// The same for a growing text, whose end may be the beginning of the word.
pub(super) fn preview(text: &str) -> Cow<'_, str> {
    let begun = (1..SILENCE.len()).rev().find_map(|length| text.strip_suffix(&SILENCE[..length]));
    remove(begun.unwrap_or(text))
}

fn is_in_name(mut neighbours: impl Iterator<Item = char>) -> bool {
    neighbours.find(|&c| c != '_').is_some_and(|c| c.is_ascii_alphanumeric() || c == '@')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_goes_in_any_dress_and_longer_names_stay() {
        for text in
            ["NO_REPLY", "**NO_REPLY**.", "```\nNO_REPLY\n```", "[NO_REPLY] _NO_REPLY_", "NO_REPLY*NO_REPLY"]
        {
            assert_eq!(remove(text), "", "{text}");
        }
        assert_eq!(remove("All is well.\n\n`NO_REPLY`"), "All is well.");
        let names = "Set NO_REPLY_ADDRESS or MAIL_NO_REPLY to NO_REPLY@example.com.";
        assert_eq!(remove(names), names);
        assert_eq!(preview("All is well. NO_REP"), "All is well. ");
    }
}
