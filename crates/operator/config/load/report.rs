//! Where each value came from, and what is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use super::secret::redact;

const MAX_LINES: usize = 100;
const MAX_LINE_CHARS: usize = 600;

/// Every mistake in the configuration, one a line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

#[derive(Default)]
pub(crate) struct Report {
    /// `file:line` or a variable, by the path of each key that is set.
    origins: BTreeMap<String, String>,
    /// Paths whose value was refused, so that its absence is not reported as well.
    refused: BTreeSet<String>,
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// `a.b[0]`, `a.b`, `a`.
fn path_and_parents(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| path.rfind(['.', '[']).map(|end| &path[..end]))
}

impl Report {
    pub(crate) fn set_origin(&mut self, path: &str, origin: String) {
        self.origins.insert(path.into(), origin);
    }

    /// None for a key left at its default.
    pub(crate) fn origin(&self, path: &str) -> Option<&str> {
        self.origins.get(path).map(String::as_str)
    }

    pub(crate) fn is_refused(&self, path: &str) -> bool {
        path_and_parents(path).any(|path| self.refused.contains(path))
    }

    /// Whether some error names this key, or a variable for it.
    pub(crate) fn has_error_about(&self, key: &str) -> bool {
        self.errors.iter().any(|error| error.to_ascii_lowercase().contains(key))
    }

    /// A mistake that belongs to no key.
    pub(crate) fn error_at(&mut self, origin: &str, message: impl Display) {
        self.errors.push(format!("{origin}: {message}"));
    }

    /// A value that cannot be read.
    pub(crate) fn refuse(&mut self, origin: &str, path: &str, message: impl Display) {
        self.refused.insert(path.into());
        self.error_at(origin, format_args!("{}{message}", Label(path)));
    }

    /// A value that was read, or left out, and does not work.
    pub(crate) fn error(&mut self, path: &str, message: impl Display) {
        if !self.is_refused(path) {
            let origin = path_and_parents(path).find_map(|path| self.origin(path)).unwrap_or_default();
            self.errors.push(format!("{}{path}: {message}", Label(origin)));
        }
    }

    /// Like [`Self::error`], and keeps later checks from reporting the same value again.
    pub(crate) fn refuse_merged(&mut self, path: &str, message: impl Display) {
        self.error(path, message);
        self.refused.insert(path.into());
    }

    pub(crate) fn accept<T>(&mut self, path: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|message| self.error(path, message)).ok()
    }

    /// Converts the items of a list, and reports each that fails.
    pub(crate) fn accept_each<T>(
        &mut self,
        path: &str,
        items: &[String],
        convert: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        let items = items.iter().enumerate();
        items.filter_map(|(index, item)| self.accept(&format!("{path}[{index}]"), convert(item))).collect()
    }

    pub(crate) fn warn(&mut self, message: impl Display) {
        self.warnings.push(format!("Warning: {message}"));
    }

    pub(crate) fn error_so_far(&self) -> ConfigError {
        ConfigError(printable(&self.errors).join("\n"))
    }

    /// The warnings, unless there are errors.
    pub(crate) fn verdict(&self) -> Result<Vec<String>, ConfigError> {
        if self.errors.is_empty() { Ok(printable(&self.warnings)) } else { Err(self.error_so_far()) }
    }
}

/// `text: `, or nothing.
struct Label<'a>(&'a str);

impl Display for Label<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(out, "{}: ", self.0) }
    }
}

/// Messages quote keys and patterns, which can be of any length and hold anything.
fn printable(messages: &[String]) -> Vec<String> {
    let line = |message: &String| {
        redact(message).chars().take(MAX_LINE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    };
    let mut lines: Vec<String> = messages.iter().take(MAX_LINES).map(line).collect();
    if messages.len() > MAX_LINES {
        lines.push(format!("... and {} more", messages.len() - MAX_LINES));
    }
    lines
}
