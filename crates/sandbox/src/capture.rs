//! Keeping a bounded part of one stream of a command's output.

use crate::text;

/// Room for the line that says how much is missing.
const NOTE_BYTES: usize = 64;
/// A cut moves this far to fall between two lines.
const LINE_BYTES: usize = 200;

pub(crate) struct Capture {
    max: usize,
    /// Both hold a character's worth more than is shown, so that a cut can find a boundary.
    head: Vec<u8>,
    tail: Option<Vec<u8>>,
    total: u64,
}

impl Capture {
    pub(crate) fn new(max: usize, keeps_end: bool) -> Capture {
        Capture { max, head: Vec::new(), tail: keeps_end.then(Vec::new), total: 0 }
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(self.max + 4 - self.head.len())]);
        if let Some(tail) = &mut self.tail {
            tail.extend_from_slice(bytes);
            tail.drain(..tail.len().saturating_sub(self.max / 2 + 4));
        }
    }

    /// At most `max` bytes of text, and whether any is missing.
    pub(crate) fn finish(self) -> (String, bool) {
        let (head, is_cut) = text::capped(&self.head, self.max);
        let Some(tail) = self.tail.filter(|_| is_cut) else { return (head, is_cut) };
        let (tail, half) = (String::from_utf8_lossy(&tail), (self.max - NOTE_BYTES) / 2);
        let start = &head[..head.floor_char_boundary(half)];
        let start =
            start.rfind('\n').filter(|at| start.len() - at < LINE_BYTES).map_or(start, |at| &start[..=at]);
        let end = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(half))..];
        let end = end.find('\n').filter(|&at| at < LINE_BYTES).map_or(end, |at| &end[at + 1..]);
        // A replacement character usually stands for one invalid byte.
        let shown: usize =
            [start, end].iter().map(|part| part.len() - 2 * part.matches('\u{fffd}').count()).sum();
        let missing = self.total.saturating_sub(shown as u64);
        (format!("{start}\n[truncated: {missing} bytes are left out here]\n{end}"), true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_the_end_and_the_count_add_up_however_the_output_arrives() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let output: String =
                (0..random.usize(..2500)).map(|_| ['a', 'é', '語', '\n'][random.usize(..4)]).collect();
            let mut capture = Capture::new(2000, true);
            output.as_bytes().chunks(random.usize(1..3000)).for_each(|chunk| capture.add(chunk));
            let (text, is_cut) = capture.finish();
            assert_eq!(is_cut, output.len() > 2000);
            if let Some((start, rest)) = text.split_once("\n[truncated: ") {
                let (missing, end) = rest.split_once(" bytes are left out here]\n").unwrap();
                assert!(text.len() <= 2000 && output.starts_with(start) && output.ends_with(end));
                assert_eq!(start.len() + missing.parse::<usize>().unwrap() + end.len(), output.len());
            } else {
                assert_eq!(text, output);
            }
        }
    }
}
