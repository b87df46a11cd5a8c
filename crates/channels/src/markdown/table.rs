//! Tables, which no platform has: an aligned grid if it fits a narrow screen, or else a record for each row.

use std::mem::take;

use unicode_width::UnicodeWidthStr;

const MAX_GRID_WIDTH: usize = 60;
const BETWEEN_CELLS: &str = " | ";
/// Padding and repeated headings may make a table this many times as large, plus the allowance.
const MAX_GROWTH: usize = 8;
const ALLOWANCE: usize = 2_000;

#[derive(Default)]
pub(super) struct Table {
    /// The header comes first. Other rows end with their last cell that has text.
    rows: Vec<Vec<String>>,
    row: Vec<String>,
    cell: String,
}

impl Table {
    pub(super) fn push(&mut self, text: &str) {
        self.cell.push_str(text);
    }

    pub(super) fn end_cell(&mut self) {
        let lines: Vec<_> = self.cell.trim().lines().map(str::trim).collect();
        self.row.push(lines.join("\n"));
        self.cell.clear();
    }

    pub(super) fn end_row(&mut self, surplus: &str) {
        let mut row = take(&mut self.row);
        if let Some(last) = row.last_mut().filter(|_| !surplus.is_empty()) {
            last.extend([BETWEEN_CELLS, surplus]);
        }
        if !self.rows.is_empty() {
            row.truncate(row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
            row.shrink_to_fit();
        }
        self.rows.push(row);
    }

    fn header(&self) -> &[String] {
        self.rows.first().map_or(&[], Vec::as_slice)
    }

    /// The width of each column of `rows`.
    fn widths<'a>(&self, rows: impl IntoIterator<Item = &'a Vec<String>>) -> Vec<usize> {
        let mut widths = vec![0; self.header().len()];
        for row in rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.lines().map(str::width).fold(*width, usize::max);
            }
        }
        widths
    }

    fn largest_layout(&self) -> usize {
        let size: usize = self.rows.iter().flatten().map(|cell| cell.len() + BETWEEN_CELLS.len()).sum();
        size * MAX_GROWTH + ALLOWANCE
    }

    /// Records repeat the headings, so these must be short, and leave out empty cells, so each heading needs a value.
    pub(super) fn is_better_as_records(&self) -> bool {
        let repeated = || self.records().flatten().map(|(heading, _)| heading.len()).sum::<usize>();
        grid_width(&self.widths(&self.rows)) > MAX_GRID_WIDTH + BETWEEN_CELLS.len()
            && self.header().iter().all(|heading| heading.len() <= MAX_GRID_WIDTH)
            && !self.widths(self.rows.iter().skip(1)).contains(&0)
            && repeated() <= self.largest_layout()
    }

    /// Each row's headings and values.
    pub(super) fn records(&self) -> impl Iterator<Item = impl Iterator<Item = (&String, &String)>> {
        self.rows
            .iter()
            .skip(1)
            .map(|row| self.header().iter().zip(row).filter(|(_, value)| !value.is_empty()))
    }

    pub(super) fn grid(&self) -> String {
        let widths: Vec<_> = self.widths(&self.rows).iter().map(|&width| width.min(MAX_GRID_WIDTH)).collect();
        let padded_size =
            self.rows.iter().map(|row| height(row).saturating_mul(grid_width(&widths[..row.len()])));
        if padded_size.fold(0, usize::saturating_add) > self.largest_layout() {
            let rows = self.rows.iter().map(|row| row.join(BETWEEN_CELLS).replace('\n', " "));
            return rows.collect::<Vec<_>>().join("\n");
        }
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-");
        let mut rows: Vec<String> = self.rows.iter().map(|row| aligned(row, &widths)).collect();
        rows.insert(rows.len().min(1), rule);
        rows.join("\n")
    }
}

/// Turns `<br>` into a line end. A cell has no other way to hold one.
pub(super) fn with_line_breaks(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>') {
            Some((tag, rest)) if tag.trim_end_matches([' ', '/']).eq_ignore_ascii_case("br") => {
                out.extend(["\n", rest]);
            }
            _ => out.extend(["<", piece]),
        }
    }
    out
}

fn grid_width(widths: &[usize]) -> usize {
    widths.iter().map(|width| width + BETWEEN_CELLS.len()).sum()
}

fn height(row: &[String]) -> usize {
    row.iter().map(|cell| cell.lines().count()).fold(1, usize::max)
}

fn aligned(row: &[String], widths: &[usize]) -> String {
    let mut cells: Vec<_> = row.iter().map(|cell| cell.lines()).collect();
    let lines = (0..height(row)).map(|_| {
        let padded = cells.iter_mut().zip(widths).map(|(cell, width)| {
            let text = cell.next().unwrap_or_default();
            text.to_owned() + &" ".repeat(width.saturating_sub(text.width()))
        });
        padded.collect::<Vec<_>>().join(BETWEEN_CELLS).trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
