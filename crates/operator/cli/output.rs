//! Printing for people: wrapped and coloured on a terminal, and a line for each thing anywhere else.
//!
//! Text passes through here with its secrets masked and its control characters spelled out.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use clap::builder::styling::{AnsiColor, Style};
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

use crate::config::{self, redact};
use crate::text::reveal;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

/// Text gets this many columns, however narrow the terminal is.
const MIN_WIDTH: usize = 10;

/// How text is laid out for standard output or standard error.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// None for a pipe or a file.
    pub(super) width: Option<usize>,
    has_colour: bool,
}

impl Layout {
    pub(super) fn stdout() -> Self {
        Self::of(io::stdout())
    }

    pub(super) fn stderr() -> Self {
        Self::of(io::stderr())
    }

    fn of(stream: impl AsFd) -> Self {
        let size = rustix::termios::tcgetwinsize(stream).ok();
        // A serial line reports no size.
        let width = size.map(|size| if size.ws_col == 0 { 80 } else { size.ws_col.into() });
        Self { width, has_colour: width.is_some() && config::allows_colour() }
    }

    /// The caller has made `text` [`printable`].
    pub(super) fn paint(self, style: Style, text: &str) -> String {
        if self.has_colour && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.into() }
    }

    /// Whole lines with `text` to the right of `label`, which is the caller's own and may be painted.
    pub(super) fn beside(self, label: &str, style: Style, text: &str) -> String {
        let indent = display_width(label);
        let text = printable(text);
        let rows = text.split('\n').flat_map(|line| self.wrap(line, indent, "", indent > 0));
        let rows = rows.enumerate().map(|(index, row)| match (index, self.paint(style, &row)) {
            (0, row) => format!("{label}{row}\n"),
            (_, row) if row.is_empty() => "\n".into(),
            (_, row) => format!("{:indent$}{row}\n", ""),
        });
        rows.collect()
    }

    pub(super) fn prose(self, text: &str) -> String {
        self.beside("", PLAIN, text)
    }

    /// One item of a list. It is one line, but for the indented rows that a terminal needs.
    pub(super) fn item(self, style: Style, text: &str) -> String {
        self.wrap(&one_line(text), 0, "  ", false).iter().map(|row| self.paint(style, row) + "\n").collect()
    }

    /// At the margin a long word, such as a path, stays whole, so that it can be copied.
    fn wrap(self, line: &str, indent: usize, hanging: &str, breaks_words: bool) -> Vec<String> {
        let Some(width) = self.width else { return vec![line.into()] };
        let own_indent = &line[..line.len() - line.trim_start().len()];
        let width = width.saturating_sub(indent).max(MIN_WIDTH);
        let hanging = format!("{own_indent:.0$}{hanging}", width / 2);
        let options = Options::new(width)
            .subsequent_indent(&hanging)
            .break_words(breaks_words)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(line, options).into_iter().map(String::from).collect()
    }
}

/// Line feeds stay, and so do the joiners that emoji and some scripts need.
pub(super) fn printable(text: &str) -> String {
    const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
    let text = redact(text).replace("\r\n", "\n").replace('\t', "    ");
    let pieces = text.split_inclusive(JOINERS).map(|piece| {
        let (words, joiner) = piece.split_at(piece.trim_end_matches(JOINERS).len());
        reveal(words) + joiner
    });
    pieces.collect()
}

pub(super) fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

pub(super) fn verdict_style(verdict: &str) -> Style {
    match verdict {
        "allow" => GREEN,
        "ask" => YELLOW,
        _ => RED,
    }
}

/// Such as `1 tool` or `2 tools`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// JSON leaves some characters unescaped that a terminal obeys.
pub(super) fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for c in redact(&serde_json::to_string(value)?).chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    Ok(line + "\n")
}

pub(super) fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

/// Says on standard error what a command did, or that it found nothing.
pub(super) fn note(text: &str) {
    let _ = io::stderr().write_all(Layout::stderr().prose(text).as_bytes());
}

/// A [`note`] that the first release printed on standard output. A program that reads that alone still gets it.
pub(super) fn note_for_scripts_too(text: &str) -> io::Result<()> {
    note(text);
    let file = |stream| rustix::fs::fstat(stream).map(|file| (file.st_dev, file.st_ino));
    let (stdout, stderr) = (io::stdout(), io::stderr());
    if stdout.is_terminal() || file(stdout.as_fd()) == file(stderr.as_fd()) {
        return Ok(());
    }
    print(&format!("{text}\n"))
}
