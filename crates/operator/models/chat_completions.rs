//! OpenAI's Chat Completions, as it and its many imitators speak it.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::dialect::{Dialect, Format};
use super::images::Placeholder;
use super::wire::{self, Draft, Encoded, Growth, Progress, Reader};
use super::{Answer, Fault, Usage};
use crate::history::{Call, Entry};

type Fields = Map<String, Value>;

static NOTED: LazyLock<Entry> = LazyLock::new(|| Entry::said("Noted."));

/// The fields of a message and of its calls that we do not read, but send back.
#[derive(Default, Serialize, Deserialize)]
struct Opaque {
    message: Fields,
    calls: Vec<Fields>,
    /// Mistral's thinking, which is a part of the content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    thinking: Vec<Fields>,
}

// These borrow from the history, so that a request copies it once.

#[derive(Serialize)]
struct Body<'a> {
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Typed<Declaration<'a>>>,
    #[serde(flatten)]
    options: Value,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Typed<Invocation<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    #[serde(flatten)]
    opaque: Fields,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Typed<T> {
    function: T,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Serialize)]
struct Declaration<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(super) fn encode(draft: &Draft<'_>) -> Encoded {
    let Draft { request, dialect, .. } = draft;
    let mut options = json!({"model": draft.entry.model, "stream": true});
    options[if dialect.new_cap_name { "max_completion_tokens" } else { "max_tokens" }] =
        draft.max_tokens.into();
    if dialect.stream_options {
        options["stream_options"] = json!({"include_usage": true});
    }
    if let Some(temperature) = draft.temperature() {
        options["temperature"] = temperature.into();
    }
    if dialect.format == Format::ChatCompletionsWithoutReasoning {
        options["reasoning_effort"] = "none".into();
    } else if let Some(effort) = draft.effort() {
        options["reasoning_effort"] = effort.into();
    }
    let system =
        Message { role: "system", content: Some(Content::Text(request.system.into())), ..Message::default() };
    let tools = request.tools.iter().map(|tool| Typed {
        function: Declaration { name: tool.name, description: tool.description, parameters: tool.parameters },
        rest: Fields::new(),
    });
    let mut messages = vec![system];
    let is_result = |entry: &Entry| matches!(entry, Entry::Tool { .. });
    for entries in request.history.chunk_by(|a, b| is_result(a) && is_result(b)) {
        messages.extend(entries.iter().map(|entry| message(draft, entry)));
        match entries[0] {
            // Many chat templates refuse two user messages in a row.
            Entry::Summary { .. } => messages.push(message(draft, &NOTED)),
            // In this format a result is only text, and nothing may come between the results of one answer.
            Entry::Tool { .. } => {
                let images: Vec<_> = entries.iter().flat_map(|entry| draft.user_content(entry).1).collect();
                if !images.is_empty() {
                    if dialect.strict_roles {
                        messages.push(message(draft, &NOTED));
                    }
                    messages
                        .push(user_message("[The images that those calls read, in order.]".into(), &images));
                }
            }
            Entry::User { .. } | Entry::Assistant { .. } => {}
        }
    }
    let body = serde_json::to_string(&Body { messages, tools: tools.collect(), options });
    Encoded { path: "/chat/completions", body, reader: Box::<Stream>::default() }
}

fn user_message<'a>(text: Cow<'a, str>, images: &[Placeholder]) -> Message<'a> {
    let content = if images.is_empty() {
        Content::Text(text)
    } else {
        let images =
            images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        Content::Parts(std::iter::once(json!({"type": "text", "text": text})).chain(images).collect())
    };
    Message { role: "user", content: Some(content), ..Message::default() }
}

