//! How one endpoint wants to be spoken to: guessed from its name, then corrected by what it refuses.

use super::{Fault, FaultKind};
use crate::config::{ModelEntry, Provider};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    ChatCompletions,
    /// For a model that takes tools with reasoning only over Responses, behind a server that lacks it.
    ChatCompletionsWithoutReasoning,
    Responses,
    Anthropic,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) format: Format,
    /// `max_completion_tokens` rather than `max_tokens`.
    pub(super) new_cap_name: bool,
    pub(super) temperature: bool,
    pub(super) stream_options: bool,
    // What is refused of these may be one bad item, so they are not remembered.
    pub(super) images: bool,
    pub(super) reasoning: bool,
}

impl Dialect {
    pub(super) fn guess(entry: &ModelEntry) -> Self {
        let openai = entry.provider == Provider::OpenAi;
        let gpt = gpt_version(&entry.model).filter(|_| openai);
        let o_series =
            entry.model.strip_prefix('o').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        let reasons = gpt >= Some((5, 0)) || (openai && o_series);
        Self {
            format: match entry.provider {
                Provider::Anthropic => Format::Anthropic,
                _ if gpt >= Some((5, 4)) => Format::Responses,
                _ => Format::ChatCompletions,
            },
            // Servers that merely imitate OpenAI may ignore the new name in silence.
            new_cap_name: reasons || entry.api_base == Provider::OpenAi.usual_api_base(),
            temperature: !reasons,
            stream_options: entry.provider != Provider::Mistral,
            images: true,
            reasoning: true,
        }
    }

    /// The dialect to try after `fault`, if the fault names something that can be said otherwise.
    pub(super) fn after(self, fault: &Fault) -> Option<Self> {
        let says = |words: &[&str]| words.iter().any(|word| fault.detail.contains(word));
        let rejected = fault.kind == FaultKind::Rejected;
        Some(match self.format {
            Format::Responses if matches!(fault.status, Some(404 | 405 | 501)) => {
                Self { format: Format::ChatCompletionsWithoutReasoning, ..self }
            }
            // llama.cpp refuses images with 500.
            _ if self.images
                && (rejected || fault.status == Some(500))
                && says(&["image", "vision", "multimodal"]) =>
            {
                Self { images: false, ..self }
            }
            _ if !rejected => return None,
            Format::ChatCompletions if says(&["/v1/responses", "reasoning_effort"]) => {
                Self { format: Format::Responses, ..self }
            }
            _ if says(&["temperature"]) => Self { temperature: false, ..self },
            _ if says(&["stream_options"]) => Self { stream_options: false, ..self },
            _ if says(&["max_tokens", "max_completion_tokens"]) => {
                Self { new_cap_name: !self.new_cap_name, ..self }
            }
            _ if says(&["signature", "thinking", "encrypted", "reasoning"]) => {
                Self { reasoning: false, ..self }
            }
            _ => return None,
        })
    }
}

/// `gpt-5.4-mini` is (5, 4).
fn gpt_version(model: &str) -> Option<(u8, u8)> {
    let version = model.strip_prefix("gpt-")?.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    // Azure spells 3.5 as 35.
    Some((major.parse().ok().filter(|&major| major < 35)?, minor.parse().ok()?))
}
