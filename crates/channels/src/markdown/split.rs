//! Where one message ends and the next begins.
//!
//! A range is measured by writing it, so the limit holds whatever markup and escapes add.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::document::Document;
use super::markup::Markup;
use super::write;
use crate::Part;

pub(super) fn into_parts(document: &Document, markup: &dyn Markup) -> Vec<Part> {
    let mut parts = Vec::new();
    let (mut start, mut guess) = (0, markup.limit().most_bytes());
    while start < document.text().len() {
        let (end, part) = next_part(document, start, guess, markup);
        if !part.plain.trim().is_empty() {
            parts.push(part);
        }
        (start, guess) = (end, 2 * (end - start));
    }
    parts
}

/// The search begins `guess` bytes in, so that a run of short parts costs little for each.
fn next_part(document: &Document, start: usize, guess: usize, markup: &dyn Markup) -> (usize, Part) {
    let text = document.text();
    let up_to = |end| (end, write::part(document, start..end, markup));
    let furthest = text.floor_char_boundary(start.saturating_add(markup.limit().most_bytes()));
    // One character always fits, since link targets and language names are bounded.
    let (mut fitting, mut too_far) = (text.ceil_char_boundary(start + 1), furthest + 1);
    let mut probe_from = fitting;
    let mut probe = start.saturating_add(guess).clamp(fitting, furthest);
    loop {
        let (end, part) = up_to(text.floor_char_boundary(probe));
        if !markup.fits(&part) {
            too_far = probe;
        } else if end == text.len() {
            return (end, part);
        } else {
            (fitting, probe_from) = (end, probe);
        }
        if probe_from + 1 >= too_far {
            break;
        }
        let doubled = probe + (probe - start);
        probe = if too_far > furthest { doubled.min(furthest) } else { probe_from.midpoint(too_far) };
    }
    let natural = up_to(start + natural_length(document, start..fitting));
    if markup.fits(&natural.1) { natural } else { up_to(fitting) }
}

/// How much of `room` to use so as to end where a reader expects it.
fn natural_length(document: &Document, room: Range<usize>) -> usize {
    let rest = &document.text()[room.start..];
    let (len, shown) = (room.len(), &rest[..room.len()]);
    // White space that follows directly costs nothing, as a message does not end with any.
    let shown = if rest[len..].starts_with(['\n', ' ']) { &rest[..=len] } else { shown };
    let paragraph_end = shown
        .rmatch_indices("\n\n")
        .map(|(at, _)| at + 2)
        .take_while(|&end| end >= len * 2 / 3)
        .find(|&end| !document.is_in_block(room.start + end - 1));
    let after_last = |separator: u8| {
        let end = shown.bytes().rposition(|byte| byte == separator)? + 1;
        // A short part is worth it only if it saves the next line or word from being cut.
        let saves_a_cut =
            rest.len() - end <= len || rest[end..].bytes().take(len).any(|byte| byte == separator);
        (end >= len / 2 || saves_a_cut).then_some(end)
    };
    paragraph_end.or_else(|| after_last(b'\n')).or_else(|| after_last(b' ')).unwrap_or_else(|| {
        let with_next = &rest[..rest.ceil_char_boundary(len + 1)];
        with_next
            .grapheme_indices(true)
            .next_back()
            .map(|(at, _)| at)
            .filter(|&at| at > len / 2)
            .unwrap_or(len)
    })
}
