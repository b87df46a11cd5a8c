//! Standard output or standard error, on which the latest message can be continued or redrawn.

use std::io::Write;

use super::display::Display;
use super::layout::{self, harmless};

pub(super) struct Output {
    writer: Box<dyn Write + Send>,
    /// It is asked for each message, since a window can be resized.
    display: fn() -> Option<Display>,
    /// The id of the latest message, and its lines as they were printed.
    id: String,
    lines: Vec<String>,
    /// How many of those lines, counted from the last, lead up to the cursor and so can be redrawn.
    open_lines: usize,
}

impl Output {
    pub(super) fn new(writer: impl Write + Send + 'static, display: fn() -> Option<Display>) -> Self {
        Self { writer: Box::new(writer), display, id: String::new(), lines: Vec::new(), open_lines: 0 }
    }

    /// Shows the beginning of a message, but only where that can be corrected later.
    pub(super) fn draft(&mut self, id: &str, markdown: &str) {
        if (self.display)().is_some_and(|display| display.can_move_cursor) {
            self.update(id, markdown, false);
        }
    }

    /// Shows a whole message. Of one that was shown before, it prints the lines from the first that changed.
    pub(super) fn show(&mut self, id: &str, markdown: &str) {
        self.update(id, markdown, true);
        self.end_line();
    }

    /// Prints a line of text that is not Markdown.
    pub(super) fn say(&mut self, text: &str) {
        self.print(&(harmless(text) + "\n"));
    }

    pub(super) fn is_showing(&self, id: &str) -> bool {
        self.id == id
    }

    pub(super) fn end_line(&mut self) {
        if std::mem::take(&mut self.open_lines) > 0 {
            self.print("\n");
        }
    }

    fn update(&mut self, id: &str, markdown: &str, is_whole: bool) {
        if self.id != id {
            self.end_line();
            (self.id, self.lines) = (id.to_owned(), Vec::new());
        }
        let display = (self.display)();
        let lines = match display {
            Some(display) => layout::lines(markdown, display),
            None if markdown.is_empty() => Vec::new(),
            None => harmless(markdown).split('\n').map(String::from).collect(),
        };
        if lines == self.lines {
            return;
        }
        let same = lines.iter().zip(&self.lines).take_while(|(new, old)| new == old).count();
        // The cursor is on the last line, so a redrawing begins there at the latest.
        let from = same.min(self.lines.len().saturating_sub(1)).min(lines.len().saturating_sub(1));
        let (old, new) = (&self.lines[from..], lines[from..].join("\n"));
        let height = display
            .filter(|display| {
                (1..=self.open_lines).contains(&old.len()) && display.height(old) <= display.rows
            })
            .map(|display| display.height(old));
        if let Some(height) = height {
            let text = match new.strip_prefix(&old.join("\n")) {
                Some(more) => more.to_owned(),
                None => format!("\r{}\x1b[J{new}", "\x1b[A".repeat(height - 1)),
            };
            self.open_lines = self.open_lines - old.len() + lines.len() - from;
            self.print(&text);
        } else if self.open_lines > 0 && !is_whole {
            // The change has scrolled out of reach. Waiting for the whole message prints its lines again only once.
            return;
        } else {
            self.end_line();
            self.print(&lines[same..].join("\n"));
            self.open_lines = lines.len() - same;
        }
        self.lines = lines;
    }

    /// A reader who has gone, as `head` does, is no reason to fail a turn.
    fn print(&mut self, text: &str) {
        let _ = self.writer.write_all(text.as_bytes()).and_then(|()| self.writer.flush());
    }
}
