//! A server's tools and their results, in the shapes that models take.

use std::sync::Arc;

use rmcp::model::{self, CallToolResult, ContentBlock, ResourceContents};
use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};

use crate::text::{clip, sha256_hex};
use crate::tools::spec::Spec;
use crate::workspace::{Failure, FailureKind};

/// OpenAI refuses a request with more tools than this.
pub(super) const MAX_TOOLS: usize = 128;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4_000;
const MAX_SCHEMA_BYTES: usize = 32_000;
const MAX_RESULT_BYTES: usize = 100_000;

#[derive(Clone)]
pub(super) struct ListedTool {
    /// As the server knows it.
    pub(super) name: Arc<str>,
    pub(super) spec: Arc<Spec>,
}

impl ListedTool {
    /// For a tool whose plain name another has taken.
    pub(super) fn renamed(self, server: &str) -> Self {
        let Spec { description, parameters, .. } = &*self.spec;
        let name = fingerprinted(server, &self.name);
        let spec = Arc::new(Spec { name, description: description.clone(), parameters: parameters.clone() });
        Self { spec, ..self }
    }
}

pub(super) fn offer(server: &str, listed: &model::Tool) -> Option<ListedTool> {
    let name = Some(plain(server, &listed.name)).filter(|name| name.len() <= MAX_NAME_BYTES);
    let name = name.unwrap_or_else(|| fingerprinted(server, &listed.name));
    let parameters = to_raw_value(&parameters((*listed.input_schema).clone())).ok()?;
    if parameters.get().len() > MAX_SCHEMA_BYTES {
        tracing::warn!("{name} is left out: its schema has more than {MAX_SCHEMA_BYTES} bytes");
        return None;
    }
    let description = listed.description.as_deref().or(listed.title.as_deref()).unwrap_or(&listed.name);
    let description = clip(description, MAX_DESCRIPTION_BYTES).into_owned();
    Some(ListedTool {
        name: listed.name.as_ref().into(),
        spec: Arc::new(Spec { name, description, parameters }),
    })
}

/// What the names of all a server's tools begin with.
pub(super) fn prefix(server: &str) -> String {
    plain(server, "")
}

fn plain(server: &str, tool: &str) -> String {
    format!("mcp_{server}_{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn fingerprinted(server: &str, tool: &str) -> String {
    let suffix = &sha256_hex(&format!("{server}\0{tool}"))[..8];
    let mut name = plain(server, tool);
    name.truncate(MAX_NAME_BYTES - suffix.len() - 1);
    format!("{name}_{suffix}")
}

/// Providers refuse a whole request over one schema that is not a plain object at its top.
fn parameters(mut schema: Map<String, Value>) -> Value {
    let mut properties = Map::new();
    let alternatives = ["allOf", "anyOf", "oneOf"].map(|key| schema.remove(key));
    let parts =
        alternatives.iter().flatten().filter_map(Value::as_array).flatten().filter_map(Value::as_object);
    for part in parts.chain([&schema]) {
        properties.extend(part.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
    }
    schema.retain(|key, value| match key.as_str() {
        "required" => value.is_array(),
        key => !matches!(key, "$schema" | "enum" | "not"),
    });
    schema.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let mut schema = schema.into();
    give_arrays_items(&mut schema);
    schema
}

/// OpenAI refuses an array schema without `items`. The JSON parser has already limited the depth of this recursion.
fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(give_arrays_items),
        Value::Object(fields) => {
            if fields.get("type").is_some_and(|kind| kind == "array") {
                fields.entry("items").or_insert(json!({}));
            }
            fields.values_mut().for_each(give_arrays_items);
        }
        _ => {}
    }
}

pub(super) fn outcome(result: CallToolResult) -> Result<String, Failure> {
    let structured = result.structured_content.filter(|value| !is_repeated_in(&result.content, value));
    let structured = structured.map(|value| value.to_string());
    let mut text = result.content.into_iter().map(describe).chain(structured).collect::<Vec<_>>().join("\n");
    if text.len() > MAX_RESULT_BYTES {
        let note = format!("\n[truncated: the result has {} bytes]", text.len());
        text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES - note.len()));
        text += &note;
    } else if text.is_empty() {
        text = "The tool returned no content.".into();
    }
    if result.is_error == Some(true) { Err(FailureKind::Invalid.because(text)) } else { Ok(text) }
}

/// Many servers send their structured content a second time as text, and the model needs it only once.
fn is_repeated_in(content: &[ContentBlock], structured: &Value) -> bool {
    // The Python SDK wraps a result that is not an object.
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    content.iter().any(|block| {
        let ContentBlock::Text(content) = block else { return false };
        let parsed =
            serde_json::from_str(&content.text).unwrap_or_else(|_| Value::from(content.text.as_str()));
        parsed == *structured || Some(&parsed) == wrapped
    })
}

fn describe(block: ContentBlock) -> String {
    let unseen =
        |what: &str, base64: &str| format!("[{what}, about {} bytes, not shown]", base64.len() / 4 * 3);
    match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => unseen(&format!("image: {}", image.mime_type), &image.data),
        ContentBlock::Audio(audio) => unseen(&format!("audio: {}", audio.mime_type), &audio.data),
        ContentBlock::ResourceLink(link) => format!("[link to the resource {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[resource {uri}]\n{text}"),
            ResourceContents::BlobResourceContents { uri, blob, .. } => {
                unseen(&format!("resource {uri}"), &blob)
            }
            _ => "[a resource of an unknown kind]".into(),
        },
        _ => "[content of an unknown kind]".into(),
    }
}
