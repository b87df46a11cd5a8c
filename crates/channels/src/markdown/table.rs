//! Tables, which no platform has: an aligned grid if it fits a narrow screen, or else a record for each row.

use std::mem::take;

use unicode_width::UnicodeWidthStr;

const MAX_GRID_WIDTH: usize = 60;
const BETWEEN_CELLS: &str = " | ";

#[derive(Default)]
pub(super) struct Table {
    /// The header comes first.
    rows: Vec<Vec<String>>,
    row: Vec<String>,
    cell: String,
}

impl Table {
    pub(super) fn push(&mut self, text: &str) {
        self.cell.push_str(text);
    }

    pub(super) fn end_cell(&mut self) {
        self.row.push(take(&mut self.cell));
    }

    pub(super) fn end_row(&mut self, surplus: &str) {
        if let Some(last) = self.row.last_mut().filter(|_| !surplus.is_empty()) {
            last.extend([BETWEEN_CELLS, surplus]);
        }
        self.rows.push(take(&mut self.row));
    }

    fn header(&self) -> &[String] {
        self.rows.first().map_or(&[], Vec::as_slice)
    }

    fn widths(&self) -> Vec<usize> {
        let cells = |column| self.rows.iter().filter_map(move |row: &Vec<String>| row.get::<usize>(column));
        (0..self.header().len())
            .map(|column| cells(column).map(|cell| cell.width()).max().unwrap_or(0))
            .collect()
    }

    /// Records repeat the headings, so these must be short, and leave out empty cells, so each heading needs a value.
    pub(super) fn is_better_as_records(&self) -> bool {
        let width: usize = self.widths().iter().map(|width| width + BETWEEN_CELLS.len()).sum();
        let has_value = |column| {
            self.rows.iter().skip(1).any(|row| row.get(column).is_some_and(|c: &String| !c.is_empty()))
        };
        width > MAX_GRID_WIDTH + BETWEEN_CELLS.len()
            && self
                .header()
                .iter()
                .enumerate()
                .all(|(at, heading)| heading.len() <= MAX_GRID_WIDTH && has_value(at))
    }

    /// Each row's headings and values.
    pub(super) fn records(&self) -> impl Iterator<Item = impl Iterator<Item = (&String, &String)>> {
        self.rows
            .iter()
            .skip(1)
            .map(|row| self.header().iter().zip(row).filter(|(_, value)| !value.is_empty()))
    }

    pub(super) fn grid(&self) -> String {
        let widths: Vec<usize> = self.widths().into_iter().map(|width| width.min(MAX_GRID_WIDTH)).collect();
        let line = |row: &Vec<String>| {
            let pad = |(cell, width): (&String, &usize)| {
                cell.clone() + &" ".repeat(width.saturating_sub(cell.width()))
            };
            row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join(BETWEEN_CELLS).trim_end().to_owned()
        };
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-");
        let mut lines: Vec<String> = self.rows.iter().map(line).collect();
        lines.insert(lines.len().min(1), rule);
        lines.join("\n")
    }
}
