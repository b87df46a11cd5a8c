//! One attempt at one entry of `model_list`.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::dialect::{Dialect, Format};
use super::sse::{Event, Events};
use super::wire::{self, Draft, Encoded, Reader};
use super::{
    Answer, Fault, FaultKind, OnText, Request, TOKENS_PER_IMAGE, anthropic, chat_completions, fault,
    responses,
};
use crate::config::{ModelEntry, Provider, Secret};
use crate::history::Entry;
use crate::{client, metrics};

const SILENCE: Duration = Duration::from_secs(120);
/// A model on a small machine reads a long prompt for minutes before it says anything, and a hosted one
/// may send only keep-alives while it thinks.
const LONG_SILENCE: Duration = Duration::from_secs(600);
/// After a complete answer, how long its usage is waited for.
const AWAIT_USAGE: Duration = Duration::from_secs(2);
/// After the last event, how long the stream's end is waited for, which lets the connection be used again.
const AWAIT_END: Duration = Duration::from_millis(100);
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_ERROR_BYTES: usize = 16 << 10;
const MAX_DIALECTS: usize = 6;
const NO_STREAM: &str = "it did not answer with a stream of events; is its api_base right?";

static CLIENT: LazyLock<Result<reqwest::Client, String>> =
    LazyLock::new(|| client::builder().build().map_err(client::describe));

pub(super) struct Endpoint {
    entry: ModelEntry,
    temperature: Option<f64>,
    dialect: Mutex<Dialect>,
}

/// Proves an entry's address, key and model with one short request.
pub(crate) async fn check(entry: &ModelEntry) -> Result<(), Fault> {
    let history = [Entry::User { text: "Say OK.".into(), images: Vec::new() }];
    let request = Request {
        system: "Be brief.",
        tools: &[],
        history: &history,
        images: &HashMap::new(),
        max_tokens: 16,
    };
    Endpoint::new(entry.clone(), None).ask(request, &|_| ()).await.map(drop)
}

impl Endpoint {
    pub(super) fn new(entry: ModelEntry, temperature: Option<f64>) -> Self {
        Self { dialect: Mutex::new(Dialect::guess(&entry)), entry, temperature }
    }

