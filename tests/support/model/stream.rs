//! One answer as server-sent events, in each wire format.

use std::time::Duration;

use serde_json::{Value, json};

use super::step::Ending;
use super::{Api, OUTPUT_TOKENS, Request, Step};

pub(super) enum Piece {
    Bytes(Vec<u8>),
    Pause(Duration),
    Hold,
    Break,
}

/// `serial` makes the ids of the calls unique.
pub(super) fn pieces(request: &Request, step: &Step, serial: u64) -> Vec<Piece> {
    if step.verbatim {
        let keep_alive = |_| [Piece::Pause(Duration::from_millis(200)), Piece::Bytes(b": alive\n\n".into())];
        let after = (0..if step.held { 3_000 } else { 0 }).flat_map(keep_alive);
        return std::iter::once(Piece::Bytes(step.text.clone().into())).chain(after).collect();
    }
    let mut stream = Stream { request, step, serial, pieces: Vec::new() };
    if step.held && step.pace.is_none() {
        stream.pieces.push(Piece::Hold);
    }
    let closing = match request.api {
        Api::Chat => stream.chat(),
        Api::Responses => stream.responses(),
        Api::Anthropic => stream.anthropic(),
    };
    match step.ending {
        Ending::Whole | Ending::LengthLimit => closing.iter().for_each(|event| stream.send(event)),
        Ending::Broken => stream.pieces.push(Piece::Break),
        Ending::Overloaded => {
            stream.send(
                &json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
            );
        }
    }
    stream.pieces
}

/// Each format's method sends the content and returns the events that would close it.
struct Stream<'a> {
    request: &'a Request,
    step: &'a Step,
    serial: u64,
    pieces: Vec<Piece>,
}

impl<'a> Stream<'a> {
    fn send(&mut self, event: &Value) {
        let mut bytes = match (event.as_str(), event["type"].as_str()) {
            (Some(word), _) => format!("data: {word}\n\n"),
            (_, Some(kind)) if self.request.api != Api::Chat => format!("event: {kind}\ndata: {event}\n\n"),
            _ => format!("data: {event}\n\n"),
        }
        .into_bytes();
        // Networks cut anywhere, also inside a character.
        let rest = bytes.iter().position(|byte| !byte.is_ascii()).map(|start| bytes.split_off(start + 1));
        self.pieces.extend([Some(bytes), rest].into_iter().flatten().map(Piece::Bytes));
    }

    fn send_text(&mut self, event: impl Fn(&str) -> Value) {
        let step = self.step;
        let Some(pause) = step.pace else {
            return halves(&step.text).for_each(|half| self.send(&event(half)));
        };
        let mut words = step.text.split_inclusive(' ').peekable();
        while let Some(word) = words.next() {
            if step.held && words.peek().is_none() {
                self.pieces.push(Piece::Hold);
            }
            self.send(&event(word));
            self.pieces.push(Piece::Pause(pause));
        }
    }

    /// Index, id, name and arguments.
    fn calls(&self) -> Vec<(usize, String, &'a str, &'a str)> {
        let calls = self.step.calls.iter().enumerate();
        calls
            .map(|(n, (name, arguments))| (n, format!("call_{}_{n}", self.serial), &**name, &**arguments))
            .collect()
    }

