//! Ollama drops the oldest messages of a prompt that is too long and reports no error, so its window must be asked for.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Fault, http};
use crate::client;
use crate::config::ModelEntry;

pub(super) const REMEDY: &str = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 32768";
/// What Ollama gives a model on most machines.
const USUAL_WINDOW: u32 = 4096;
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: usize = 256 << 10;

/// The window that the entry's model runs with. None leaves the settings in force.
pub(super) async fn window(entry: &ModelEntry) -> Result<Option<u32>, Fault> {
    // A cloud model runs elsewhere, with its full window.
    if entry.model.ends_with("cloud") || entry.api_base.starts_with("https://ollama.com/") {
        return Ok(None);
    }
    let mut running = call(entry, Method::GET, "/api/ps", None, LIST_TIMEOUT).await?;
    if running["models"].is_array() && find(&running, &entry.model).is_none() {
        // Only loaded models are listed, and a request with no prompt loads one.
        let load = json!({"model": entry.model, "stream": false});
        call(entry, Method::POST, "/api/generate", Some(load), LOAD_TIMEOUT).await?;
        running = call(entry, Method::GET, "/api/ps", None, LIST_TIMEOUT).await?;
    }
    let listed =
        find(&running, &entry.model).and_then(|model| model["context_length"].as_u64()?.try_into().ok());
    Ok(listed.filter(|&window| window > 0).or(entry.context_window.is_none().then_some(USUAL_WINDOW)))
}

fn find<'a>(running: &'a Value, model: &str) -> Option<&'a Value> {
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let is_named = |name: &Value| name.as_str().is_some_and(|name| untagged(name) == untagged(model));
    running["models"]
        .as_array()?
        .iter()
        .find(|listed| is_named(&listed["name"]) || is_named(&listed["model"]))
}

/// Calls Ollama's own API, which is beside the OpenAI one. An answer that is not JSON is null.
async fn call(
    entry: &ModelEntry,
    method: Method,
    path: &str,
    body: Option<Value>,
    timeout: Duration,
) -> Result<Value, Fault> {
    let url = format!("{}{path}", entry.api_base.trim_end_matches("/v1"));
    let mut request = http::request(entry, method, &url)?.timeout(timeout);
    if let Some(body) = body {
        request = request.body(body.to_string());
    }
    let response = http::in_time(entry, request.send()).await?;
    if response.status().is_server_error() {
        return Err(Fault::passing(format!("HTTP {}", response.status())));
    }
    let (body, _) = http::in_time(entry, client::read_capped(response, MAX_ANSWER_BYTES)).await?;
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}
