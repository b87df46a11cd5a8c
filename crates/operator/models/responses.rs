//! OpenAI's Responses API, the only one on which its newer models reason and use tools at once.

use serde_json::{Value, json};

use super::images::Placeholder;
use super::wire::{self, Draft, Encoded, Growth, Progress, Reader};
use super::{Answer, Fault, Usage};
use crate::history::{Call, Entry};

pub(super) fn encode(draft: &Draft<'_>) -> Encoded {
    let request = &draft.request;
    let mut body = json!({
        "model": draft.entry.model,
        "instructions": request.system,
        "max_output_tokens": draft.max_tokens.max(16),
        "stream": true,
        // The history is ours, so the reasoning has to come along, encrypted.
        "store": false,
        "include": ["reasoning.encrypted_content"],
    });
    body["input"] = request.history.iter().flat_map(|entry| items(draft, entry)).collect();
    if !request.tools.is_empty() {
        // Strict mode, the default here, would make every optional parameter a required one.
        let tools = request.tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description,
                   "parameters": tool.parameters, "strict": false})
        });
        body["tools"] = tools.collect();
    }
    if let Some(temperature) = draft.temperature() {
        body["temperature"] = temperature.into();
    }
    if let Some(effort) = draft.effort() {
        body["reasoning"] = json!({"effort": effort});
    }
    Encoded { path: "/responses", body: serde_json::to_string(&body), reader: Box::<Stream>::default() }
}

fn content(text: &str, images: &[Placeholder]) -> Value {
    let images = images.iter().map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
    std::iter::once(json!({"type": "input_text", "text": text})).chain(images).collect()
}

fn items<'a>(draft: &Draft<'a>, entry: &'a Entry) -> Vec<Value> {
    match entry {
        Entry::Summary { .. } | Entry::User { .. } => {
            let (text, images) = draft.user_content(entry);
            vec![json!({"role": "user", "content": content(&text, &images)})]
        }
        Entry::Tool { call_id, .. } => {
            let (text, images) = draft.user_content(entry);
            let output = if images.is_empty() { text.into() } else { content(&text, &images) };
            vec![
                json!({"type": "function_call_output", "call_id": wire::valid_name(call_id), "output": output}),
            ]
        }
        Entry::Assistant { text, calls, .. } => {
            // A reasoning item must be followed by the very items that followed it.
            let as_received = draft.reasoning::<Vec<Value>>(entry).filter(|items| {
                let ids =
                    items.iter().filter(|item| item["type"] == "function_call").map(|item| &item["call_id"]);
                ids.eq(calls.iter().map(|call| &call.id))
            });
            as_received.unwrap_or_else(|| {
                let text = (!text.is_empty()).then(|| json!({"role": "assistant", "content": text}));
                let calls = calls.iter().map(|call| {
                    json!({"type": "function_call", "call_id": wire::valid_name(&call.id),
                           "name": wire::valid_name(&call.name), "arguments": wire::valid_arguments(&call.arguments)})
                });
                text.into_iter().chain(calls).collect()
            })
        }
    }
}

#[derive(Default)]
pub(super) struct Stream {
    items: Vec<Value>,
    calls: usize,
}

impl Reader for Stream {
    fn event(&mut self, data: &str, answer: &mut Answer) -> Result<Progress, Fault> {
        let event: Value = wire::parse(data)?;
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(Fault::reported(None, None, data)),
            "response.failed" => {
                return Err(Fault::reported(None, None, &event["response"]["error"].to_string()));
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                answer.text.extend(event["delta"].as_str())
            }
            "response.output_item.done" => {
                self.calls += usize::from(event["item"]["type"] == "function_call");
                wire::limit_calls(self.calls)?;
                self.items.push(event["item"].clone());
            }
            end @ ("response.completed" | "response.incomplete") => {
                let report = &event["response"]["usage"];
                let cached = wire::sum(&report["input_tokens_details"], &["cached_tokens"]);
                let [prompt, output] =
                    ["input_tokens", "output_tokens"].map(|name| wire::sum(report, &[name]));
                answer.usage = Usage::with_prompt(prompt, cached, output);
                answer.cut_off = end == "response.incomplete";
                return Ok(Progress::Complete);
            }
            _ => {}
        }
        Ok(Progress::Added(Growth::of([&event["delta"], &event["item"]])))
    }

    fn finish(mut self: Box<Self>, answer: &mut Answer) -> Option<Value> {
        for item in self.items.iter_mut().filter(|item| item["type"] == "function_call") {
            let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
            let call = Call { id: field("call_id"), name: field("name"), arguments: field("arguments") };
            item["name"] = wire::valid_name(&call.name).into();
            item["arguments"] = wire::valid_arguments(&call.arguments).into();
            answer.calls.push(call);
        }
        // A message's phase tells the model which of its words were final.
        let opaque = |item: &Value| item["type"] == "reasoning" || item["phase"].is_string();
        self.items.iter().any(opaque).then(|| self.items.into())
    }
}
