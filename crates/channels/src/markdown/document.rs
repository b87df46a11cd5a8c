//! Styled text with no tree, so that any range of it can be written on its own.

use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Quote,
    Bold,
    Italic,
    Strike,
    Link(Rc<str>),
    /// A web address that stands for itself.
    Url,
    /// Inline code. Whether it holds a backtick decides how it can be enclosed.
    Code {
        backticks: bool,
    },
    Block {
        language: Rc<str>,
    },
}

impl Mark {
    pub(super) fn spans_lines(&self) -> bool {
        matches!(self, Self::Quote | Self::Block { .. })
    }
}

struct Run {
    end: usize,
    /// Outermost first, each kind at most once.
    marks: Vec<Mark>,
}

#[derive(Default)]
pub(super) struct Document {
    text: String,
    runs: Vec<Run>,
}

impl Document {
    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn push(&mut self, text: &str, marks: &[Mark]) {
        self.text.push_str(text);
        let end = self.text.len();
        match self.runs.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.marks == marks => last.end = end,
            _ => self.runs.push(Run { end, marks: marks.to_vec() }),
        }
    }

    /// The text of `range` in evenly marked pieces. Half an address is not marked as one.
    pub(super) fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &[Mark])> {
        let first = self.runs.partition_point(|run| run.end <= range.start);
        let mut next = first.checked_sub(1).map_or(0, |before| self.runs[before].end);
        self.runs[first..].iter().map_while(move |run| {
            let whole = std::mem::replace(&mut next, run.end)..run.end;
            let shown = whole.start.max(range.start)..whole.end.min(range.end);
            let marks = match run.marks.split_last() {
                Some((Mark::Url, outer)) if shown != whole => outer,
                _ => &run.marks,
            };
            (!shown.is_empty()).then(|| (&self.text[shown], marks))
        })
    }

    pub(super) fn is_in_block(&self, at: usize) -> bool {
        let run = self.runs.get(self.runs.partition_point(|run| run.end <= at));
        run.is_some_and(|run| matches!(run.marks[..], [Mark::Block { .. }]))
    }
}
