//! From Markdown to a [`Document`]. What no platform has markup for is laid out as text here.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeWithOffset};

use super::cost;
use super::document::{Document, Mark};
use super::literal::{self, AFTER_URL, FILLER, leading_url, reveal};
use super::markup::Markup;
use super::table::{Table, with_line_breaks};

/// A longer target is shown as text, because a link has to fit one message even when escaped.
const MAX_LINK_BYTES: usize = 500;
const MAX_LANGUAGE_BYTES: usize = 30;
const MAX_INDENT_LEVELS: usize = 8;
const LINE: usize = 1;
const PARAGRAPH: usize = 2;

pub(super) fn parse(markdown: &str, markup: &dyn Markup) -> Document {
    let source = literal::hide(markdown);
    let mut options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    options.set(Options::ENABLE_TABLES, !cost::has_sparse_tables(&source));
    let mut builder = Builder::new(&source, markup);
    if !cost::is_nested_too_deeply(&source) {
        for (event, range) in TextMergeWithOffset::new(Parser::new_ext(&source, options).into_offset_iter()) {
            builder.event(event, range);
        }
    }
    let mut document = builder.document;
    if document.text().trim().is_empty() {
        // It was not parsed, or is nothing but syntax, such as a lone `#`.
        document.push(markdown.trim(), &[]);
    }
    document
}

struct Builder<'a> {
    source: &'a str,
    markup: &'a dyn Markup,
    document: Document,
    marks: Vec<Mark>,
    /// For each open element, how many marks there were outside it.
    outer_marks: Vec<usize>,
    list_depth: usize,
    /// Line ends that are due before the next text.
    gap: usize,
    after_bullet: bool,
    /// An image inside a link is only that link's label.
    link_depth: usize,
    target: String,
    label: String,
    table: Option<Table>,
    cell_end: usize,
}

impl<'a> Builder<'a> {
    fn new(source: &'a str, markup: &'a dyn Markup) -> Self {
        Self {
            source,
            markup,
            document: Document::default(),
            marks: Vec::new(),
            outer_marks: Vec::new(),
            list_depth: 0,
            gap: 0,
            after_bullet: false,
            link_depth: 0,
            target: String::new(),
            label: String::new(),
            table: None,
            cell_end: 0,
        }
    }

