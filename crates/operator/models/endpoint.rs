//! One attempt at one entry of `model_list`, and what earlier attempts have shown about its server.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::dialect::{Dialect, Format};
use super::limits::Limits;
use super::markup::{self, Preview};
use super::meter::{Attempt, BYTES_PER_TOKEN, State};
use super::wire::{self, Draft, Encoded};
use super::{
    Answer, Fault, FaultKind, Images, OnText, Request, TOKENS_PER_IMAGE, anthropic, chat_completions, http,
    ollama, responses, stream,
};
use crate::config::{ModelEntry, Provider};
use crate::metrics;

const MAX_DIALECTS: usize = 6;

pub(super) struct Endpoint {
    entry: ModelEntry,
    learnt: Mutex<Learnt>,
}

struct Learnt {
    dialect: Dialect,
    /// The most tokens that the server has said it takes.
    window: Option<u32>,
    /// Whether any answer began with reasoning that had no opening tag. None before the first answer.
    untagged_reasoning: Option<bool>,
}

impl Endpoint {
    pub(super) fn new(entry: ModelEntry) -> Self {
        let learnt = Learnt { dialect: Dialect::guess(&entry), window: None, untagged_reasoning: None };
        Self { entry, learnt: Mutex::new(learnt) }
    }

    pub(super) fn entry(&self) -> &ModelEntry {
        &self.entry
    }

    pub(super) fn limits(&self) -> Limits {
        Limits::of(&self.entry, self.learnt().window)
    }

    pub(super) async fn refresh_window(&self) {
        // If the server is down, the request that follows will say so.
        if self.entry.provider == Provider::Ollama
            && let Ok(Some(window)) = Box::pin(ollama::window(&self.entry)).await
        {
            self.learn_window(window);
        }
    }

    /// The text of the answer, and all that `on_text` gets, is free of reasoning and calls.
    pub(super) async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault> {
        let untagged = self.learnt().untagged_reasoning.unwrap_or_else(|| may_omit_opening_tag(&self.entry));
        let preview = Mutex::new(Preview::new(request.tools, untagged));
        let preview = || preview.lock().unwrap_or_else(PoisonError::into_inner);
        let show = |raw: &str| preview().update(raw).iter().for_each(|text| on_text(text));
        let start_over = || {
            *preview() = Preview::new(request.tools, untagged);
            on_text("");
        };
        let mut answer = self.ask_raw(request, &show, &start_over).await?;
        let mut visible = markup::visible(&answer.text, request.tools);
        if answer.cut_off && !visible.had_untagged_reasoning && self.learnt().untagged_reasoning == Some(true)
        {
            // The limit came before the closing tag, so all of it is reasoning.
            visible.text.clear();
        }
        if visible.had_untagged_reasoning || (!visible.text.is_empty() && !answer.cut_off) {
            *self.learnt().untagged_reasoning.get_or_insert(false) |= visible.had_untagged_reasoning;
        }
        if visible.had_call && answer.calls.is_empty() && !answer.cut_off && !request.tools.is_empty() {
            start_over();
            return Err(Fault::new(FaultKind::BadCall, "it wrote a tool call as text".into()));
        }
        answer.text = visible.text;
        Ok(answer)
    }

    /// Tries the forms of the request that the server's refusals suggest. The text is as the model wrote it.
    pub(super) async fn ask_raw(
        &self,
        request: Request<'_>,
        on_progress: OnText<'_>,
        on_failure: &(dyn Fn() + Sync),
    ) -> Result<Answer, Fault> {
        let (mut dialect, mut tried) = (self.learnt().dialect, Vec::new());
        loop {
            metrics::MODEL_REQUESTS.add(1);
            let max_tokens = self.limits().max_tokens.min(dialect.max_output);
            let fault = match self.exchange(request, dialect, max_tokens, on_progress).await {
                Ok(answer) => {
                    self.learnt().dialect = Dialect { images: true, reasoning: true, ..dialect };
                    return Ok(answer);
                }
                Err(fault) => fault,
            };
            metrics::MODEL_FAILURES.add(1);
            on_failure();
            if let Some(window) = fault.named_window().filter(|&window| window < self.limits().window) {
                self.learn_window(window);
            }
            tried.push(dialect);
            let is_new = |next: &Dialect| tried.len() < MAX_DIALECTS && !tried.contains(next);
            let Some(next) = dialect.after(&fault, max_tokens).find(is_new) else { return Err(fault) };
            tracing::info!(model = self.entry.name, "trying another form of the request after {fault}");
            dialect = next;
        }
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        dialect: Dialect,
        max_tokens: u32,
        on_progress: OnText<'_>,
    ) -> Result<Answer, Fault> {
        let (entry, provider) = (&self.entry, self.entry.provider.prefix());
        let (family, encode): (_, fn(&Draft<'_>) -> Encoded) = match dialect.format {
            Format::Anthropic => ("messages", anthropic::encode),
            Format::Responses => ("responses", responses::encode),
            Format::ChatCompletions | Format::ChatCompletionsWithoutReasoning => {
                ("chat", chat_completions::encode)
            }
        };
        // The address may hold a password, and the origin is stored.
        let origin = format!("{family}:{provider}:{}", wire::short_hash(&entry.api_base));
        let images = match request.images {
            Some(source) => source.load().await,
            None => Images::default(),
        };
        let Encoded { path, body, mut reader } =
            encode(&Draft { request, images: &images, entry, dialect, max_tokens, origin: &origin });
        let json = body.map_err(|error| Fault::new(FaultKind::Rejected, error.to_string()))?;
        let estimated_input = json.len().div_ceil(BYTES_PER_TOKEN) + images.count() * TOKENS_PER_IMAGE;

        let (body, length) = images.into_body(json);
        let mut answer = Answer::default();
        let mut attempt = Attempt::begin(entry, estimated_input, &mut answer);
        let result = match http::post(entry, path, body, length).await {
            Ok(response) => stream::read(entry, response, reader.as_mut(), attempt.answer, on_progress).await,
            Err(fault) => Err(fault),
        };
        attempt.state = if result.is_ok() { State::Answered } else { State::Failed };
        result?;
        attempt.answer.reasoning = reader.finish(attempt.answer).and_then(|data| wire::seal(&origin, &data));
        drop(attempt);
        Ok(answer)
    }

    fn learn_window(&self, window: u32) {
        let is_new = self.learnt().window.replace(window) != Some(window);
        if is_new && window < Limits::of(&self.entry, None).window {
            let remedy =
                if self.entry.provider == Provider::Ollama { ollama::REMEDY } else { "raise its limit" };
            tracing::warn!(
                model = self.entry.name,
                "its server takes only {window} tokens, so that is used as context_window; for more, {remedy}"
            );
        }
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Open models whose chat template may write the opening tag of their reasoning itself.
fn may_omit_opening_tag(entry: &ModelEntry) -> bool {
    let name = entry.model.to_lowercase();
    ["think", "-r1", "qwq", "qwen3", "glm", "minimax", "nemotron"].iter().any(|part| name.contains(part))
}