fn message<'a>(draft: &Draft<'a>, entry: &'a Entry) -> Message<'a> {
    let text = Some(Content::Text(entry.text().into()));
    match entry {
        Entry::Summary { .. } | Entry::User { .. } => {
            let (text, images) = draft.user_content(entry);
            user_message(text, &images)
        }
        Entry::Tool { call_id: id, .. } => Message {
            role: "tool",
            content: Some(Content::Text(draft.user_content(entry).0)),
            tool_call_id: Some(call_id(draft, id)),
            ..Message::default()
        },
        Entry::Assistant { calls, .. } => {
            let mut opaque: Opaque = draft.reasoning(entry).unwrap_or_default();
            opaque.fill_in(draft.dialect, calls.len());
            let mut extras = opaque.calls.into_iter();
            let tool_calls = calls.iter().map(|call| {
                let mut rest = extras.next().unwrap_or_default();
                rest.insert("id".into(), call_id(draft, &call.id).into());
                let arguments = wire::valid_arguments(&call.arguments);
                Typed { function: Invocation { name: wire::valid_name(&call.name), arguments }, rest }
            });
            let content = if opaque.thinking.is_empty() {
                text.filter(|_| calls.is_empty() || !entry.text().is_empty())
            } else {
                let text = (!entry.text().is_empty()).then(|| json!({"type": "text", "text": entry.text()}));
                Some(Content::Parts(opaque.thinking.into_iter().map(Value::Object).chain(text).collect()))
            };
            Message {
                role: "assistant",
                content,
                tool_calls: tool_calls.collect(),
                tool_call_id: None,
                opaque: opaque.message,
            }
        }
    }
}

fn call_id<'a>(draft: &Draft<'_>, id: &'a str) -> Cow<'a, str> {
    let nine_plain = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if draft.dialect.short_ids && !nine_plain { wire::short_hash(id).into() } else { id.into() }
}

impl Opaque {
    /// Adds what a server accepts in place of the reasoning it demands, for an answer that another model gave.
    fn fill_in(&mut self, dialect: Dialect, calls: usize) {
        if dialect.demands_reasoning {
            self.message.entry("reasoning_content").or_insert("".into());
        }
        if dialect.demands_signature && self.calls.iter().all(Fields::is_empty) {
            let signature = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
            self.calls = vec![Fields::from_iter([("extra_content".into(), signature)]); calls];
        }
    }
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    #[serde(default)]
    usage: Value,
    error: Option<IgnoredAny>,
    /// vLLM marks an error with this alone.
    object: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In place of `delta` where the server does not stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    #[serde(default)]
    content: Value,
    #[serde(default)]
    refusal: Value,
    tool_calls: Option<Vec<CallDelta>>,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    #[serde(default)]
    function: Value,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Default)]
pub(super) struct Stream {
    opaque: Opaque,
    /// The stream's index of each call.
    indexes: Vec<Option<i64>>,
}

impl Reader for Stream {
    fn event(&mut self, data: &str, answer: &mut Answer) -> Result<Progress, Fault> {
        // Gemini wraps an error in an array.
        let chunk: Option<Chunk> = if data.starts_with('[') { None } else { wire::parse(data)? };
        let Some(chunk) =
            chunk.filter(|chunk| chunk.error.is_none() && chunk.object.as_deref() != Some("error"))
        else {
            return Err(Fault::reported(None, None, data));
        };
        if let Some(usage) = usage(&chunk.usage).filter(|usage| usage.total() >= answer.usage.total()) {
            answer.usage = usage;
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(Progress::Added(Growth::default()));
        };
        let delta = choice.delta.or(choice.message);
        let added = delta.map_or(Ok(Growth::default()), |delta| self.add(delta, answer))?;
        match choice.finish_reason.as_deref().unwrap_or_default() {
            "" => return Ok(Progress::Added(added)),
            reason @ ("error" | "abort" | "aborted" | "insufficient_system_resource") => {
                return Err(Fault::passing(format!("it gave up on its answer ({reason})")));
            }
            "length" | "model_length" | "content_filter" => answer.cut_off = true,
            _ => {}
        }
        Ok(Progress::Complete)
    }

    fn finish(self: Box<Self>, _: &mut Answer) -> Option<Value> {
        let Opaque { message, calls, thinking } = &self.opaque;
        let empty = message.is_empty() && thinking.is_empty() && calls.iter().all(Fields::is_empty);
        (!empty).then(|| json!(self.opaque))
    }
}

fn usage(report: &Value) -> Option<Usage> {
    let count = |name| wire::sum(report, &[name]);
    let prompt = count("prompt_tokens");
    let cached =
        wire::sum(&report["prompt_tokens_details"], &["cached_tokens"]).max(count("prompt_cache_hit_tokens"));
    // Gemini counts its thinking in the total alone.
    let output = count("completion_tokens").max(count("total_tokens").saturating_sub(prompt));
    report.is_object().then(|| Usage::with_prompt(prompt, cached, output))
}

