//! Reading a search service's reply. One that is blocked or broken must never pass for "no results".

use html5gum::{Token, Tokenizer};
use serde_json::Value;

use crate::config::{SearchEngine, redact};
use crate::text::clip;

const MAX_TITLE_BYTES: usize = 200;
const MAX_SNIPPET_BYTES: usize = 800;
const MAX_URL_BYTES: usize = 2000;
const MAX_DETAIL_BYTES: usize = 300;

/// Each field is one line.
pub(crate) struct Hit {
    pub(super) title: String,
    pub(super) url: String,
    pub(super) snippet: String,
}

/// The first `count` results of a reply with a success status.
pub(super) fn hits(engine: SearchEngine, reply: &Value, count: usize) -> Result<Vec<Hit>, String> {
    let unreadable = || format!("its reply is not a list of search results{}", detail(reply));
    let results = match engine {
        SearchEngine::Brave if reply["web"].is_null() && is_from_brave(reply) => return Ok(Vec::new()),
        SearchEngine::Brave => &reply["web"]["results"],
        SearchEngine::Tavily | SearchEngine::SearXng => &reply["results"],
    };
    let results = results.as_array().ok_or_else(unreadable)?;
    let hits: Vec<_> = results.iter().filter_map(|result| hit(engine, result)).take(count).collect();
    // SearXNG reports it this way when the engines behind it have blocked it.
    let failed_engines = &reply["unresponsive_engines"];
    if !hits.is_empty() {
        Ok(hits)
    } else if !results.is_empty() {
        Err(unreadable())
    } else if failed_engines.get(0).is_some() {
        Err(format!("its engines failed: {}", clip(&failed_engines.to_string(), MAX_DETAIL_BYTES)))
    } else {
        Ok(hits)
    }
}

/// What an error status means.
pub(super) fn refusal(engine: SearchEngine, status: u16, reply: &Value) -> String {
    let is_bad_key = matches!(status, 401 | 403) || reply["error"]["code"] == "SUBSCRIPTION_TOKEN_INVALID";
    let cause = match status {
        403 if engine == SearchEngine::SearXng => {
            "it refuses JSON; add json to search.formats in its settings.yml"
        }
        _ if is_bad_key && engine != SearchEngine::SearXng => "it rejects the API key, or blocks this client",
        429 => "its rate limit is reached",
        402 | 432 | 433 => "the plan's limit is reached",
        300..400 => "it redirects; set base_url to the final address",
        500.. => "it is out of order",
        _ => "it refuses the request",
    };
    format!("{cause} (HTTP {status}{})", detail(reply))
}

/// Brave leaves out `web` when nothing matches.
fn is_from_brave(reply: &Value) -> bool {
    reply["type"] == "search" || reply["query"].is_object()
}

/// The service's own words about an error, after a colon.
fn detail(reply: &Value) -> String {
    let places =
        [&reply["error"]["detail"], &reply["error"]["code"], &reply["detail"]["error"], &reply["error"]];
    let words = places.into_iter().find_map(Value::as_str);
    words.map(|words| format!(": {}", one_line(&redact(words), MAX_DETAIL_BYTES))).unwrap_or_default()
}

fn hit(engine: SearchEngine, result: &Value) -> Option<Hit> {
    let url = result["url"].as_str().filter(|url| (1..=MAX_URL_BYTES).contains(&url.len()))?;
    let field = |name: &str| result[name].as_str().unwrap_or_default();
    let (title, snippet) = match engine {
        SearchEngine::Brave => (without_html(field("title")), without_html(field("description"))),
        SearchEngine::Tavily | SearchEngine::SearXng => (field("title").into(), field("content").into()),
    };
    Some(Hit {
        title: one_line(&title, MAX_TITLE_BYTES),
        url: one_line(url, MAX_URL_BYTES),
        snippet: one_line(&snippet, MAX_SNIPPET_BYTES),
    })
}

fn without_html(html: &str) -> String {
    let text = |token| match token {
        Token::String(text) => Some(String::from_utf8_lossy(&text).into_owned()),
        _ => None,
    };
    Tokenizer::new(&*clip(html, 4 * MAX_SNIPPET_BYTES)).flatten().filter_map(text).collect()
}

/// A line break inside a field could fake another result.
fn one_line(text: &str, max_bytes: usize) -> String {
    clip(text.trim(), max_bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}
