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
    /// Whether the entry's `reasoning_effort` is sent.
    pub(super) effort: bool,
    /// The largest output cap that the server takes.
    pub(super) max_output: u32,
    pub(super) stream_options: bool,
    /// Call ids of nine letters and digits, which the strictest servers demand.
    pub(super) short_ids: bool,
    /// A user's message may not follow a call's result, as with Mistral.
    pub(super) strict_roles: bool,
    /// Every answer in the history needs `reasoning_content`, as with DeepSeek.
    pub(super) demands_reasoning: bool,
    /// Every answer with calls needs a thought signature, as with Gemini.
    pub(super) demands_signature: bool,
    // What is refused of these may be one bad item, so they are not remembered.
    pub(super) images: bool,
    pub(super) reasoning: bool,
}

impl Dialect {
    pub(super) fn guess(entry: &ModelEntry) -> Self {
        let openai = entry.provider == Provider::OpenAi;
        let gpt = gpt_version(&entry.model).filter(|_| openai);
        let reasons = is_openai_reasoner(entry);
        let is =
            |provider: Provider| entry.provider == provider || entry.model.starts_with(provider.prefix());
        Self {
            format: match entry.provider {
                Provider::Anthropic => Format::Anthropic,
                _ if gpt >= Some((5, 4)) => Format::Responses,
                _ => Format::ChatCompletions,
            },
            // Servers that merely imitate OpenAI may ignore the new name in silence.
            new_cap_name: reasons || entry.api_base == Provider::OpenAi.usual_api_base(),
            temperature: !reasons,
            effort: entry.reasoning_effort.is_some(),
            max_output: u32::MAX,
            stream_options: entry.provider != Provider::Mistral,
            short_ids: entry.provider == Provider::Mistral,
            strict_roles: is(Provider::Mistral),
            demands_reasoning: is(Provider::DeepSeek),
            demands_signature: is(Provider::Gemini),
            images: true,
            reasoning: true,
        }
    }

    /// The dialects worth trying after `fault`, best first: each changes one thing that the fault names.
    /// `max_tokens` is the output cap that was sent.
    pub(super) fn after(self, fault: &Fault, max_tokens: u32) -> impl Iterator<Item = Self> + use<> {
        let says = |words: &[&str]| words.iter().any(|word| fault.detail.contains(word));
        let refuses = |words: &[&str]| fault.kind == FaultKind::Rejected && says(words);
        let chat = matches!(self.format, Format::ChatCompletions | Format::ChatCompletionsWithoutReasoning);
        let images = &["image", "vision", "multimodal"];
        let lower_cap = fault.named_output_cap(max_tokens);
        let remedies = [
            (lower_cap.is_some(), Self { max_output: lower_cap.unwrap_or(self.max_output), ..self }),
            (
                self.format == Format::Responses && matches!(fault.status, Some(404 | 405 | 501)),
                Self { format: Format::ChatCompletionsWithoutReasoning, ..self },
            ),
            // llama.cpp refuses images with 500.
            (refuses(images) || (fault.status == Some(500) && says(images)), Self { images: false, ..self }),
            (
                self.format == Format::ChatCompletions
                    && (refuses(&["/v1/responses"]) || (!self.effort && refuses(&["reasoning_effort"]))),
                Self { format: Format::Responses, ..self },
            ),
            (
                self.effort && refuses(&["effort", "output_config", "thinking.type", "support thinking"]),
                Self { effort: false, ..self },
            ),
            (refuses(&["temperature"]), Self { temperature: false, ..self }),
            (chat && refuses(&["stream_options"]), Self { stream_options: false, ..self }),
            (
                chat && refuses(&["max_tokens", "max_completion_tokens"]),
                Self { new_cap_name: !self.new_cap_name, ..self },
            ),
            (chat && refuses(&["].id'", "tool call id", "tool_use.id"]), Self { short_ids: true, ..self }),
            (
                chat && refuses(&["after role 'tool'", "roles must alternate"]),
                Self { strict_roles: true, ..self },
            ),
            (
                chat && refuses(&["reasoning_content"]) && says(&["missing", "passed back"]),
                Self { demands_reasoning: true, ..self },
            ),
            (
                chat && refuses(&["thought_signature", "thought signature"]),
                Self { demands_signature: true, ..self },
            ),
            (
                refuses(&["signature", "thinking", "encrypted", "reasoning"]),
                Self { reasoning: false, ..self },
            ),
        ];
        remedies.into_iter().filter_map(|(applies, dialect)| applies.then_some(dialect))
    }
}

/// GPT-5 and later, and the o-series.
pub(super) fn is_openai_reasoner(entry: &ModelEntry) -> bool {
    let o_series =
        entry.model.strip_prefix('o').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    entry.provider == Provider::OpenAi && (o_series || gpt_version(&entry.model) >= Some((5, 0)))
}

/// `gpt-5.4-mini` is (5, 4).
fn gpt_version(model: &str) -> Option<(u8, u8)> {
    let version = model.strip_prefix("gpt-")?.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    // Azure spells 3.5 as 35.
    Some((major.parse().ok().filter(|&major| major < 35)?, minor.parse().ok()?))
}
