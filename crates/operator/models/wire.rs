//! What the wire formats share. Whatever a model once wrote, the history must go out valid.

use std::borrow::Cow;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::dialect::Dialect;
use super::images::Placeholder;
use super::{Answer, Fault, FaultKind, Images, Request, Usage};
use crate::config::ModelEntry;
use crate::history::{Entry, Reasoning};

const MAX_CALLS: usize = 128;

/// One request, about to take a provider's shape.
pub(super) struct Draft<'a> {
    pub(super) request: Request<'a>,
    pub(super) entry: &'a ModelEntry,
    pub(super) dialect: Dialect,
    pub(super) images: &'a Images,
    pub(super) max_tokens: u32,
    /// Names the endpoint and format, for reasoning that only they may see again.
    pub(super) origin: &'a str,
}

pub(super) struct Encoded {
    pub(super) path: &'static str,
    pub(super) body: serde_json::Result<String>,
    pub(super) reader: Box<dyn Reader>,
}

/// What an event did to an answer.
pub(super) enum Progress {
    Added(Growth),
    Complete,
}

/// The text, reasoning and calls that an event adds to an answer.
#[derive(Default)]
pub(super) struct Growth {
    pub(super) bytes: usize,
    /// White space takes memory, but it does not show that the model is getting on.
    pub(super) has_content: bool,
}

impl Growth {
    pub(super) fn of(pieces: [&Value; 2]) -> Self {
        let mut growth = Self::default();
        pieces.into_iter().for_each(|piece| growth.add(piece));
        growth
    }

    /// The fields that only label a piece do not count.
    pub(super) fn add(&mut self, piece: &Value) {
        let is_label = |name: &str| matches!(name, "type" | "role" | "id" | "format" | "status");
        match piece {
            Value::String(text) => {
                self.bytes += text.len();
                self.has_content |= !text.trim().is_empty();
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => {
                fields.iter().filter(|(name, _)| !is_label(name)).for_each(|(_, value)| self.add(value));
            }
            _ => {}
        }
    }
}

/// Builds an answer from a format's events.
pub(super) trait Reader: Send {
    fn event(&mut self, data: &str, answer: &mut Answer) -> Result<Progress, Fault>;

    /// Returns the reasoning to send back.
    fn finish(self: Box<Self>, answer: &mut Answer) -> Option<Value>;
}

impl<'a> Draft<'a> {
    pub(super) fn temperature(&self) -> Option<f64> {
        self.entry.temperature.filter(|_| self.dialect.temperature)
    }

    pub(super) fn effort(&self) -> Option<&str> {
        self.entry.reasoning_effort.as_deref().filter(|_| self.dialect.effort)
    }

    /// An entry's reasoning, if it came from this endpoint.
    pub(super) fn reasoning<T: DeserializeOwned>(&self, entry: &Entry) -> Option<T> {
        let Entry::Assistant { reasoning: Some(reasoning), .. } = entry else { return None };
        let own = self.dialect.reasoning && reasoning.origin == self.origin;
        own.then(|| serde_json::from_str(reasoning.data.get()).ok())?
    }

    /// What a user's entry, a summary or a call's result shows the model.
    pub(super) fn user_content(&self, entry: &'a Entry) -> (Cow<'a, str>, Vec<Placeholder>) {
        // A file may have changed between two reads, and only its present content is known.
        let is_newest = |path: &&String| {
            let newest = self.request.history.iter().rfind(|other| other.images().contains(path));
            newest.is_some_and(|newest| std::ptr::eq(newest, entry))
        };
        let images: Vec<_> = entry
            .images()
            .iter()
            .filter(is_newest)
            .filter_map(|path| self.images.placeholder(path))
            .collect();
        match entry {
            Entry::Summary { text } => {
                (format!("[Summary of the conversation so far]\n{text}").into(), Vec::new())
            }
            _ if !images.is_empty() && !self.dialect.images => {
                (format!("{}\n[The images could not be shown to you.]", entry.text()).into(), Vec::new())
            }
            Entry::Tool { text, images: read, .. } if images.len() < read.len() => (
                format!("{text}\n[The image is not shown any more. Read it again to see it.]").into(),
                images,
            ),
            _ => (entry.text().into(), images),
        }
    }
}

pub(super) fn limit_calls(count: usize) -> Result<(), Fault> {
    if count > MAX_CALLS {
        return Err(Fault::new(
            FaultKind::BadCall,
            format!("it made more than {MAX_CALLS} tool calls in one answer"),
        ));
    }
    Ok(())
}

impl Usage {
    /// From counts in which the prompt includes its cached part.
    pub(super) fn with_prompt(prompt: u64, cached: u64, output: u64) -> Self {
        Self { input: prompt.saturating_sub(cached), cached: cached.min(prompt), output }
    }
}

pub(super) fn seal(origin: &str, data: &Value) -> Option<Reasoning> {
    Some(Reasoning { origin: origin.into(), data: to_raw_value(data).ok()? })
}

pub(super) fn parse<'a, T: serde::Deserialize<'a>>(data: &'a str) -> Result<T, Fault> {
    serde_json::from_str(data)
        .map_err(|error| Fault::passing(format!("its answer was not understood: {error}")))
}

/// The counts that `names` have in a report of usage.
pub(super) fn sum(usage: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| usage[name].as_f64()).sum::<f64>() as u64
}

/// Providers refuse a history with broken arguments. The call's result has already said what was wrong.
pub(super) fn valid_arguments(arguments: &str) -> &str {
    if is_object(arguments) { arguments } else { "{}" }
}

pub(super) fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{')
        && json.trim_end().ends_with('}')
        && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

/// A name or id in the 64 letters, digits, `_` and `-` that every provider takes.
pub(super) fn valid_name(name: &str) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=64).contains(&name.len()) && name.chars().all(allowed) {
        return name.into();
    }
    format!("{}_{}", name.chars().filter(|&c| allowed(c)).take(40).collect::<String>(), short_hash(name))
        .into()
}

/// Nine letters and digits.
pub(super) fn short_hash(text: &str) -> String {
    crate::text::sha256_hex(text)[..9].to_owned()
}

pub(super) fn hex(digest: ring::digest::Digest) -> String {
    crate::text::hex(&digest.as_ref()[..16])
}