    pub(super) async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault> {
        let known = || self.dialect.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut dialect, mut tried) = (*known(), Vec::new());
        loop {
            metrics::MODEL_REQUESTS.add(1);
            let fault = match self.exchange(request, dialect, on_text).await {
                Ok(answer) => {
                    *known() = Dialect { images: true, reasoning: true, ..dialect };
                    return Ok(answer);
                }
                Err(fault) => fault,
            };
            metrics::MODEL_FAILURES.add(1);
            on_text("");
            tried.push(dialect);
            match dialect.after(&fault).find(|next| tried.len() < MAX_DIALECTS && !tried.contains(next)) {
                Some(next) => dialect = next,
                None => return Err(fault),
            }
            tracing::info!(model = self.entry.name, "trying another form of the request after {fault}");
        }
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        dialect: Dialect,
        on_text: OnText<'_>,
    ) -> Result<Answer, Fault> {
        let (family, encode): (_, fn(&Draft<'_>) -> Encoded) = match dialect.format {
            Format::Anthropic => ("messages", anthropic::encode),
            Format::Responses => ("responses", responses::encode),
            Format::ChatCompletions | Format::ChatCompletionsWithoutReasoning => {
                ("chat", chat_completions::encode)
            }
        };
        // The address may hold a password, and the origin is stored.
        let origin =
            format!("{family}:{}:{}", self.entry.provider.prefix(), wire::short_hash(&self.entry.api_base));
        let temperature = self.temperature.filter(|_| dialect.temperature);
        let draft = Draft { request, entry: &self.entry, dialect, temperature, origin: &origin };
        let Encoded { path, body, mut reader } = encode(&draft);
        let body = body.map_err(|error| Fault::new(FaultKind::Rejected, error.to_string()))?;
        let sent_bytes = body.len();

        let response = self.post(path, body).await?;
        let mut answer = self.read(response, reader.as_mut(), on_text).await?;
        answer.reasoning = reader.finish(&mut answer).and_then(|data| wire::seal(&origin, &data));
        if answer.tokens == 0 {
            // The caps must hold also where a server reports no usage.
            answer.tokens = estimate_tokens(&draft, sent_bytes, &answer);
        }
        answer.text = wire::without_thinking(&answer.text).to_owned();
        metrics::MODEL_TOKENS.add(answer.tokens);
        Ok(answer)
    }

    async fn post(&self, path: &str, body: Vec<u8>) -> Result<reqwest::Response, Fault> {
        let client = CLIENT.as_ref().map_err(Fault::passing)?;
        let mut request = client
            .post(format!("{}{path}{}", self.entry.api_base, self.entry.query.expose()))
            .header("content-type", "application/json");
        let anthropic = self.entry.provider == Provider::Anthropic;
        if anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = self.entry.api_key.as_ref().map(Secret::expose) {
            request = if anthropic { request.header("x-api-key", key) } else { request.bearer_auth(key) };
        }
        let response = self.in_time(request.body(body).send()).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, retry_after) = (response.status().as_u16(), fault::retry_after(response.headers()));
        let (body, _) =
            self.in_time(client::read_capped(response, MAX_ERROR_BYTES)).await.unwrap_or_default();
        Err(Fault::reported(Some(status), retry_after, &String::from_utf8_lossy(&body)))
    }

    async fn read(
        &self,
        response: reqwest::Response,
        reader: &mut dyn Reader,
        on_text: OnText<'_>,
    ) -> Result<Answer, Fault> {
        let content_type = response.headers().get("content-type");
        if !content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json")) {
            return self.read_stream(response, reader, on_text).await;
        }
        // A server that does not stream.
        let mut answer = Answer::default();
        let (body, _) = self.in_time(client::read_capped(response, MAX_TEXT_BYTES)).await?;
        let complete = reader.event(&String::from_utf8_lossy(&body), &mut answer)?;
        if complete { Ok(answer) } else { Err(Fault::passing(NO_STREAM)) }
    }

    async fn read_stream(
        &self,
        mut response: reqwest::Response,
        reader: &mut dyn Reader,
        on_text: OnText<'_>,
    ) -> Result<Answer, Fault> {
        let (mut answer, mut events, mut received) = (Answer::default(), Events::default(), 0);
        let (mut began, mut complete, mut deadline) = (false, false, Instant::now() + LONG_SILENCE);
        loop {
            let chunk = match timeout_at(deadline, self.in_time(response.chunk())).await {
                Ok(Ok(chunk)) => chunk,
                _ if complete => None,
                Ok(Err(fault)) => return Err(fault),
                Err(_) => return Err(Fault::passing("it sent nothing but keep-alives")),
            };
            // The last event may lack its blank line.
            let bytes = chunk.as_deref().unwrap_or(b"\n\n");
            for Event { data, is_error } in events.feed(bytes) {
                began = true;
                if data == "[DONE]" {
                    (complete, deadline) = (true, Instant::now() + AWAIT_END);
                    continue;
                }
                let read = match is_error {
                    true => Err(Fault::reported(None, None, &data)),
                    false => reader.event(&data, &mut answer),
                };
                // Nothing that follows a complete answer spoils it.
                complete = complete || read?;
                deadline = Instant::now() + if complete { AWAIT_USAGE } else { LONG_SILENCE };
            }
            received += bytes.len();
            match chunk {
                None if complete => return Ok(answer),
                None => return Err(Fault::passing(if began { "its answer broke off" } else { NO_STREAM })),
                Some(_) if received > MAX_STREAM_BYTES || answer.text.len() > MAX_TEXT_BYTES => {
                    return Err(Fault::new(FaultKind::Rejected, "its answer does not end".into()));
                }
                Some(_) => on_text(wire::without_thinking(&answer.text)),
            }
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = reqwest::Result<T>>) -> Result<T, Fault> {
        let local = matches!(self.entry.provider, Provider::Ollama | Provider::LlamaCpp);
        let silence = if local { LONG_SILENCE } else { SILENCE };
        match timeout(silence, work).await {
            Ok(result) => result.map_err(|error| {
                Fault::passing(format!("the connection failed: {}", client::describe(error)))
            }),
            Err(_) => Err(Fault::passing(format!("it was silent for {} s", silence.as_secs()))),
        }
    }
}

/// Four bytes make a token, but for those of images.
fn estimate_tokens(draft: &Draft<'_>, sent_bytes: usize, answer: &Answer) -> u64 {
    let images = draft.request.history.iter().flat_map(|entry| draft.user_content(entry).1);
    let sizes: Vec<_> = images.map(|image| image.base64.len()).collect();
    let arguments: usize = answer.calls.iter().map(|call| call.arguments.len()).sum();
    let bytes = sent_bytes.saturating_sub(sizes.iter().sum()) + answer.text.len() + arguments;
    (bytes.div_ceil(4) + sizes.len() * TOKENS_PER_IMAGE) as u64
}
