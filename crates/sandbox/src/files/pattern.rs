//! A regular expression that is matched in short steps, since a match in progress cannot be interrupted.

use std::ops::Range;

use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Input, meta};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_MEMORY: usize = 4 << 20;
/// At worst, a step visits each of the pattern's states for each byte. This many visits take under a second.
const VISITS_PER_STEP: usize = 16 << 20;
const WINDOW_BYTES: Range<usize> = 128..256 << 10;

pub(super) struct Pattern {
    regex: meta::Regex,
    /// The most bytes that one step may search.
    pub(super) window: usize,
    longest_match: Option<usize>,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Pattern, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("it is over {MAX_PATTERN_BYTES} bytes"));
        }
        let parsed = syntax::parse_with(pattern, &syntax::Config::new().utf8(false))
            .map_err(|error| error.to_string())?;
        let too_large = || format!("it needs over {} MB; repeat less", MAX_MEMORY >> 20);
        let automaton = thompson::Compiler::new()
            .configure(thompson::Config::new().nfa_size_limit(Some(MAX_MEMORY)))
            .build_from_hir(&parsed)
            .map_err(|_| too_large())?;
        let config = meta::Config::new()
            .utf8_empty(false)
            .which_captures(thompson::WhichCaptures::Implicit)
            .nfa_size_limit(Some(MAX_MEMORY));
        Ok(Pattern {
            regex: meta::Builder::new().configure(config).build_from_hir(&parsed).map_err(|_| too_large())?,
            window: (VISITS_PER_STEP / automaton.states().len()).clamp(WINDOW_BYTES.start, WINDOW_BYTES.end),
            longest_match: parsed.properties().maximum_len(),
        })
    }

    /// How many bytes each window of a long line shares with the next.
    pub(super) fn overlap(&self) -> usize {
        self.window / 2
    }

    /// Whether a match can be so long that no window holds all of it.
    pub(super) fn can_span_windows(&self) -> bool {
        self.longest_match.is_none_or(|longest| longest > self.overlap())
    }

    /// The start of the first match within `span`. `^`, `$` and `\b` see the text around it.
    pub(super) fn find(&self, text: &[u8], span: Range<usize>) -> Option<usize> {
        self.regex.search(&Input::new(text).span(span)).map(|found| found.start())
    }
}