    fn event(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => {
                self.outer_marks.push(self.marks.len());
                self.start(tag, range);
            }
            Event::End(tag) => {
                self.marks.truncate(self.outer_marks.pop().unwrap_or(0));
                self.end(tag, range);
            }
            Event::Text(text) => match self.marks.last() {
                Some(block @ Mark::Block { .. }) => {
                    self.block(&reveal(text.strip_suffix('\n').unwrap_or(&text)), block.clone());
                }
                _ if self.table.is_some() => self.prose(&with_line_breaks(&reveal(&text))),
                _ => self.prose(&reveal(&text)),
            },
            Event::Html(text) | Event::InlineHtml(text) => self.prose(&reveal(&text)),
            Event::Code(code) => self.put(&reveal(&code), Some(Mark::Code { backticks: code.contains('`') })),
            Event::SoftBreak | Event::HardBreak if self.link_depth > 0 => self.put(" ", None),
            Event::SoftBreak | Event::HardBreak => self.gap = LINE,
            Event::TaskListMarker(done) => {
                self.put(if done { "☑ " } else { "☐ " }, None);
                self.after_bullet = true;
            }
            Event::Rule => {
                self.separate(PARAGRAPH);
                self.put("──────────", None);
                self.separate(PARAGRAPH);
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        match tag {
            Tag::Paragraph => self.separate(PARAGRAPH),
            Tag::Heading { .. } => {
                self.separate(PARAGRAPH);
                self.mark(Mark::Bold);
            }
            Tag::BlockQuote(_) => {
                self.begin_line();
                self.mark(Mark::Quote);
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => self.start_block(&reveal(&info)),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.start_block(""),
            Tag::Table(_) => {
                self.begin_line();
                self.table = Some(Table::default());
            }
            Tag::Item => self.item(range),
            Tag::Emphasis => self.emphasise(Mark::Italic, range),
            Tag::Strong => self.emphasise(Mark::Bold, range),
            Tag::Strikethrough => self.emphasise(Mark::Strike, range),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                if self.link_depth == 0 {
                    self.target = reveal(&dest_url).into_owned();
                }
                self.link_depth += 1;
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match (tag, &mut self.table) {
            (TagEnd::Item, _) => {
                self.list_depth -= 1;
                self.after_bullet = false;
            }
            (TagEnd::Link | TagEnd::Image, _) => self.end_link(),
            (TagEnd::TableCell, Some(table)) => {
                table.end_cell();
                self.cell_end = range.end;
            }
            (TagEnd::TableHead | TagEnd::TableRow, Some(table)) => {
                // The parser drops cells beyond the header's.
                let surplus = self.source.get(self.cell_end..range.end).unwrap_or_default();
                table.end_row(&with_line_breaks(&reveal(surplus.trim().trim_matches('|').trim())));
            }
            (TagEnd::Table, _) => self.end_table(),
            (TagEnd::Paragraph | TagEnd::Heading(_), _) => self.separate(PARAGRAPH),
            (TagEnd::List(_) | TagEnd::CodeBlock | TagEnd::BlockQuote(_), _) => self.begin_line(),
            _ => {}
        }
    }

    fn mark(&mut self, mark: Mark) {
        if !self.marks.contains(&mark) {
            self.marks.push(mark);
        }
    }

    fn emphasise(&mut self, mark: Mark, range: Range<usize>) {
        let is_shown = |c: &char| !['*', '_', '~', FILLER].contains(c);
        let before = self.source[..range.start].chars().rev().take(4).find(is_shown);
        let after = self.source[range.end..].chars().take(4).find(is_shown);
        let in_word = before.into_iter().chain(after).any(char::is_alphanumeric);
        // The signs would show instead of the style.
        if in_word && self.markup.has_word_signs() {
            return;
        }
        self.mark(mark);
        // For `***both***`, bold outside italic is the spelling that every platform knows.
        if let [.., outer @ Mark::Italic, inner @ Mark::Bold] = &mut self.marks[..]
            && self.source[..range.start].ends_with('*')
            && self.source[range.end..].starts_with('*')
        {
            std::mem::swap(outer, inner);
        }
    }

    /// Whatever follows the fence and is not a language's name becomes a caption.
    fn start_block(&mut self, info: &str) {
        let is_name = info.chars().all(|c| c.is_ascii_alphanumeric() || "+-._#".contains(c));
        let (language, caption) =
            if is_name && info.len() <= MAX_LANGUAGE_BYTES { (info, "") } else { ("", info) };
        self.begin_line();
        self.prose(caption);
        self.separate(LINE);
        self.mark(Mark::Block { language: language.into() });
    }

    fn item(&mut self, range: Range<usize>) {
        let source = self.source[range].trim_start();
        let digits = source.bytes().take_while(u8::is_ascii_digit).count();
        let bullet = self.markup.bullet();
        self.separate(LINE);
        self.put(source.get(..=digits).filter(|_| digits > 0).unwrap_or(bullet), None);
        self.put(" ", None);
        self.list_depth += 1;
        self.after_bullet = true;
    }

    fn end_link(&mut self) {
        self.link_depth -= 1;
        if self.link_depth == 0 {
            let (target, label) = (std::mem::take(&mut self.target), std::mem::take(&mut self.label));
            self.link(&target, &label);
        }
    }

    fn link(&mut self, target: &str, label: &str) {
        let is_linkable = leading_url(target) == Some(target) && target.len() <= MAX_LINK_BYTES;
        if label.trim().is_empty() || label == target {
            self.prose(target);
        } else if target.is_empty() {
            self.prose(label);
        } else if is_linkable && self.table.is_none() && !label.contains("://") {
            self.put(label, Some(Mark::Link(target.into())));
        } else {
            self.prose(&format!("{label} ({target})"));
        }
    }

    fn end_table(&mut self) {
        let Some(table) = self.table.take() else { return };
        if table.is_better_as_records() {
            for record in table.records() {
                for (heading, value) in record {
                    if !heading.is_empty() {
                        self.put(&format!("{heading}:"), Some(Mark::Bold));
                        self.put(" ", None);
                    }
                    self.prose(value);
                    self.separate(LINE);
                }
                self.separate(PARAGRAPH);
            }
        } else {
            self.block(&table.grid(), Mark::Block { language: "".into() });
        }
        self.begin_line();
    }

    fn separate(&mut self, gap: usize) {
        if !self.after_bullet {
            self.gap = self.gap.max(gap);
        }
    }

    /// For what cannot share a line with a bullet.
    fn begin_line(&mut self) {
        self.after_bullet = false;
        self.separate(if self.list_depth == 0 { PARAGRAPH } else { LINE });
    }

    fn close_gap(&mut self, indent_levels: usize) {
        let gap = std::mem::take(&mut self.gap);
        if gap > 0 && !self.document.text().is_empty() {
            let indent = self.markup.indent().repeat(indent_levels.min(MAX_INDENT_LEVELS));
            self.document.push(&("\n".repeat(gap) + &indent), &[]);
        }
    }

    /// Blocks stand outside quotes and lists, where every platform can show them.
    fn block(&mut self, code: &str, mark: Mark) {
        if !code.trim().is_empty() {
            self.close_gap(0);
            self.document.push(code, &[mark]);
        }
    }

    fn prose(&mut self, text: &str) {
        let mut done = 0;
        for (at, _) in text.match_indices("http") {
            if at >= done
                && let Some(url) = leading_url(&text[at..])
            {
                let url = url.trim_end_matches(AFTER_URL);
                self.put(&text[done..at], None);
                self.put(url, Some(Mark::Url));
                done = at + url.len();
            }
        }
        self.put(&text[done..], None);
    }

    fn put(&mut self, text: &str, innermost: Option<Mark>) {
        if self.link_depth > 0 {
            self.label.push_str(text);
        } else if let Some(table) = &mut self.table {
            table.push(text);
        } else if !text.is_empty() {
            self.close_gap(self.list_depth);
            self.after_bullet = false;
            let outer = self.marks.len();
            self.marks.extend(innermost);
            self.document.push(text, &self.marks);
            self.marks.truncate(outer);
        }
    }
}
