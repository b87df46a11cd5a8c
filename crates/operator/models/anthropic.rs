//! Anthropic's Messages API.

use std::borrow::Cow;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::images::Placeholder;
use super::wire::{self, Draft, Encoded, Growth, Progress, Reader};
use super::{Answer, Fault};
use crate::history::{Call, Entry};

/// An answer that held thinking. Its signature covers everything before it, so it goes back only
/// while that is unchanged: a compaction or an edited instruction file would make it a 400.
#[derive(Serialize, Deserialize)]
struct Signed {
    prefix: String,
    blocks: Vec<Value>,
}

pub(super) fn encode(draft: &Draft<'_>) -> Encoded {
    let request = &draft.request;
    let tools = request.tools.iter();
    let tools: Value = tools
        .map(|t| json!({"name": t.name, "description": t.description, "input_schema": t.parameters}))
        .collect();
    let mut prefix = Context::new(&SHA256);
    prefix.update(request.system.as_bytes());
    prefix.update(tools.to_string().as_bytes());

    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for entry in request.history {
        let (role, mut blocks) = blocks(draft, entry, &prefix);
        for block in &blocks {
            // An image's placeholder differs from one request to the next.
            let stable = match block["content"].as_array().and_then(|parts| parts.last()) {
                Some(text_beside_images) => text_beside_images,
                None if block["type"] == "image" => &block["type"],
                None => block,
            };
            prefix.update(stable.to_string().as_bytes());
        }
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
            _ => turns.push((role, blocks)),
        }
    }
    // The mark at the end caches the whole conversation for the next request.
    let cached = json!({"type": "ephemeral"});
    if let Some(block) = turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()) {
        block["cache_control"] = cached.clone();
    }
    let mut body = json!({
        "model": draft.entry.model,
        "max_tokens": draft.max_tokens,
        "stream": true,
        "system": [{"type": "text", "text": request.system, "cache_control": cached}],
    });
    let message = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = turns.into_iter().map(message).collect();
    if !request.tools.is_empty() {
        body["tools"] = tools;
    }
    if let Some(temperature) = draft.temperature() {
        body["temperature"] = temperature.into();
    }
    match draft.effort() {
        Some("none") => body["thinking"] = json!({"type": "disabled"}),
        Some("minimal") => body["output_config"] = json!({"effort": "low"}),
        Some(effort) => body["output_config"] = json!({"effort": effort}),
        None => {}
    }
    let reader = Stream { prefix: wire::hex(prefix.finish()), ..Stream::default() };
    Encoded { path: "/messages", body: serde_json::to_string(&body), reader: Box::new(reader) }
}

fn content((text, images): (Cow<'_, str>, Vec<Placeholder>)) -> Vec<Value> {
    let images = images.iter().map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}})
    });
    images.chain([json!({"type": "text", "text": text})]).collect()
}

fn blocks<'a>(draft: &Draft<'a>, entry: &'a Entry, prefix: &Context) -> (&'static str, Vec<Value>) {
    match entry {
        Entry::Summary { .. } | Entry::User { .. } => ("user", content(draft.user_content(entry))),
        Entry::Tool { call_id, .. } => {
            let content = match draft.user_content(entry) {
                (text, images) if images.is_empty() => Value::from(text),
                with_images => content(with_images).into(),
            };
            (
                "user",
                vec![
                    json!({"type": "tool_result", "tool_use_id": wire::valid_name(call_id), "content": content}),
                ],
            )
        }
        Entry::Assistant { text, calls, .. } => {
            let signed = draft.reasoning::<Signed>(entry).filter(|signed| {
                let ids = signed
                    .blocks
                    .iter()
                    .filter(|block| block["type"] == "tool_use")
                    .map(|block| &block["id"]);
                ids.eq(calls.iter().map(|call| &call.id))
                    && signed.prefix == wire::hex(prefix.clone().finish())
            });
            let unsigned = || {
                let text = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
                text.into_iter().chain(calls.iter().map(tool_use)).collect()
            };
            ("assistant", signed.map_or_else(unsigned, |signed| signed.blocks))
        }
    }
}

