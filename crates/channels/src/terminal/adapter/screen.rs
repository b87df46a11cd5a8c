//! The chat's messages: answers go to standard output, and everything else to standard error.

use std::io;

use super::display::Display;
use super::output::Output;
use crate::{Button, Outbound, Tone};

pub(super) struct Screen {
    answers: Output,
    remarks: Output,
    /// The id and the buttons of the message that awaits a decision.
    question: Option<(String, Vec<Button>)>,
    has_shown_failure: bool,
}

impl Default for Screen {
    fn default() -> Self {
        Self::new(
            Output::new(io::stdout(), || Display::of(io::stdout())),
            Output::new(io::stderr(), || Display::of(io::stderr())),
        )
    }
}

impl Screen {
    fn new(answers: Output, remarks: Output) -> Self {
        Self { answers, remarks, question: None, has_shown_failure: false }
    }

    /// Shows a new message, or the new state of an old one.
    pub(super) fn show(&mut self, id: &str, message: &Outbound<'_>) {
        let text = &message.part.plain;
        match message.tone {
            Tone::Preview => self.answers.draft(id, text),
            Tone::Answer => self.answers.show(id, text),
            Tone::Notice | Tone::Failure => {
                self.end_line();
                self.remarks.show(id, text);
            }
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
        if self.answers.is_showing(id) {
            self.end_line();
        }
    }

    pub(super) fn remark(&mut self, text: &str) {
        self.end_line();
        self.remarks.say(text);
    }

    pub(super) fn end_line(&mut self) {
        self.answers.end_line();
    }

    pub(super) fn take_buttons(&mut self) -> Vec<Button> {
        self.question.take().map(|(_, buttons)| buttons).unwrap_or_default()
    }

    pub(super) fn has_shown_failure(&self) -> bool {
        self.has_shown_failure
    }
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
        const SMALL: Display = Display { columns: 40, rows: 3, has_styles: false, can_move_cursor: true };
        let display: fn() -> Option<Display> = if is_terminal { || Some(SMALL) } else { || None };
        let mut screen = Screen::new(Output::new(answers, display), Output::new(remarks, display));
        messages.iter().for_each(|(id, tone, text)| show(&mut screen, id, *tone, text, &[]));
        drop(screen);
        [out, err].map(|pipe| io::read_to_string(pipe).unwrap())
    }

    #[test]
    fn previews_stream_on_a_terminal_and_stay_out_of_a_pipe() {
        let edits =
            [("1", Preview, "Hm"), ("1", Preview, "It"), ("1", Preview, "It is"), ("1", Answer, "It is 4")];
        assert_eq!(printed(true, &edits), ["Hm\r\x1b[JIt is 4\n", ""]);
        assert_eq!(printed(false, &edits), ["It is 4\n", ""]);
    }

    #[test]
    fn a_change_is_redrawn_unless_it_has_scrolled_away() {
        let edits = [("1", Preview, "a\nb **c\nd"), ("1", Answer, "a\nb **c\nd**")];
        assert_eq!(printed(true, &edits)[0], "a\nb **c\nd\r\x1b[A\x1b[Jb c\nd\n");
        let edits = [
            ("1", Preview, "**a\nb\nc\nd"),
            ("1", Preview, "**a\nb\nc\nd**"),
            ("1", Answer, "**a\nb\nc\nd** e"),
        ];
        assert_eq!(printed(true, &edits)[0], "**a\nb\nc\nd\na\nb\nc\nd e\n");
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
        let [out, _] = printed(false, &[("1", Answer, "a\x1b[2J\rb\u{9b}\u{202e}\r\n\tc")]);
        assert_eq!(out, "a\\u{1b}[2J\\rb\\u{9b}\\u{202e}\n\tc\n");
    }

    #[test]
    fn a_question_lasts_until_its_buttons_are_removed_even_with_closed_output() {
        let closed = || Output::new(io::pipe().unwrap().1, || None);
        let mut screen = Screen::new(closed(), closed());
        let buttons = [Button { label: "Approve", payload: "yes".to_owned() }];
        show(&mut screen, "1", Notice, "Run it?", &buttons);
        show(&mut screen, "2", Notice, "Waiting", &[]);
        assert_eq!(screen.take_buttons().len(), 1);
        show(&mut screen, "3", Notice, "Run it?", &buttons);
        show(&mut screen, "3", Notice, "Expired", &[]);
        assert!(screen.take_buttons().is_empty());
    }
}
