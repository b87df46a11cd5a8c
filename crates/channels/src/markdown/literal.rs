//! Text that a Markdown parser would take for syntax and its writer did not mean so:
//! addresses, Windows paths, arithmetic, globs, HTML and entities.
//!
//! Its punctuation passes through the parser disguised as Unicode noncharacters.

use std::borrow::Cow;

use unicode_width::UnicodeWidthChar;

const HIDDEN: [char; 7] = ['*', '_', '~', '\\', '&', '<', ':'];
const DISGUISES: [char; 7] =
    ['\u{fdd0}', '\u{fdd1}', '\u{fdd2}', '\u{fdd3}', '\u{fdd4}', '\u{fdd5}', '\u{fdd6}'];
/// Stands for nothing, but the parser takes it for a letter.
pub(super) const FILLER: char = '\u{fdd7}';
/// Punctuation that belongs to the sentence when it follows an address.
pub(super) const AFTER_URL: [char; 7] = ['.', ',', ':', ';', '!', '?', '\''];

pub(super) fn hide(markdown: &str) -> String {
    let mut out = String::with_capacity(markdown.len());
    for word in markdown.split_inclusive(char::is_whitespace) {
        let is_path = is_windows_path(word);
        let mut at = 0;
        while at < word.len() {
            let (before, rest) = word.split_at(at);
            let (len, literal) = next_token(before, rest, is_path);
            let filler =
                (!literal && is_delimiter_in_cjk(before, &rest[..len], &rest[len..])).then_some(FILLER);
            out.extend(filler);
            out.extend(rest[..len].chars().map(|c| match c {
                _ if c == FILLER || DISGUISES.contains(&c) => char::REPLACEMENT_CHARACTER,
                // An autolink needs its colon.
                ':' if len > 1 => c,
                _ if literal => swap(c, &HIDDEN, &DISGUISES),
                _ => c,
            }));
            out.extend(filler);
            at += len;
        }
    }
    out
}

pub(super) fn reveal(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.chars().filter(|&c| c != FILLER).map(|c| swap(c, &DISGUISES, &HIDDEN)).collect()
}

/// CommonMark wants a space on one side of `**` when punctuation is on the other, as in `**天气：**明天`.
/// Chinese, Japanese and Korean put none there, so such a delimiter is made to stand between letters.
fn is_delimiter_in_cjk(before: &str, token: &str, after: &str) -> bool {
    let neighbours = before.chars().next_back().zip(after.chars().next());
    token.starts_with(['*', '~'])
        && neighbours.is_some_and(|(left, right)| !right.is_whitespace() && (is_cjk(left) || is_cjk(right)))
}

/// Wide characters, and the half-width forms of kana and Hangul.
fn is_cjk(c: char) -> bool {
    c.width() == Some(2) || ('\u{ff61}'..='\u{ffdc}').contains(&c)
}

fn swap(c: char, from: &[char], to: &[char]) -> char {
    from.iter().position(|&other| other == c).map_or(c, |index| to[index])
}

/// The length of the token that `rest` begins with, and whether it is meant literally.
fn next_token(before: &str, rest: &str, is_path: bool) -> (usize, bool) {
    if let Some(url) = leading_url(rest) {
        return (url.trim_end_matches(|c| AFTER_URL.contains(&c) || "*_~".contains(c)).len(), true);
    }
    let first = rest.chars().next().unwrap_or_default();
    let after = &rest[first.len_utf8()..];
    let run = || rest.len() - rest.trim_start_matches(first).len();
    match first {
        '\\' if is_path => (if after.starts_with("*.") || after.starts_with('_') { 2 } else { 1 }, true),
        '\\' if after.starts_with(|c: char| c.is_ascii_punctuation()) => (2, false),
        '*' => (run(), is_operator_or_glob(before, run(), &rest[run()..])),
        '_' => dunder_len(rest).map_or((run(), false), |len| (len, true)),
        '~' => (run(), run() == 1),
        '&' => (1, true),
        '<' => (1, !starts_with_scheme(after) && !before.ends_with("](")),
        // A link definition would vanish from the reply.
        ':' => (1, before.ends_with(']')),
        _ => (first.len_utf8(), false),
    }
}

fn is_windows_path(word: &str) -> bool {
    word.match_indices('\\').any(|(at, _)| {
        let name = &word[at + 1..];
        word[..at].ends_with(':') || name.strip_prefix('.').unwrap_or(name).starts_with(char::is_alphanumeric)
    })
}

/// `2*3`, `(a+b)*c`, `x**2`, `src/**/*.rs`.
fn is_operator_or_glob(before: &str, stars: usize, after: &str) -> bool {
    let left_operand = before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == ')');
    let right_operand = match stars {
        1 => after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '('),
        _ => after.starts_with(|c: char| c.is_ascii_digit()),
    };
    let extension = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    left_operand && right_operand
        || before.ends_with('/') && (after.starts_with('/') || extension)
        || after.starts_with("/*.")
        || stars == 1 && extension
}

/// `__init__`, which is a name far more often than it is bold.
fn dunder_len(text: &str) -> Option<usize> {
    const LONGEST_NAME: usize = 40;
    let name = text.strip_prefix("__")?;
    let len = name.bytes().take(LONGEST_NAME).take_while(|b| b.is_ascii_alphanumeric() || *b == b'_').count();
    (name.starts_with(char::is_alphabetic) && name[..len].ends_with("__")).then_some(len + 2)
}

fn starts_with_scheme(text: &str) -> bool {
    let address = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
    address.is_some_and(|address| address.starts_with(char::is_alphanumeric))
}

/// The web address that `text` begins with. It holds nothing that could end a link in any markup.
pub(super) fn leading_url(text: &str) -> Option<&str> {
    if !starts_with_scheme(text) {
        return None;
    }
    let mut depth = 0_isize;
    let end = text.char_indices().find(|&(at, c)| {
        depth += isize::from("([".contains(c)) - isize::from(")]".contains(c));
        depth < 0
            || !(c.is_alphanumeric() || c.is_ascii_graphic())
            || "<>\"`|\\".contains(c)
            || text[at..].strip_prefix("**").is_some_and(|after| after.starts_with(is_cjk))
    });
    Some(&text[..end.map_or(text.len(), |(at, _)| at)])
}
