//! The SDK's streamable HTTP transport on the program's own HTTP client, so that the binary needs no second one.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::{BoxStream, StreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use crate::client;
use crate::config::{Secret, redact};
use crate::text::clip;
use crate::workspace::was_rejected;

/// The size of the largest message that is accepted from a server.
pub(super) const MAX_MESSAGE_BYTES: usize = 8 << 20;
const SESSION_ID: &str = "mcp-session-id";
pub(super) const EVENT_STREAM: &str = "text/event-stream";
const MAX_REDIRECTS: usize = 3;
const MAX_ERROR_BODY_BYTES: usize = 16_000;
const MAX_REASON_BYTES: usize = 500;

pub(super) type Transport = StreamableHttpClientTransport<Client>;
pub(super) type Error = StreamableHttpError<NotDelivered>;
pub(super) type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct Client(reqwest::Client);

/// The server could not be reached or rejected the message, so it has not acted on it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NotDelivered(String);

pub(super) fn transport(client: reqwest::Client, url: &str) -> Transport {
    Transport::with_client(Client(client), StreamableHttpClientTransportConfig::with_uri(url))
}

pub(super) fn client(headers: &BTreeMap<String, Secret>) -> Result<reqwest::Client, String> {
    // The config has checked them.
    let headers =
        headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.expose().parse().ok()?)));
    // Many servers redirect `/mcp` to `/mcp/`. No other host may see the headers.
    let redirects = Policy::custom(|attempt| {
        let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        let keeps_body =
            matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if same_origin && keeps_body && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    client::builder().default_headers(headers.collect()).redirect(redirects).build().map_err(client::describe)
}

impl StreamableHttpClient for Client {
    type Error = NotDelivered;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let response = send(self.0.post(&*uri).json(&message), session, headers).await?;
        let status = response.status();
        let awaits_answer = matches!(message, ClientJsonRpcMessage::Request(_));
        if status == StatusCode::ACCEPTED || !awaits_answer {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(String::from);
        if is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response), session));
        }
        match client::read_capped(response, MAX_MESSAGE_BYTES).await.map_err(broken)? {
            (_, true) => Err(too_large().into()),
            (body, false) => Ok(StreamableHttpPostResponse::Json(
                serde_json::from_slice::<ServerJsonRpcMessage>(&body)?,
                session,
            )),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        send(self.0.delete(&*uri), Some(session), headers).await.map(drop)
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let request =
            last_event.iter().fold(self.0.get(&*uri), |request, id| request.header("last-event-id", id));
        match send(request, session, headers).await {
            Ok(response) if is_event_stream(&response) => Ok(events(response)),
            Err(error @ (Error::SessionExpired | Error::Io(_))) => Err(error),
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

async fn send(
    request: RequestBuilder,
    session: Option<Arc<str>>,
    headers: Headers,
) -> Result<Response, Error> {
    let request = session.iter().fold(request, |request, id| request.header(SESSION_ID, &**id));
    let request =
        request.headers(HeaderMap::from_iter(headers)).header(ACCEPT, "application/json, text/event-stream");
    exchange(request, session.is_some()).await
}

/// Any status but a success is an error that has the server's reason.
pub(super) async fn exchange(request: RequestBuilder, in_session: bool) -> Result<Response, Error> {
    let response = request.send().await.map_err(|error| match error.is_connect() {
        true => Error::Client(NotDelivered(client::describe(error))),
        false => broken(error).into(),
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let reason = reason(response).await;
    let why = if reason.is_empty() { format!("HTTP {status}") } else { format!("HTTP {status}: {reason}") };
    // The protocol says 404, but its reference server and the many modelled on it say 400.
    let blames_session =
        reason.is_empty() || ["session", "initializ"].iter().any(|word| reason.to_lowercase().contains(word));
    Err(match status {
        StatusCode::NOT_FOUND if in_session => Error::SessionExpired,
        StatusCode::BAD_REQUEST if in_session && blames_session => Error::SessionExpired,
        _ if was_rejected(status) => Error::Client(NotDelivered(why)),
        _ => io::Error::other(why).into(),
    })
}

/// The message of a JSON-RPC error, or else the start of the body, on one line.
async fn reason(response: Response) -> String {
    let (body, _) = client::read_capped(response, MAX_ERROR_BODY_BYTES).await.unwrap_or_default();
    let body = String::from_utf8_lossy(&body);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let text = redact(json["error"]["message"].as_str().unwrap_or(&body));
    clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_REASON_BYTES).into_owned()
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

/// Fails once too many bytes have come without completing an event.
pub(super) fn events(response: Response) -> Events {
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&pending);
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(broken)?;
        let held = counted.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
        if held > MAX_MESSAGE_BYTES { Err(too_large()) } else { Ok(chunk) }
    });
    SseStream::from_bytes_stream(bytes).inspect(move |_| pending.store(0, Ordering::Relaxed)).boxed()
}

fn broken(error: reqwest::Error) -> io::Error {
    io::Error::other(client::describe(error))
}

fn too_large() -> io::Error {
    io::Error::other(format!("an answer has more than {MAX_MESSAGE_BYTES} bytes"))
}
