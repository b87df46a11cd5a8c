//! Telling a model why the text that it wants to replace was not found exactly once.

use std::fmt::Write;

use memchr::memchr_iter;

const MAX_LISTED_MATCHES: usize = 20;
const MAX_SHOWN_LINES: usize = 20;
/// Comparing is slow, so it covers only the start of a long line and of a long file.
const MAX_LINE_BYTES: usize = 300;
const MAX_COMPARED_BYTES: usize = 1 << 20;
const MAX_CANDIDATES: usize = 200;
const MIN_SIMILARITY: f64 = 0.5;

/// `starts` are the offsets of the matches, in order.
pub(super) fn ambiguous(content: &[u8], starts: impl Iterator<Item = usize>) -> String {
    let (mut lines, mut count, mut line, mut counted) = (Vec::new(), 0, 1, 0);
    for start in starts {
        count += 1;
        line += memchr_iter(b'\n', &content[counted..start]).count();
        counted = start;
        if lines.len() <= MAX_LISTED_MATCHES && lines.last() != Some(&line) {
            lines.push(line);
        }
    }
    let listed: Vec<_> = lines.iter().take(MAX_LISTED_MATCHES).map(usize::to_string).collect();
    format!(
        "old_text appears {count} times, at line{} {}{}; \
         add more of the text around it to make it unique, or set replace_all",
        if lines.len() > 1 { "s" } else { "" },
        listed.join(", "),
        if lines.len() > MAX_LISTED_MATCHES { " and more" } else { "" },
    )
}

pub(super) fn not_found(content: &[u8], old: &str) -> String {
    let mut message = "old_text was not found; it must match exactly, white space included".to_owned();
    let content = String::from_utf8_lossy(&content[..content.len().min(MAX_COMPARED_BYTES)]);
    let lines: Vec<_> = content.trim_start_matches('\u{feff}').lines().map(start_of).collect();
    let wanted: Vec<_> = old.trim().lines().take(MAX_SHOWN_LINES).map(start_of).collect();
    if let Some(first) = nearest(&lines, &wanted) {
        _ = write!(message, ". The nearest text begins at line {}:", first + 1);
        lines[first..].iter().take(wanted.len()).for_each(|line| _ = write!(message, "\n{line}"));
    }
    message
}

/// Finds the lines that resemble the longest wanted line, and chooses among them by the lines around.
fn nearest(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (position, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let scores = lines.iter().map(|line| strsim::sorensen_dice(line, longest));
    let mut candidates: Vec<_> = scores.enumerate().filter(|&(_, score)| score >= MIN_SIMILARITY).collect();
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    let similarity = |first: usize| -> f64 {
        lines[first..].iter().zip(wanted).map(|(line, wanted)| strsim::sorensen_dice(line, wanted)).sum()
    };
    let firsts = candidates.iter().take(MAX_CANDIDATES).map(|(at, _)| at.saturating_sub(position));
    firsts.map(|first| (first, similarity(first))).min_by(|a, b| b.1.total_cmp(&a.1)).map(|(first, _)| first)
}

fn start_of(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
}
