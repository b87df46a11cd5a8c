//! How many tokens an entry can hold and write: from its settings, its provider, and what its server reports.

use super::dialect;
use crate::config::{ModelEntry, Provider};

const USUAL_WINDOW: u32 = 128_000;
const ANTHROPIC_WINDOW: u32 = 200_000;
const USUAL_OUTPUT: u32 = 8192;
/// Reasoning counts against the output cap, and could use up the usual one before the answer begins.
const REASONING_OUTPUT: u32 = 32_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) window: u32,
    pub(super) max_tokens: u32,
}

impl Limits {
    /// `reported` is the size that the server has named as the most it takes.
    pub(super) fn of(entry: &ModelEntry, reported: Option<u32>) -> Self {
        let usual = if entry.provider == Provider::Anthropic { ANTHROPIC_WINDOW } else { USUAL_WINDOW };
        let window = entry.context_window.unwrap_or(usual);
        let usual =
            if reasons(entry) { (window / 4).clamp(USUAL_OUTPUT, REASONING_OUTPUT) } else { USUAL_OUTPUT };
        let wanted = entry.max_tokens.unwrap_or(usual);
        // A cap that was chosen for a larger window would leave no room for the prompt.
        let (window, largest_cap) = match reported {
            Some(reported) if reported < window => (reported, reported / 2),
            _ => (window, window / 4 * 3),
        };
        Self { window, max_tokens: if wanted > largest_cap { (window / 4).max(1) } else { wanted } }
    }

    pub(super) fn room(self) -> usize {
        self.window.saturating_sub(self.max_tokens) as usize
    }
}

fn reasons(entry: &ModelEntry) -> bool {
    match entry.reasoning_effort.as_deref() {
        Some(effort) => effort != "none",
        None => {
            matches!(entry.provider, Provider::Anthropic | Provider::Gemini | Provider::DeepSeek)
                || dialect::is_openai_reasoner(entry)
        }
    }
}
