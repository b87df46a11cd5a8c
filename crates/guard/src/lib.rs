//! Judges shell commands and tool calls against a policy, without running anything or touching a file.
//!
//! A command is parsed (`shell`), flattened into the simple commands that it would run (`commands`),
//! and then passed through layers that only tighten (`guard`). The guard catches mistakes and states
//! policy. Where it cannot tell whether a word is a path, it leaves the decision to the kernel sandbox.

#![forbid(unsafe_code)]

mod commands;
mod guard;
mod options;
mod pattern;
mod presets;
mod programs;
mod re2;
mod read_globs;
mod restriction;
mod rules;
mod scope;
mod shell;
mod verdict;
mod words;
mod wrappers;
mod writes;

pub use guard::Guard;
pub use pattern::Pattern;
pub use presets::Preset;
pub use read_globs::ReadGlobs;
pub use rules::{Rule, ToolName};
pub use scope::Scope;
pub use verdict::{Action, Verdict};
pub use words::{plain_words, quote_words, split_words};

/// Whether `word` is in a list of words that are separated by white space.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