impl Stream {
    fn add(&mut self, delta: Delta, answer: &mut Answer) -> Result<Growth, Fault> {
        let mut added = Growth::of([&delta.content, &delta.refusal]);
        answer.text.extend(delta.content.as_str().into_iter().chain(delta.refusal.as_str()));
        // Mistral sends a list of parts, its thinking among them.
        for part in delta.content.as_array().into_iter().flatten().filter_map(Value::as_object) {
            match part.get("type").and_then(Value::as_str) {
                Some("thinking") => self.add_thinking(part),
                _ => answer.text.extend(part.get("text").and_then(Value::as_str)),
            }
        }
        for (name, value) in delta.rest {
            if ["reasoning", "thinking", "thought", "signature", "extra_content"]
                .iter()
                .any(|word| name.contains(word))
            {
                added.add(&value);
                join(&mut self.opaque.message, name, value);
            }
        }
        for call in delta.tool_calls.into_iter().flatten() {
            added.add(&call.function["arguments"]);
            self.add_call(call, &mut answer.calls);
            wire::limit_calls(answer.calls.len())?;
        }
        Ok(added)
    }

    /// A signature ends a part, and the pieces before it belong together.
    fn add_thinking(&mut self, piece: &Fields) {
        let is_unsigned = |part: &&mut Fields| part.get("signature").is_none_or(Value::is_null);
        let Some(part) = self.opaque.thinking.last_mut().filter(is_unsigned) else {
            return self.opaque.thinking.push(piece.clone());
        };
        for (name, value) in piece.iter().filter(|(name, _)| *name != "type") {
            join(part, name.clone(), value.clone());
        }
    }

    fn add_call(&mut self, mut delta: CallDelta, calls: &mut Vec<Call>) {
        let (id, name) = (delta.id.unwrap_or_default(), delta.function["name"].as_str().unwrap_or_default());
        // Gemini may give every call the same index, or none, and no id.
        let continues = |call: &Call| match id.is_empty() || call.id.is_empty() {
            true => name.is_empty() || !wire::is_object(&call.arguments),
            false => id == call.id || name.is_empty(),
        };
        let known = self.indexes.iter().rposition(|index| delta.index.is_none() || *index == delta.index);
        let at = known.filter(|&at| continues(&calls[at])).unwrap_or_else(|| {
            self.indexes.push(delta.index);
            self.opaque.calls.push(Fields::new());
            calls.push(Call::default());
            calls.len() - 1
        });
        let call = &mut calls[at];
        if call.id.is_empty() {
            call.id = id;
        }
        // Some servers send the name in pieces, and others repeat it.
        if call.name != name {
            call.name.push_str(name);
        }
        match &delta.function["arguments"] {
            Value::String(piece) => call.arguments.push_str(piece),
            Value::Null => {}
            whole => call.arguments = whole.to_string(),
        }
        delta.rest.retain(|name, value| name != "type" && !value.is_null());
        self.opaque.calls[at].append(&mut delta.rest);
    }
}

/// Adds the next piece of a streamed field.
fn join(fields: &mut Fields, name: String, piece: Value) {
    match (fields.get_mut(&name), piece) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
        (Some(Value::Array(items)), Value::Array(more)) => {
            more.into_iter().for_each(|item| join_detail(items, item))
        }
        (_, piece) => drop(fields.insert(name, piece)),
    }
}

/// OpenRouter streams one signed block of `reasoning_details` as many items, and Mistral its thinking.
fn join_detail(items: &mut Vec<Value>, item: Value) {
    let same_block = |last: &&mut Value| {
        (item["type"] == "reasoning.text" || item["type"] == "text")
            && last["type"] == item["type"]
            && last["index"] == item["index"]
    };
    match (items.last_mut().filter(same_block), item) {
        (Some(Value::Object(block)), Value::Object(pieces)) => pieces
            .into_iter()
            .filter(|(name, _)| name == "text" || name == "signature")
            .for_each(|(name, piece)| join(block, name, piece)),
        (_, item) => items.push(item),
    }
}
