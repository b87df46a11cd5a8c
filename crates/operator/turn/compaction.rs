//! Keeping a history inside the model's window. Each measure goes well below the limit, so that
//! the prefix stays the same, and cached, for many requests.

use std::fmt::Write;
use std::ops::Range;

use serde_json::Value;

use super::transcript::Transcript;
use crate::history::Entry;
use crate::models::TOKENS_PER_IMAGE;

const TOKENS_PER_ENTRY: usize = 8;
const OLD_RESULT_BYTES: usize = 400;
/// No text is shortened to less.
const SHORTEST_BYTES: usize = 200;
const GAP: &str = "\n[… shortened to fit the context window …]\n";

pub(super) const SUMMARY_INSTRUCTIONS: &str = "Summarise the conversation below for the assistant who will continue it. \
    Keep facts about the people, decisions, file names and unfinished work. Answer with the summary alone.";

/// A cautious guess: three plain characters make a token, and any other character is one.
pub(super) fn tokens(text: &str) -> usize {
    let thirds = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | ..b' ' | 0xc0.. => 3,
        0x80.. => 0,
        _ => 1,
    });
    thirds.sum::<usize>().div_ceil(3)
}

pub(super) fn size(entries: &[Entry]) -> usize {
    let one = |entry: &Entry| {
        let calls = entry
            .calls()
            .iter()
            .map(|call| TOKENS_PER_ENTRY * 3 + tokens(&call.name) + tokens(&call.arguments));
        let reasoning = match entry {
            Entry::Assistant { reasoning: Some(reasoning), .. } => tokens(reasoning.data.get()),
            _ => 0,
        };
        TOKENS_PER_ENTRY
            + tokens(entry.text())
            + calls.sum::<usize>()
            + reasoning
            + entry.images().len() * TOKENS_PER_IMAGE
    };
    entries.iter().map(one).sum()
}

/// Shortens what can be shortened, and returns how many of the oldest entries must go as well.
pub(super) fn shorten(transcript: &mut Transcript, room: usize) -> usize {
    for at in 0..transcript.round_start() {
        if let Entry::Tool { .. } = transcript.entries()[at] {
            shorten_entry(transcript, at, OLD_RESULT_BYTES);
        }
    }
    let turn = transcript.turn_start();
    squeeze_turn(transcript, turn, room);
    let entries = transcript.entries();
    let mut kept = size(entries);
    if kept <= room * 4 / 5 {
        return 0;
    }
    for at in 0..turn {
        if kept <= room * 2 / 5 && matches!(entries[at], Entry::User { .. }) {
            return at;
        }
        kept -= size(&entries[at..=at]);
    }
    turn
}

/// The tokens that a summary may take.
pub(super) fn summary_room(room: usize) -> usize {
    (room / 8).min(4000)
}

/// The `old` entries as one text of at most `room` tokens.
pub(super) fn summary_request(old: &[Entry], room: usize) -> Entry {
    let mut text = String::new();
    for entry in old {
        let role = match entry {
            Entry::Summary { .. } => "Earlier summary",
            Entry::User { .. } => "User",
            Entry::Assistant { .. } => "Assistant",
            Entry::Tool { .. } => "Tool result",
        };
        let _ = writeln!(text, "{role}: {}", entry.text());
        for call in entry.calls() {
            let _ = writeln!(text, "(calls {} {})", call.name, ends(&call.arguments, OLD_RESULT_BYTES));
        }
    }
    Entry::User { text: fit(text, room), images: Vec::new() }
}

/// Puts `summary` in place of the first `count` entries. With none they are dropped, but for an earlier summary.
pub(super) fn replace_oldest(
    transcript: &mut Transcript,
    count: usize,
    summary: Option<String>,
    room: usize,
) {
    let earlier = || match transcript.entries().first() {
        Some(Entry::Summary { text }) => Some(text.clone()),
        _ => None,
    };
    let Some(text) = summary.or_else(earlier) else { return transcript.remove(0..count) };
    transcript.replace(count - 1, Entry::Summary { text: fit(text, summary_room(room)) });
    transcript.remove(0..count - 1);
}

/// For a turn that does not fit by itself. What the model needs most, the message and the newest results, goes last.
fn squeeze_turn(transcript: &mut Transcript, turn: usize, room: usize) {
    let (limit, goal) = (room - summary_room(room), room * 3 / 5);
    let over = |transcript: &Transcript, tokens| size(&transcript.entries()[turn..]) > tokens;
    if !over(transcript, limit) {
        return;
    }
    // Bytes that leave a text a sixth of the room.
    let readable = (room / 2).max(SHORTEST_BYTES);
    shrink_longest(transcript, turn, goal, readable..room * 3);
    if over(transcript, limit) {
        (turn + 1..transcript.round_start()).for_each(|at| shorten_entry(transcript, at, SHORTEST_BYTES));
    }
    while over(transcript, limit)
        && let Some(round) = oldest_round(transcript, turn)
    {
        transcript.remove(round);
    }
    for at in turn..transcript.entries().len() {
        while over(transcript, limit)
            && let Some(entry) = without_an_extra(&transcript.entries()[at], room / 4)
        {
            transcript.replace(at, entry);
        }
    }
    shrink_longest(transcript, turn, limit, SHORTEST_BYTES..readable);
}

