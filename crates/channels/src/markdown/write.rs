//! One range of a document as one message, with every mark that it opens closed again.

use std::ops::Range;

use super::document::{Document, Mark};
use super::markup::{Markup, Plain};
use super::signs::LiveSigns;
use crate::Part;

pub(super) fn part(document: &Document, range: Range<usize>, markup: &dyn Markup) -> Part {
    Part { markup: write(document, range.clone(), markup), plain: write(document, range, &Plain) }
}

fn write(document: &Document, range: Range<usize>, markup: &dyn Markup) -> String {
    let live_signs = if markup.has_word_signs() {
        LiveSigns::among(document.pieces(range.clone()))
    } else {
        LiveSigns::default()
    };
    let out = String::with_capacity(range.len());
    let mut writer = Writer { markup, live_signs, out, open: &[], space: String::new() };
    let mut pieces = document.pieces(range).peekable();
    while let Some((text, marks)) = pieces.next() {
        match marks.last() {
            // The line end at which a block was cut is the one before its closing fence.
            Some(Mark::Block { .. }) if pieces.peek().is_none() => {
                writer.code(text.strip_suffix('\n').unwrap_or(text), marks);
            }
            Some(Mark::Block { .. } | Mark::Code { .. }) => writer.code(text, marks),
            _ => writer.prose(text, marks),
        }
    }
    writer.close_down_to(0);
    writer.out
}

struct Writer<'a> {
    markup: &'a dyn Markup,
    live_signs: LiveSigns,
    out: String,
    open: &'a [Mark],
    /// Held back, because a style may neither begin nor end with white space.
    space: String,
}

impl<'a> Writer<'a> {
    fn code(&mut self, text: &str, marks: &'a [Mark]) {
        if text.trim().is_empty() {
            return self.space.push_str(text);
        }
        self.switch_to(marks);
        self.markup.escape(&mut self.out, text, marks.last());
        self.close_down_to(marks.len() - 1);
    }

    fn prose(&mut self, text: &str, marks: &'a [Mark]) {
        for line in text.split_inclusive('\n') {
            let words = line.trim();
            let (before, after) = line.split_at(line.len() - line.trim_start().len());
            self.space.push_str(before);
            if !words.is_empty() {
                self.switch_to(marks);
                let is_link = matches!(marks.last(), Some(Mark::Url | Mark::Link(_)));
                let safe = if is_link { words.into() } else { self.live_signs.defuse(words) };
                self.markup.escape(&mut self.out, &safe, marks.last());
                self.space.push_str(&after[words.len()..]);
            }
        }
    }

    fn switch_to(&mut self, marks: &'a [Mark]) {
        let is_new_line = self.space.contains('\n');
        let stays = |(open, next): &(&Mark, &Mark)| open == next && (!is_new_line || open.spans_lines());
        let kept = self.open.iter().zip(marks).take_while(stays).count();
        self.close_down_to(kept);
        if self.open.contains(&Mark::Quote) {
            self.out.push_str(&self.space.replace('\n', &format!("\n{}", self.markup.quote_prefix())));
        } else if !self.out.is_empty() {
            let begins_quote = marks.contains(&Mark::Quote);
            self.out.push_str(if begins_quote { self.space.trim_end_matches(' ') } else { &self.space });
        }
        self.space.clear();
        for mark in &marks[kept..] {
            self.enclose(self.markup.enclosure(mark).0, mark);
        }
        self.open = marks;
    }

    fn close_down_to(&mut self, depth: usize) {
        let (kept, closing) = self.open.split_at(depth);
        for mark in closing.iter().rev() {
            self.enclose(self.markup.enclosure(mark).1, mark);
        }
        self.open = kept;
    }

    /// Writes one side of a mark's enclosure.
    fn enclose(&mut self, template: &str, mark: &Mark) {
        match (template.split_once('$'), mark) {
            (Some((before, after)), Mark::Link(value) | Mark::Block { language: value }) => {
                self.out.push_str(before);
                self.markup.escape(&mut self.out, value, Some(&Mark::Url));
                self.out.push_str(after);
            }
            _ => self.out.push_str(template),
        }
    }
}
