//! A conversation's history in memory, with the changes that are not committed yet.

use std::ops::Range;

use crate::history::{Call, Entry};

#[derive(Clone, Default)]
pub(super) struct Transcript {
    entries: Vec<Entry>,
    positions: Vec<i64>,
    last_position: i64,
    changes: Vec<(i64, Option<Entry>)>,
}

impl Transcript {
    pub(super) fn new(stored: Vec<(i64, Entry)>) -> Self {
        let last_position = stored.last().map_or(0, |(position, _)| *position);
        let (positions, entries) = stored.into_iter().unzip();
        let mut transcript = Self { entries, positions, last_position, changes: Vec::new() };
        // Retention may have taken the beginning of the oldest turn.
        let opens = |entry: &Entry| matches!(entry, Entry::Summary { .. } | Entry::User { .. });
        transcript.remove(0..transcript.entries.iter().take_while(|entry| !opens(entry)).count());
        transcript
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Where the newest turn begins.
    pub(super) fn turn_start(&self) -> usize {
        self.entries.iter().rposition(|entry| matches!(entry, Entry::User { .. })).unwrap_or(0)
    }

    /// Where the newest answer begins, or the end if this turn has none.
    pub(super) fn round_start(&self) -> usize {
        let results =
            self.entries.iter().rev().take_while(|entry| matches!(entry, Entry::Tool { .. })).count();
        match (self.entries.len() - results).checked_sub(1) {
            Some(at) if matches!(self.entries[at], Entry::Assistant { .. }) => at,
            _ => self.entries.len(),
        }
    }

    /// The calls of the newest answer that have no result yet. Results come in the order of the calls.
    pub(super) fn open_calls(&self) -> &[Call] {
        let Some((answer, results)) = self.entries[self.round_start()..].split_first() else { return &[] };
        answer.calls().get(results.len()..).unwrap_or_default()
    }

    /// Gives results to the calls of an earlier turn that was set aside as damaged.
    pub(super) fn close_lost_calls(&mut self) {
        for call in self.open_calls().to_vec() {
            let text = "Error: the turn was lost, and whether this call ran is unknown.".into();
            self.push(Entry::result(call.id, text));
        }
    }

    pub(super) fn awaits_answer(&self) -> bool {
        matches!(self.entries.last(), Some(Entry::User { .. } | Entry::Tool { .. }))
    }

    pub(super) fn push(&mut self, entry: Entry) {
        self.last_position += 1;
        self.changes.push((self.last_position, Some(entry.clone())));
        self.positions.push(self.last_position);
        self.entries.push(entry);
    }

    pub(super) fn replace(&mut self, at: usize, entry: Entry) {
        self.record(self.positions[at], Some(entry.clone()));
        self.entries[at] = entry;
    }

    pub(super) fn remove(&mut self, range: Range<usize>) {
        self.entries.drain(range.clone());
        self.changes.extend(self.positions.drain(range).map(|position| (position, None)));
    }

    pub(super) fn take_changes(&mut self) -> Vec<(i64, Option<Entry>)> {
        std::mem::take(&mut self.changes)
    }

    fn record(&mut self, position: i64, entry: Option<Entry>) {
        self.changes.retain(|change| change.0 != position);
        self.changes.push((position, entry));
    }
}
