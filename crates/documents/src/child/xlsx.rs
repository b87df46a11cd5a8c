//! The values in a workbook: a line for each row, with tabs between its cells.

use std::fmt::Write;
use std::io::Cursor;

use anyhow::{Result, ensure};
use calamine::{Data, DataRef, Reader, Xlsx, XlsxError};

use crate::MAX_TEXT_BYTES;

const MAX_COLUMN: u32 = 16_384;

/// Reads cell by cell, because a whole range would take memory for every empty cell between two far corners.
pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let (names, mut text) = (workbook.sheet_names(), String::new());
    ensure!(!names.is_empty(), "it has no sheets");
    for name in names {
        let mut cells = match workbook.worksheet_cells_reader(&name) {
            Err(XlsxError::NotAWorksheet(_)) => continue,
            cells => cells?,
        };
        write!(text, "[Sheet {name}; each line has a row's number, then its cells from column A]")?;
        let (mut last_row, mut last_column) = (None, 0);
        while text.len() <= MAX_TEXT_BYTES
            && let Some(cell) = cells.next_cell_with_formula()?
        {
            let ((row, column), formula) = (cell.pos, cell.formula);
            // A workbook that a program wrote has no results until a spreadsheet application saves it.
            let value = match (shown(cell.value), formula) {
                (value, Some(formula)) if value.is_empty() && !formula.is_empty() => format!("={formula}"),
                (value, _) if value.is_empty() => continue,
                (value, _) => value,
            };
            if last_row.replace(row) != Some(row) {
                write!(text, "\n{}\t", u64::from(row) + 1)?;
                last_column = 0;
            }
            text.extend((last_column..column.min(MAX_COLUMN)).map(|_| '\t'));
            text += &value.replace(['\t', '\r', '\n'], " ");
            last_column = column;
        }
        text += "\n\n";
    }
    Ok(text)
}

fn shown(value: DataRef<'_>) -> String {
    let DataRef::DateTime(time) = value else { return Data::from(value).to_string() };
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
        let sign = if time.as_f64() < 0.0 { "-" } else { "" };
        return format!("{sign}{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let text = format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
    text.trim_end_matches(" 00:00:00").into()
}
