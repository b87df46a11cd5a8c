//! Requests in three wire formats, read into one shape and checked.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    /// OpenAI Chat Completions
    Chat,
    /// OpenAI Responses
    Responses,
    /// Anthropic Messages
    Anthropic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    #[default]
    User,
    Assistant,
    Tool,
}

/// One message of the history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub(crate) role: Role,
    pub(crate) text: String,
    pub(crate) images: usize,
    /// The ids of its calls.
    pub(crate) calls: Vec<String>,
    /// The id of the call whose result this is.
    pub(crate) answers: Option<String>,
    /// Of its thinking blocks.
    signatures: Vec<String>,
}

pub(crate) struct Request {
    pub(crate) api: Api,
    pub(crate) at: Instant,
    pub(crate) headers: HeaderMap,
    pub(crate) query: Option<String>,
    /// The body as it was sent.
    pub(crate) raw: String,
    pub(crate) body: Value,
    pub(crate) system: String,
    pub(crate) entries: Vec<Entry>,
    /// The names of the tools on offer.
    pub(crate) tools: Vec<String>,
    /// The script that the current turn names, and the entry that does so.
    pub(super) job: Option<(usize, usize)>,
    flaws: Vec<&'static str>,
}

impl Request {
    pub(super) fn read(api: Api, headers: HeaderMap, query: Option<&str>, bytes: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let name = |tool: &Value| text(&tool.get("function").unwrap_or(tool)["name"]);
        let mut request = Self {
            api,
            at: Instant::now(),
            headers,
            query: query.map(String::from),
            raw: String::from_utf8_lossy(bytes).into_owned(),
            body: Value::Null,
            system: text(&body["system"]) + &text(&body["instructions"]),
            entries: Vec::new(),
            tools: items(&body["tools"]).iter().map(name).collect(),
            job: None,
            flaws: Vec::new(),
        };
        match api {
            Api::Chat => items(&body["messages"]).iter().for_each(|message| request.add_chat(message)),
            Api::Responses => items(&body["input"]).iter().for_each(|item| request.add_item(item)),
            Api::Anthropic => items(&body["messages"]).iter().for_each(|message| request.add_blocks(message)),
        }
        let turn = request.entries.iter().enumerate().rev();
        request.job = turn
            .take_while(|(_, entry)| entry.role != Role::Assistant || !entry.calls.is_empty())
            .filter(|(_, entry)| entry.role == Role::User)
            .find_map(|(index, entry)| Some((super::newest_job(&entry.text)?, index)));
        Self { body, ..request }
    }

