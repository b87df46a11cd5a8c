//! One request to one search service.

use std::time::Duration;

use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::reply::{self, Hit};
use crate::client;
use crate::config::{SearchEngine, SearchService, Secret, redact};

const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// At most `count` results, and no more than the service's `max_results`. The error is a clause that names the cause.
pub(crate) async fn search(service: &SearchService, query: &str, count: u8) -> Result<Vec<Hit>, String> {
    let count = count.min(service.max_results);
    // The owner chose this address, so it may be a private one.
    let exchange = async {
        let client = client::builder().timeout(TIME_LIMIT).build()?;
        let response =
            request(&client, service, query, count).header(ACCEPT, "application/json").send().await?;
        Ok((response.status(), client::read_capped(response, MAX_REPLY_BYTES).await?))
    };
    let (status, (body, is_cut)) =
        exchange.await.map_err(|error| format!("the request failed: {}", client::describe(error)))?;
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let hits = match status.is_success() {
        true if is_cut => Err("its reply is larger than 1 MiB".into()),
        true => reply::hits(service.engine, &json, count.into()),
        false => Err(reply::refusal(service.engine, status.as_u16(), &json)),
    };
    hits.map_err(|why| redact(&why).into_owned())
}

fn request(client: &Client, service: &SearchService, query: &str, count: u8) -> RequestBuilder {
    let (url, key) = (&service.url, service.api_key.as_ref().map_or("", Secret::expose));
    match service.engine {
        SearchEngine::Brave => client
            .get(url)
            .query(&[("q", query), ("count", &count.to_string()), ("text_decorations", "0")])
            .header("X-Subscription-Token", key),
        SearchEngine::Tavily => client
            .post(url)
            .bearer_auth(key)
            .json(&json!({"query": query, "max_results": count, "search_depth": "basic"})),
        SearchEngine::SearXng => client.get(url).query(&[("q", query), ("format", "json")]),
    }
}
