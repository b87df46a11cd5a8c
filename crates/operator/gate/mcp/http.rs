//! The SDK's streamable HTTP transport on the program's own HTTP client, which spares it a second one.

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
use sse_stream::{Sse, SseStream};

use super::session::MAX_MESSAGE_BYTES;
use crate::client;
use crate::config::Secret;

const SESSION_ID: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";
const MAX_REDIRECTS: usize = 3;

pub(super) type Transport = StreamableHttpClientTransport<Client>;
type Error = StreamableHttpError<io::Error>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(super) struct Client(reqwest::Client);

pub(super) fn transport(url: &str, headers: &BTreeMap<String, Secret>) -> Result<Transport, String> {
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
    let client = client::builder().default_headers(headers.collect()).redirect(redirects).build();
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    Ok(Transport::with_client(Client(client.map_err(client::describe)?), config))
}

impl StreamableHttpClient for Client {
    type Error = io::Error;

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
        if status == StatusCode::ACCEPTED || status.is_success() && !awaits_answer {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        let session = response.headers().get(SESSION_ID).and_then(|id| id.to_str().ok()).map(String::from);
        if is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response), session));
        }
        if !status.is_success() {
            return Err(Error::Io(io::Error::other(format!("HTTP {status}"))));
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
        let response = send(request, session, headers).await?;
        if is_event_stream(&response) { Ok(events(response)) } else { Err(Error::ServerDoesNotSupportSse) }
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
    let response = request.send().await.map_err(broken)?;
    // The protocol says 404, but its reference server and the many modelled on it say 400.
    if session.is_some() && matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) {
        return Err(Error::SessionExpired);
    }
    Ok(response)
}

fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

/// Fails once too many bytes have come without completing an event.
fn events(response: Response) -> Events {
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