    pub(crate) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or("")
    }

    /// What the stand-in reports as used for input.
    pub(crate) fn tokens(&self) -> usize {
        self.raw.len() / 4
    }

    pub(crate) fn output_cap(&self) -> usize {
        let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        names.iter().find_map(|name| self.body[name].as_u64()).unwrap_or(0) as usize
    }

    /// The last thing that a person said.
    pub(crate) fn last_message(&self) -> &str {
        self.entries.iter().rfind(|entry| entry.role == Role::User).map_or("", |entry| &entry.text)
    }

    pub(super) fn is_for(&self, job: &str) -> bool {
        !self.tools.is_empty() && self.job.map(|(index, _)| index) == super::newest_job(job)
    }

    /// Binds a thinking block to everything before the entry at `index`.
    pub(super) fn signature(&self, index: usize) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.system, &self.tools).hash(&mut hasher);
        for entry in &self.entries[..index] {
            (&entry.text, &entry.calls).hash(&mut hasher);
        }
        format!("sealed{:x}", hasher.finish())
    }

    fn require(&mut self, holds: bool, flaw: &'static str) {
        if !holds {
            self.flaws.push(flaw);
        }
    }

    fn add_chat(&mut self, message: &Value) {
        let mut entry = entry(&message["role"], &message["content"]);
        for call in items(&message["tool_calls"]) {
            self.require(call["function"]["arguments"].is_string(), "arguments are not a string");
            entry.calls.push(text(&call["id"]));
        }
        self.require(
            message["tool_calls"].as_array().is_none_or(|calls| !calls.is_empty()),
            "empty tool_calls",
        );
        self.require(!message["content"].is_null() || !entry.calls.is_empty(), "a message has no content");
        match message["role"].as_str() {
            Some("system" | "developer") => self.system += &entry.text,
            Some("user" | "assistant") => self.entries.push(entry),
            Some("tool") => self.entries.push(result(&message["tool_call_id"], &message["content"])),
            _ => self.flaws.push("unknown role"),
        }
    }

    fn add_item(&mut self, item: &Value) {
        match item["type"].as_str().unwrap_or("message") {
            "message" => self.add_chat(item),
            "function_call" => {
                if self.entries.last().is_none_or(|last| last.role != Role::Assistant) {
                    self.entries.push(Entry { role: Role::Assistant, ..Entry::default() });
                }
                self.entries.last_mut().unwrap().calls.push(text(&item["call_id"]));
            }
            "function_call_output" => self.entries.push(result(&item["call_id"], &item["output"])),
            "reasoning" => {
                self.require(item["encrypted_content"].is_string(), "reasoning that was not stored")
            }
            _ => self.flaws.push("unknown type of item"),
        }
    }

    fn add_blocks(&mut self, message: &Value) {
        let (role, content) = (&message["role"], &message["content"]);
        self.require(role == "user" || role == "assistant", "unknown role");
        self.require(!text(content).trim().is_empty() || !items(content).is_empty(), "a message is empty");
        let mut entry = entry(role, content);
        let results = items(content).iter().take_while(|block| block["type"] == "tool_result").count();
        for (index, block) in items(content).iter().enumerate() {
            match block["type"].as_str().unwrap_or("") {
                "tool_result" if index < results => {
                    self.entries.push(result(&block["tool_use_id"], &block["content"]))
                }
                "tool_use" => {
                    self.require(block["input"].is_object(), "a tool's input is not an object");
                    self.require(is_name(&text(&block["id"])), "a bad tool_use id");
                    entry.calls.push(text(&block["id"]));
                }
                "text" => self.require(!text(&block["text"]).trim().is_empty(), "a text block is blank"),
                "thinking" => entry.signatures.push(text(&block["signature"])),
                "image" | "redacted_thinking" => {}
                _ => self.flaws.push("an unknown or misplaced block"),
            }
        }
        if results == 0 || results < items(content).len() {
            self.entries.push(entry);
        }
    }

    /// `Err` is why a real provider would answer 400.
    pub(super) fn check(&self) -> Result<(), String> {
        let anthropic = self.api == Api::Anthropic;
        let role = |entry: Option<&Entry>| entry.map(|entry| entry.role);
        let rules = [
            (!self.model().is_empty() && !self.entries.is_empty(), "model and messages are required"),
            (self.body["stream"] == true, "the stand-in only streams"),
            (self.tools.iter().all(|name| is_name(name)), "a tool has a bad name"),
            (role(self.entries.last()) != Some(Role::Assistant), "the model spoke last"),
            (!anthropic || role(self.entries.first()) == Some(Role::User), "the model spoke first"),
            (!anthropic || self.headers.contains_key("anthropic-version"), "anthropic-version is required"),
            (!anthropic || self.body["max_tokens"].is_u64(), "max_tokens is required"),
            (self.thinking_is_bound(), "something changed before a thinking block"),
        ];
        match self.flaws.first().or(rules.iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)) {
            Some(rule) => Err((*rule).into()),
            None => self.check_pairs(),
        }
    }

    fn thinking_is_bound(&self) -> bool {
        let bound = |(index, entry): (usize, &Entry)| {
            entry.signatures.iter().all(|seal| *seal == self.signature(index))
        };
        self.body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block"
            || self.entries.iter().enumerate().all(bound)
    }

    /// Each call has one result, before anything else is said.
    fn check_pairs(&self) -> Result<(), String> {
        let (mut seen, mut waiting) = (HashSet::new(), HashSet::new());
        for entry in self.entries.iter().chain([&Entry::default()]) {
            match &entry.answers {
                Some(id) if !waiting.remove(id) => return Err(format!("the result for {id} has no call")),
                None if !waiting.is_empty() => return Err(format!("the calls {waiting:?} have no result")),
                _ => waiting.extend(&entry.calls),
            }
            if let Some(id) = entry.calls.iter().find(|id| !seen.insert(*id)) {
                return Err(format!("the call id {id} is used twice"));
            }
        }
        Ok(())
    }
}

fn entry(role: &Value, content: &Value) -> Entry {
    let is_image = |part: &&Value| part["type"].as_str().is_some_and(|kind| kind.contains("image"));
    Entry {
        role: if role == "assistant" { Role::Assistant } else { Role::User },
        text: text(content),
        images: items(content).iter().filter(is_image).count(),
        ..Entry::default()
    }
}

fn result(id: &Value, content: &Value) -> Entry {
    Entry { role: Role::Tool, answers: Some(text(id)), ..entry(&Value::Null, content) }
}

/// Content is a string or a list of parts.
fn text(content: &Value) -> String {
    let parts =
        || items(content).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
    content.as_str().map_or_else(parts, str::to_owned)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