fn tool_use(call: &Call) -> Value {
    let input: Value =
        serde_json::from_str(wire::valid_arguments(&call.arguments)).unwrap_or_else(|_| json!({}));
    json!({"type": "tool_use", "id": wire::valid_name(&call.id), "name": wire::valid_name(&call.name), "input": input})
}

#[derive(Default)]
pub(super) struct Stream {
    prefix: String,
    blocks: Vec<Block>,
    calls: usize,
}

struct Block {
    index: Value,
    fields: serde_json::Map<String, Value>,
    arguments: String,
}

impl Reader for Stream {
    fn event(&mut self, data: &str, answer: &mut Answer) -> Result<Progress, Fault> {
        let event: Value = wire::parse(data)?;
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(Fault::reported(None, None, data)),
            "message_start" => count(&event["message"]["usage"], answer),
            "content_block_start" => {
                self.calls += usize::from(event["content_block"]["type"] == "tool_use");
                wire::limit_calls(self.calls)?;
                let fields = event["content_block"].as_object().cloned().unwrap_or_default();
                answer.text.extend(event["content_block"]["text"].as_str());
                self.blocks.push(Block { index: event["index"].clone(), fields, arguments: String::new() });
            }
            "content_block_delta" => self.extend(&event["index"], &event["delta"], answer),
            "message_delta" => {
                let stop_reason = event["delta"]["stop_reason"].as_str();
                answer.cut_off |=
                    matches!(stop_reason, Some("max_tokens" | "model_context_window_exceeded" | "refusal"));
                count(&event["usage"], answer);
                if stop_reason.is_some() {
                    return Ok(Progress::Complete);
                }
            }
            "message_stop" => return Ok(Progress::Complete),
            _ => {}
        }
        Ok(Progress::Added(Growth::of([&event["content_block"], &event["delta"]])))
    }

    fn finish(self: Box<Self>, answer: &mut Answer) -> Option<Value> {
        let Self { blocks: streamed, prefix, .. } = *self;
        let mut blocks = Vec::new();
        for Block { fields, arguments, .. } in streamed {
            let block = Value::Object(fields);
            let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
            match field("type").as_str() {
                "tool_use" => {
                    let arguments = if arguments.is_empty() { block["input"].to_string() } else { arguments };
                    let call = Call { id: field("id"), name: field("name"), arguments };
                    blocks.push(tool_use(&call));
                    answer.calls.push(call);
                }
                "text" if field("text").trim().is_empty() => {}
                _ => blocks.push(block),
            }
        }
        let thought =
            blocks.iter().any(|block| block["type"] == "thinking" || block["type"] == "redacted_thinking");
        thought.then(|| json!(Signed { prefix, blocks }))
    }
}

/// Each report gives the counts so far, and may leave some out.
fn count(report: &Value, answer: &mut Answer) {
    let usage = &mut answer.usage;
    usage.input = usage.input.max(wire::sum(report, &["input_tokens", "cache_creation_input_tokens"]));
    usage.cached = usage.cached.max(wire::sum(report, &["cache_read_input_tokens"]));
    usage.output = usage.output.max(wire::sum(report, &["output_tokens"]));
}

impl Stream {
    fn extend(&mut self, index: &Value, delta: &Value, answer: &mut Answer) {
        answer.text.extend(delta["text"].as_str());
        let Some(block) = self.blocks.iter_mut().rfind(|block| block.index == *index) else { return };
        block.arguments.extend(delta["partial_json"].as_str());
        for name in ["text", "thinking", "signature"] {
            if let Some(piece) = delta[name].as_str()
                && let Value::String(whole) = block.fields.entry(name).or_insert("".into())
            {
                whole.push_str(piece);
            }
        }
    }
}
