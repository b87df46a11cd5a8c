//! What the terminal behind an output can show.

use std::os::fd::AsFd;

use rustix::termios::tcgetwinsize;

#[derive(Clone, Copy)]
pub(super) struct Display {
    pub(super) columns: usize,
    pub(super) rows: usize,
    pub(super) has_styles: bool,
    pub(super) can_move_cursor: bool,
}

impl Display {
    /// None for a pipe or a file.
    pub(super) fn of(output: impl AsFd) -> Option<Self> {
        let size = tcgetwinsize(output).ok()?;
        // A serial line reports no size.
        let or_usual = |cells: u16, usual| if cells == 0 { usual } else { cells.into() };
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Some(Self {
            columns: or_usual(size.ws_col, 80),
            rows: or_usual(size.ws_row, 24),
            has_styles: !is_dumb && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            can_move_cursor: !is_dumb,
        })
    }

    /// How many rows of the screen these lines fill. The terminal itself wraps a line that is too long.
    pub(super) fn height(self, lines: &[String]) -> usize {
        lines.iter().map(|line| textwrap::core::display_width(line).div_ceil(self.columns).max(1)).sum()
    }
}
