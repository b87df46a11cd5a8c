//! HTTP requests to an entry's server, with its key, headers and query.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::multipart::Form;
use reqwest::{Body, Method, RequestBuilder, Response};

use super::{Fault, fault};
use crate::client::{self, Route};
use crate::config::{ModelEntry, Provider, Secret};

const SILENCE: Duration = Duration::from_secs(120);
/// A model on a small machine reads a long prompt for minutes before it says anything, and a hosted one
/// may send only keep-alives while it thinks.
pub(super) const LONG_SILENCE: Duration = Duration::from_secs(600);
const MAX_ERROR_BYTES: usize = 16 << 10;
/// Masking a shorter value would garble the error.
const MIN_MASKED_BYTES: usize = 8;

static CLIENT: LazyLock<Result<reqwest::Client, String>> =
    LazyLock::new(|| client::builder().build().map_err(client::describe));

pub(super) fn request(entry: &ModelEntry, method: Method, url: &str) -> Result<RequestBuilder, Fault> {
    Ok(with_headers(entry, bare_request(entry, method, url)?.header(CONTENT_TYPE, "application/json")))
}

fn bare_request(entry: &ModelEntry, method: Method, url: &str) -> Result<RequestBuilder, Fault> {
    let client = CLIENT.as_ref().map_err(Fault::passing)?;
    Ok(client.request(method, format!("{url}{}", entry.query.expose())))
}

fn with_headers(entry: &ModelEntry, mut request: RequestBuilder) -> RequestBuilder {
    let anthropic = entry.provider == Provider::Anthropic;
    if anthropic {
        request = request.header("anthropic-version", "2023-06-01");
    }
    if let Some(key) = entry.api_key.as_ref().map(Secret::expose) {
        request = if anthropic { request.header("x-api-key", key) } else { request.bearer_auth(key) };
    }
    // The configuration has checked these. They replace any of ours with the same name.
    let own = entry.headers.iter().filter_map(|(name, value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.expose()).ok()?))
    });
    request.headers(own.collect::<HeaderMap>())
}

pub(super) async fn post(
    entry: &ModelEntry,
    path: &str,
    body: Body,
    length: usize,
) -> Result<Response, Fault> {
    let request = request(entry, Method::POST, &format!("{}{path}", entry.api_base))?;
    send(entry, request.header(CONTENT_LENGTH, length).body(body)).await
}

pub(super) async fn post_form(entry: &ModelEntry, path: &str, form: Form) -> Result<Response, Fault> {
    let request = bare_request(entry, Method::POST, &format!("{}{path}", entry.api_base))?;
    send(entry, with_headers(entry, request.multipart(form))).await
}

/// Any status but a success is a fault.
async fn send(entry: &ModelEntry, request: RequestBuilder) -> Result<Response, Fault> {
    let response = in_time(entry, request.send()).await?;
    if response.status().is_success() {
        return Ok(response);
    }
    let (status, retry_after) = (response.status().as_u16(), fault::retry_after(response.headers()));
    let proxy = Route::Environment.proxy_name(response.url());
    let (body, _) = in_time(entry, client::read_capped(response, MAX_ERROR_BYTES)).await.unwrap_or_default();
    // A server may quote the header that it refuses.
    let values = entry.headers.values().map(Secret::expose).filter(|value| value.len() >= MIN_MASKED_BYTES);
    let body = values
        .fold(String::from_utf8_lossy(&body).into_owned(), |body, value| body.replace(value, "[redacted]"));
    Err(Fault::reported(Some(status), retry_after, &body).through(proxy))
}

pub(super) async fn in_time<T>(
    entry: &ModelEntry,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Fault> {
    let local = matches!(entry.provider, Provider::Ollama | Provider::LlamaCpp);
    let silence = if local { LONG_SILENCE } else { SILENCE };
    match tokio::time::timeout(silence, work).await {
        Ok(result) => result
            .map_err(|error| Fault::passing(format!("the connection failed: {}", client::describe(error)))),
        Err(_) => Err(Fault::passing(format!("it was silent for {} s", silence.as_secs()))),
    }
}
