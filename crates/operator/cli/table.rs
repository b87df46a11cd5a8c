//! Aligned columns under a header, which on a terminal are narrowed to fit. If they cannot, each cell gets a line.

use textwrap::core::display_width;

use super::output::{BOLD, DIM, Layout, PLAIN, one_line};

const GAP: &str = "  ";
/// No column is narrowed further than this.
const MIN_WIDTH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    /// It is never narrowed, since it has to be read or copied whole.
    Key,
    /// It is narrowed by wrapping.
    Text,
    /// It is narrowed by leaving out its end.
    Excerpt,
    Number,
}

pub(super) struct Table<const N: usize> {
    layout: Layout,
    columns: [(&'static str, Column); N],
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    /// The widths are those that `rows` need. A later row with a longer key pushes its other cells to the right.
    pub(super) fn new(layout: Layout, columns: [(&'static str, Column); N], rows: &[[String; N]]) -> Self {
        let mut widths: [usize; N] = std::array::from_fn(|at| {
            rows.iter().map(|row| display_width(&one_line(&row[at]))).fold(columns[at].0.len(), usize::max)
        });
        let needed = total(&widths);
        for _ in layout.width.unwrap_or(needed)..needed {
            let can_narrow = |at: &usize| {
                matches!(columns[*at].1, Column::Text | Column::Excerpt) && widths[*at] > MIN_WIDTH
            };
            let Some(widest) = (0..N).filter(can_narrow).max_by_key(|at| widths[*at]) else { break };
            widths[widest] -= 1;
        }
        Self { layout, columns, widths }
    }

    pub(super) fn header(&self) -> String {
        let titles = self.columns.map(|(title, _)| title.to_owned());
        if self.fits() { self.lines(&titles, true) } else { String::new() }
    }

    pub(super) fn rows(&self, rows: &[[String; N]]) -> String {
        rows.iter().map(|row| if self.fits() { self.lines(row, false) } else { self.record(row) }).collect()
    }

    fn fits(&self) -> bool {
        self.layout.width.is_none_or(|width| total(&self.widths) <= width)
    }

    fn record(&self, row: &[String; N]) -> String {
        let width = self.columns.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
        let lines = self.columns.iter().zip(row).map(|((title, _), cell)| {
            let label = self.layout.paint(DIM, &format!("{title:width$}{GAP}"));
            self.layout.beside(&label, PLAIN, &one_line(cell))
        });
        lines.collect::<String>() + "\n"
    }

    fn lines(&self, row: &[String; N], is_header: bool) -> String {
        let cells: [_; N] = std::array::from_fn(|at| self.cell(at, one_line(&row[at])));
        let line = |index: usize| {
            let padded: [_; N] = std::array::from_fn(|at| {
                let text = cells[at].get(index).map_or("", String::as_str);
                let padding = " ".repeat(self.widths[at].saturating_sub(display_width(text)));
                if self.columns[at].1 == Column::Number { padding + text } else { text.to_owned() + &padding }
            });
            self.layout.paint(if is_header { BOLD } else { PLAIN }, padded.join(GAP).trim_end()) + "\n"
        };
        (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }

    fn cell(&self, at: usize, text: String) -> Vec<String> {
        let width = self.widths[at];
        match self.columns[at].1 {
            _ if self.layout.width.is_none() || display_width(&text) <= width => vec![text],
            Column::Key | Column::Number => vec![text],
            Column::Text => textwrap::wrap(&text, width).into_iter().map(String::from).collect(),
            Column::Excerpt => vec![format!("{}…", textwrap::wrap(&text, width - 1)[0])],
        }
    }
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1)
}