    fn reason<'r>(&self, [stop, tools, length]: [&'r str; 3]) -> &'r str {
        match self.step.ending {
            Ending::LengthLimit => length,
            _ if self.step.calls.is_empty() => stop,
            _ => tools,
        }
    }

    fn chat(&mut self) -> Vec<Value> {
        let delta = |delta: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
        self.send(&delta(json!({"role": "assistant", "content": ""})));
        if let Some(thought) = &self.step.reasoning {
            self.send(&delta(json!({"reasoning_content": thought})));
        }
        self.send_text(|text| delta(json!({"content": text})));
        for (index, id, name, arguments) in self.calls() {
            let mut head = json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}});
            if self.step.reasoning.is_some() {
                head["extra_content"] = json!({"google": {"thought_signature": format!("sealed-{id}")}});
            }
            self.send(&delta(json!({"tool_calls": [head]})));
            for half in halves(arguments) {
                self.send(&delta(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})));
            }
        }
        let reason = self.reason(["stop", "tool_calls", "length"]);
        let mut closing = vec![json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})];
        if self.request.body["stream_options"]["include_usage"] == true {
            let usage = json!({"prompt_tokens": self.request.tokens(), "completion_tokens": OUTPUT_TOKENS});
            closing.push(json!({"choices": [], "usage": usage}));
        }
        closing.push(json!("[DONE]"));
        closing
    }

    fn responses(&mut self) -> Vec<Value> {
        self.send(&json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}));
        let mut output = Vec::new();
        if self.step.reasoning.is_some() {
            let id = format!("rs_{}", self.serial);
            output.push(json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": format!("sealed-{id}")}));
        }
        if !self.step.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.step.text, "annotations": []}]);
            output.push(json!({"type": "message", "id": format!("msg_{}", self.serial), "role": "assistant", "content": content}));
        }
        for (_, id, name, arguments) in self.calls() {
            output.push(json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments}));
        }
        for (index, item) in output.iter().enumerate() {
            let delta = |kind: &str, text: &str| json!({"type": format!("response.{kind}.delta"), "output_index": index, "item_id": item["id"], "delta": text});
            let mut empty = item.clone();
            empty.as_object_mut().unwrap().retain(|key, _| !key.ends_with("content") && key != "arguments");
            self.send(&json!({"type": "response.output_item.added", "output_index": index, "item": empty}));
            if item["type"] == "message" {
                self.send_text(|text| delta("output_text", text));
            }
            halves(item["arguments"].as_str().unwrap_or(""))
                .for_each(|half| self.send(&delta("function_call_arguments", half)));
            self.send(&json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let status = self.reason(["completed", "completed", "incomplete"]);
        let response = json!({
            "status": status, "output": output,
            "incomplete_details": (status == "incomplete").then(|| json!({"reason": "max_output_tokens"})),
            "usage": {"input_tokens": self.request.tokens(), "output_tokens": OUTPUT_TOKENS},
        });
        vec![json!({"type": format!("response.{status}"), "response": response})]
    }

    fn anthropic(&mut self) -> Vec<Value> {
        let usage = json!({"input_tokens": self.request.tokens(), "output_tokens": 1});
        self.send(&json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}}));
        self.send(&json!({"type": "ping"}));
        // Each block as it starts, and the deltas that fill it.
        let mut blocks = Vec::new();
        if let Some(thought) = &self.step.reasoning {
            let signature = self.request.signature(self.request.entries.len());
            let deltas = vec![
                json!({"type": "thinking_delta", "thinking": thought}),
                json!({"type": "signature_delta", "signature": signature}),
            ];
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
            blocks.push((json!({"type": "redacted_thinking", "data": "sealed-redacted"}), Vec::new()));
        }
        if !self.step.text.is_empty() {
            blocks.push((json!({"type": "text", "text": ""}), Vec::new()));
        }
        for (_, id, name, arguments) in self.calls() {
            let deltas =
                halves(arguments).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            blocks.push((json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.collect()));
        }
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            let event = |delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
            self.send(&json!({"type": "content_block_start", "index": index, "content_block": block}));
            if block["type"] == "text" {
                self.send_text(|text| event(json!({"type": "text_delta", "text": text})));
            }
            deltas.into_iter().for_each(|delta| self.send(&event(delta)));
            self.send(&json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": self.reason(["end_turn", "tool_use", "max_tokens"])});
        let usage = json!({"output_tokens": OUTPUT_TOKENS});
        vec![
            json!({"type": "message_delta", "delta": delta, "usage": usage}),
            json!({"type": "message_stop"}),
        ]
    }
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}
