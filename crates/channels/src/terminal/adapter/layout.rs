//! Markdown as styled and wrapped lines. The only escape sequences in them are the styles of this file.

use textwrap::{Options, WordSplitter};

use super::display::Display;
use crate::markdown::{self, Limit, Mark, Markup};

/// The sequences that begin and end a style.
type Style = (&'static str, &'static str);

const BOLD: Style = ("\x1b[1m", "\x1b[22m");
const ITALIC: Style = ("\x1b[3m", "\x1b[23m");
const UNDERLINED: Style = ("\x1b[4m", "\x1b[24m");
const STRUCK: Style = ("\x1b[9m", "\x1b[29m");
const CYAN: Style = ("\x1b[36m", "\x1b[39m");
const STYLES: [Style; 5] = [BOLD, ITALIC, UNDERLINED, STRUCK, CYAN];

/// Begins each line of a code block until the lines are laid out. [`harmless`] keeps it out of the text.
const CODE_LINE: char = '\x01';
const QUOTE_BAR: &str = "│ ";

pub(super) fn lines(markdown: &str, display: Display) -> Vec<String> {
    let markup = Ansi { has_styles: display.has_styles };
    let parts = markdown::render(&markup, &harmless(markdown));
    let lay_out = |line: &str| match line.split_once(CODE_LINE) {
        // Code is not wrapped, so that it can be copied.
        Some((_, code)) if display.has_styles => vec![[CYAN.0, code, CYAN.1].concat()],
        Some((_, code)) => vec![format!("    {code}")],
        None => with_own_styles(wrapped(line, display.columns)),
    };
    parts.iter().flat_map(|part| part.markup.lines()).flat_map(lay_out).collect()
}

/// Spells out whatever could move the cursor, command the terminal or reorder a line.
pub(super) fn harmless(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.trim_end_matches('\r').replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || c.is_control() && !matches!(c, '\n' | '\t') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// A long word, such as an address, stays whole. The last column stays free, since terminals differ on emoji.
fn wrapped(line: &str, columns: usize) -> Vec<String> {
    let indent = hanging_indent(line);
    let options = Options::new(columns.saturating_sub(1))
        .subsequent_indent(&indent)
        .break_words(false)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).into_iter().map(String::from).collect()
}

/// What puts the later rows of a quote or a list item below its first word.
fn hanging_indent(line: &str) -> String {
    let (bar, line) = line.strip_prefix(QUOTE_BAR).map_or(("", line), |rest| (QUOTE_BAR, rest));
    let text = line.trim_start_matches(' ');
    let is_number = |word: &str| {
        word.len() <= 10 && word.strip_suffix(['.', ')']).is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let marker = text.split_once(' ').map(|(word, _)| word).filter(|word| *word == "•" || is_number(word));
    let width = line.len() - text.len() + marker.map_or(0, |marker| marker.chars().count() + 1);
    format!("{bar}{:width$}", "")
}

/// Ends the styles with each row and begins them again in the next, so that any row can be redrawn alone.
fn with_own_styles(rows: Vec<String>) -> Vec<String> {
    let mut carried = String::new();
    let close = |row: String| {
        let row = std::mem::take(&mut carried) + &row;
        let ends: String;
        (carried, ends) = STYLES.into_iter().filter(|(begin, end)| row.rfind(begin) > row.rfind(end)).unzip();
        row + &ends
    };
    rows.into_iter().map(close).collect()
}

struct Ansi {
    has_styles: bool,
}

impl Markup for Ansi {
    fn limit(&self) -> Limit {
        Limit::NONE
    }

    fn enclosure(&self, mark: &Mark) -> Style {
        match (mark, self.has_styles) {
            (Mark::Quote, _) => (QUOTE_BAR, ""),
            (Mark::Bold, true) => BOLD,
            (Mark::Italic, true) => ITALIC,
            (Mark::Url, true) => UNDERLINED,
            (Mark::Strike, true) => STRUCK,
            (Mark::Strike, false) => ("~~", "~~"),
            (Mark::Code { .. }, true) => CYAN,
            (Mark::Code { .. }, false) => ("`", "`"),
            (Mark::Link(_), _) => ("", " ($)"),
            _ => ("", ""),
        }
    }

    fn escape(&self, out: &mut String, text: &str, innermost: Option<&Mark>) {
        // The width of a tab depends on its column, and rows have to be counted.
        let text = harmless(text).replace('\t', "    ");
        if let Some(Mark::Block { .. }) = innermost {
            out.push(CODE_LINE);
            out.push_str(&text.replace('\n', &format!("\n{CODE_LINE}")));
        } else {
            out.push_str(&text);
        }
    }

    fn indent(&self) -> &'static str {
        "   "
    }

    fn quote_prefix(&self) -> &'static str {
        QUOTE_BAR
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn display(has_styles: bool) -> Display {
        Display { columns: 21, rows: 24, has_styles, can_move_cursor: true }
    }

    #[test]
    fn items_and_quotes_wrap_below_their_first_word_and_code_does_not() {
        let markdown = "# Plan\n\n10. one two three four five\n\n> six seven eight nine ten\n\n\
                        ```sh\necho a b c d e f g h i j k\n\n\tdone\n```";
        let expected = "Plan\n\n10. one two three\n    four five\n\n│ six seven eight\n│ nine ten\n\n    \
                        echo a b c d e f g h i j k\n    \n        done";
        assert_eq!(lines(markdown, display(false)).join("\n"), expected);
    }

    #[test]
    fn each_row_has_its_own_styles() {
        let rows = lines("**one two three four five** `six`", display(true));
        assert_eq!(rows, ["\x1b[1mone two three four\x1b[22m", "\x1b[1mfive\x1b[22m \x1b[36msix\x1b[39m"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_text_yields_a_control_character(
            markdown in r"(\x1b\[2J|\x01|\x{9b}|\x{85}|\r|\n|&#27;|&#13;|&#133;|```|`|\*\*|> |- |\[a\]\(|\)|\||a| ){0,30}"
        ) {
            let text = lines(&markdown, display(false)).concat();
            prop_assert!(!text.contains(|c: char| c.is_control() && c != '\t'), "{text:?}");
        }
    }
}
