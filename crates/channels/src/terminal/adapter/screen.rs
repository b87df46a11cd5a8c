//! Messages that can be edited, on an output that can only be appended to.

use std::io::{self, IsTerminal, Write};

use crate::markdown::{self, Plain};
use crate::{Button, Outbound, Tone};

pub(super) struct Screen {
    answers: Box<dyn Write + Send>,
    remarks: Box<dyn Write + Send>,
    is_terminal: bool,
    /// The id and the printed text of the latest answer, finished or not.
    answer: (String, String),
    /// The same of the latest notice, so that an edit prints only from its first changed line.
    notice: (String, String),
    is_line_open: bool,
    /// The id and the buttons of the message that awaits a decision.
    question: Option<(String, Vec<Button>)>,
    has_shown_failure: bool,
}

impl Default for Screen {
    fn default() -> Self {
        Self::new(Box::new(io::stdout()), Box::new(io::stderr()), io::stdout().is_terminal())
    }
}

impl Screen {
    fn new(answers: Box<dyn Write + Send>, remarks: Box<dyn Write + Send>, is_terminal: bool) -> Self {
        Self {
            answers,
            remarks,
            is_terminal,
            answer: Default::default(),
            notice: Default::default(),
            is_line_open: false,
            question: None,
            has_shown_failure: false,
        }
    }

    /// Shows a new message, or the new state of an old one.
    pub(super) fn show(&mut self, id: &str, message: &Outbound<'_>) {
        let text = &message.part.plain;
        match message.tone {
            Tone::Preview if self.is_terminal => self.extend_answer(id, text),
            Tone::Preview => {}
            Tone::Answer => {
                self.extend_answer(id, text);
                self.end_line();
            }
            Tone::Notice | Tone::Failure => self.revise_notice(id, text),
        }
        self.has_shown_failure |= message.tone == Tone::Failure;
        if message.buttons.is_empty() {
            self.question.take_if(|(asking, _)| asking == id || message.tone != Tone::Notice);
        } else {
            self.question = Some((id.to_owned(), message.buttons.to_vec()));
        }
    }

    pub(super) fn withdraw(&mut self, id: &str) {
        self.question.take_if(|(asking, _)| asking == id);
        if self.answer.0 == id {
            self.end_line();
        }
    }

    pub(super) fn remark(&mut self, text: &str) {
        self.end_line();
        print(&mut self.remarks, &(harmless(text) + "\n"));
    }

    pub(super) fn end_line(&mut self) {
        if std::mem::take(&mut self.is_line_open) {
            print(&mut self.answers, "\n");
        }
    }

    pub(super) fn take_buttons(&mut self) -> Vec<Button> {
        self.question.take().map(|(_, buttons)| buttons).unwrap_or_default()
    }

    pub(super) fn has_shown_failure(&self) -> bool {
        self.has_shown_failure
    }

    fn revise_notice(&mut self, id: &str, markdown: &str) {
        let text = if self.is_terminal { without_marks(markdown) } else { markdown.to_owned() };
        let shown = if self.notice.0 == id { self.notice.1.as_str() } else { "" };
        let unchanged = text.lines().zip(shown.lines()).take_while(|(new, old)| new == old).count();
        let news: String = text.split_inclusive('\n').skip(unchanged).collect();
        if !news.is_empty() {
            self.remark(&news);
        }
        self.notice = (id.to_owned(), text);
    }

    fn extend_answer(&mut self, id: &str, text: &str) {
        let text = harmless(text);
        let suffix = text.strip_prefix(&self.answer.1).filter(|_| self.answer.0 == id);
        if suffix.is_none() {
            self.end_line();
        }
        let new = suffix.unwrap_or(&text);
        print(&mut self.answers, new);
        self.is_line_open |= !new.is_empty();
        self.answer = (id.to_owned(), text);
    }
}

/// Removes the Markdown from a notice. An answer keeps its marks, since it is printed before it is whole.
fn without_marks(markdown: &str) -> String {
    let parts = markdown::render(&Plain, markdown);
    parts.into_iter().map(|part| part.plain).collect::<Vec<_>>().join("\n")
}

/// A reader who has gone, as `head` does, is no reason to fail a turn.
fn print(output: &mut dyn Write, text: &str) {
    let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
}

/// Spells out whatever could move the cursor, command the terminal or reorder a line.
fn harmless(text: &str) -> String {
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

#[cfg(test)]
mod tests {
    use super::Tone::{Answer, Failure, Notice, Preview};
    use super::*;
    use crate::Part;

    fn show(screen: &mut Screen, id: &str, tone: Tone, text: &str, buttons: &[Button]) {
        let part = Part { markup: text.to_owned(), plain: text.to_owned() };
        screen.show(id, &Outbound { buttons, ..Outbound::new(&part, tone) });
    }

    /// What standard output and standard error get.
    fn printed(is_terminal: bool, messages: &[(&str, Tone, &str)]) -> [String; 2] {
        let ((out, answers), (err, remarks)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let mut screen = Screen::new(Box::new(answers), Box::new(remarks), is_terminal);
        messages.iter().for_each(|(id, tone, text)| show(&mut screen, id, *tone, text, &[]));
        drop(screen);
        [out, err].map(|pipe| io::read_to_string(pipe).unwrap())
    }

    #[test]
    fn previews_stream_on_a_terminal_and_stay_out_of_a_pipe() {
        let edits =
            [("1", Preview, "Hm"), ("1", Preview, "It"), ("1", Preview, "It is"), ("1", Answer, "It is 4")];
        assert_eq!(printed(true, &edits), ["Hm\nIt is 4\n", ""]);
        assert_eq!(printed(false, &edits), ["It is 4\n", ""]);
    }

    #[test]
    fn remarks_go_to_standard_error_once() {
        let messages = [("1", Notice, "busy"), ("1", Notice, "busy"), ("2", Failure, "no model")];
        assert_eq!(printed(false, &messages), ["", "busy\nno model\n"]);
    }

    #[test]
    fn an_edited_notice_adds_only_its_new_lines_and_a_terminal_gets_no_marks() {
        let asked = "**Run it?**\n```\nrm *a* `b`\n```";
        let [_, remarks] =
            printed(true, &[("1", Notice, asked), ("1", Notice, &format!("{asked}\nDenied."))]);
        assert_eq!(remarks.split_whitespace().collect::<Vec<_>>().join(" "), "Run it? rm *a* `b` Denied.");
    }

    #[test]
    fn escape_sequences_are_spelled_out() {
        let [out, _] = printed(true, &[("1", Answer, "a\x1b[2J\rb\u{9b}\u{202e}\r\n\tc")]);
        assert_eq!(out, "a\\u{1b}[2J\\rb\\u{9b}\\u{202e}\n\tc\n");
    }

    #[test]
    fn a_question_lasts_until_its_buttons_are_removed_even_with_closed_output() {
        let closed = || Box::new(io::pipe().unwrap().1);
        let mut screen = Screen::new(closed(), closed(), false);
        let buttons = [Button { label: "Approve", payload: "yes".to_owned() }];
        show(&mut screen, "1", Notice, "Run it?", &buttons);
        show(&mut screen, "2", Notice, "Waiting", &[]);
        assert_eq!(screen.take_buttons().len(), 1);
        show(&mut screen, "3", Notice, "Run it?", &buttons);
        show(&mut screen, "3", Notice, "Expired", &[]);
        assert!(screen.take_buttons().is_empty());
    }
}