/// Lowers a cap on the turn's texts through `caps`, in bytes, until the turn fits in `tokens`.
fn shrink_longest(transcript: &mut Transcript, turn: usize, tokens: usize, caps: Range<usize>) {
    let mut cap = caps.end;
    while cap > caps.start && size(&transcript.entries()[turn..]) > tokens {
        cap = (cap * 4 / 5).max(caps.start);
        (turn..transcript.entries().len()).for_each(|at| shorten_entry(transcript, at, cap));
    }
}

/// The entry less its last image, or less its reasoning if that has over `max_tokens`. Neither can be shortened.
fn without_an_extra(entry: &Entry, max_tokens: usize) -> Option<Entry> {
    let mut entry = entry.clone();
    let removed = match &mut entry {
        Entry::User { images, .. } | Entry::Tool { images, .. } => images.pop().is_some(),
        Entry::Assistant { reasoning, .. } => {
            reasoning.take_if(|reasoning| tokens(reasoning.data.get()) > max_tokens).is_some()
        }
        _ => false,
    };
    removed.then_some(entry)
}

/// The turn's first answer with its results, unless that is its newest.
fn oldest_round(transcript: &Transcript, turn: usize) -> Option<Range<usize>> {
    let start = turn + 1;
    (start < transcript.round_start()).then(|| start..start + 1 + transcript.entries()[start].calls().len())
}

fn shorten_entry(transcript: &mut Transcript, at: usize, max_bytes: usize) {
    let entry = &transcript.entries()[at];
    if entry.text().len() <= max_bytes && entry.calls().iter().all(|call| call.arguments.len() <= max_bytes) {
        return;
    }
    let mut entry = entry.clone();
    let (Entry::Summary { text }
    | Entry::User { text, .. }
    | Entry::Assistant { text, .. }
    | Entry::Tool { text, .. }) = &mut entry;
    *text = ends(text, max_bytes);
    if let Entry::Assistant { calls, reasoning, .. } = &mut entry {
        // Long reasoning may hold a copy of the whole answer. A mere signature is still good.
        reasoning.take_if(|reasoning| reasoning.data.get().len() > max_bytes);
        for call in calls.iter_mut().filter(|call| call.arguments.len() > max_bytes) {
            call.arguments =
                Value::from_iter([("shortened", ends(&call.arguments, max_bytes / 2))]).to_string();
        }
    }
    transcript.replace(at, entry);
}

fn fit(mut text: String, room: usize) -> String {
    while tokens(&text) > room && text.len() > SHORTEST_BYTES {
        text = ends(&text, (text.len() * room / tokens(&text) * 9 / 10).max(SHORTEST_BYTES));
    }
    text
}

/// The beginning and the end of `text`, in `max_bytes`.
pub(super) fn ends(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let half = max_bytes.saturating_sub(GAP.len()) / 2;
    format!(
        "{}{GAP}{}",
        &text[..text.floor_char_boundary(half)],
        &text[text.ceil_char_boundary(text.len() - half)..]
    )
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;
    use crate::history::{Call, Reasoning};

    fn noise(random: &mut fastrand::Rng) -> String {
        let length = if random.u8(..12) == 0 { random.usize(..30_000) } else { random.usize(..200) };
        ["a ", "語", "\"", "😀"][random.usize(..4)].repeat(length)
    }

    fn assert_fits(transcript: &mut Transcript, room: usize, random: &mut fastrand::Rng) {
        if size(transcript.entries()) > room {
            let old = shorten(transcript, room);
            if old > 0 {
                assert!(
                    size(&[summary_request(&transcript.entries()[..old], room)]) <= room + TOKENS_PER_ENTRY
                );
                replace_oldest(transcript, old, random.bool().then(|| noise(random)), room);
            }
        }
        let entries = transcript.entries();
        assert!(size(entries) <= room, "{} tokens in {room}", size(entries));
        assert!(matches!(entries[0], Entry::Summary { .. } | Entry::User { .. }));
        let calls = entries.iter().flat_map(Entry::calls).map(|call| &call.id);
        let results = entries
            .iter()
            .filter_map(|entry| if let Entry::Tool { call_id, .. } = entry { Some(call_id) } else { None });
        assert!(calls.eq(results));
    }

    #[test]
    fn any_history_comes_to_fit_with_every_call_beside_its_result() {
        let mut random = fastrand::Rng::with_seed(11);
        for room in [3_000, 10_000] {
            let mut transcript = Transcript::default();
            for _ in 0..40 {
                let images = vec![String::new(); random.usize(..10).saturating_sub(6)];
                transcript.push(Entry::User { text: noise(&mut random), images });
                for _ in 0..random.usize(..12) {
                    assert_fits(&mut transcript, room, &mut random);
                    let call = |_| Call {
                        id: random.u64(..).to_string(),
                        name: "exec".into(),
                        arguments: noise(&mut random),
                    };
                    let calls: Vec<_> = (0..2).map(call).collect();
                    transcript.push(Entry::Assistant {
                        text: noise(&mut random),
                        calls: calls.clone(),
                        reasoning: Some(Reasoning {
                            origin: String::new(),
                            data: to_raw_value(&noise(&mut random)).unwrap(),
                        }),
                    });
                    for call in calls {
                        transcript.push(Entry::result(call.id, noise(&mut random)));
                    }
                }
                assert_fits(&mut transcript, room, &mut random);
                transcript.push(Entry::said(noise(&mut random)));
            }
        }
    }
}
