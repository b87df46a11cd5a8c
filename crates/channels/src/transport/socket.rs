//! A WebSocket to a platform. Dropping it closes it.

use std::fmt::Display;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{RequestBuilder, StatusCode, Upgraded, Url, Version};
use serde::Serialize;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Message, Utf8Bytes};

use super::http::Http;
use crate::{Error, Finding};

/// How long the other side may take over anything that it owes at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Socket(WebSocketStream<Upgraded>);

pub(crate) enum Frame {
    Text(Utf8Bytes),
    Binary(Bytes),
    /// A ping, a pong or anything else that only shows life.
    Other,
    Closed(u16),
}

impl Socket {
    /// Upgrades a request of the HTTP client, so that the socket has the same proxy and certificates.
    pub(crate) async fn connect(http: &Http, url: &Url) -> Result<Self, Error> {
        Self::connect_with_token(http, url, None).await
    }

    /// With a `token`, HTTP 401 and 403 mean that it was rejected.
    pub(crate) async fn connect_with_token(
        http: &Http,
        url: &Url,
        token: Option<&str>,
    ) -> Result<Self, Error> {
        let mut url = url.clone();
        let scheme = if matches!(url.scheme(), "ws" | "http") { "http" } else { "https" };
        url.set_scheme(scheme).map_err(|()| lost("its address is not a WebSocket URL"))?;
        let stream = Box::pin(upgrade(http, url, token)).await.map_err(|error| match error {
            Error::TokenRejected(_) => error,
            other => lost(other),
        })?;
        let config = WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(Some(16 << 20));
        Ok(Self(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await))
    }

    /// Opens a socket and closes it at once, unread. Returns what to tell the owner if it cannot be opened.
    pub(crate) async fn probe(http: &Http, url: &Url) -> Option<Finding> {
        match Self::connect(http, url).await {
            Ok(mut socket) => {
                let _ = socket.write(Message::Close(None)).await;
                None
            }
            Err(error) => Some(Finding {
                fatal: true,
                problem: error.to_string(),
                remedy: format!(
                    "allow WebSockets to {} in the firewall and the proxy",
                    url.host_str().unwrap_or_default()
                ),
            }),
        }
    }

    /// Safe to cancel: no frame is lost.
    pub(crate) async fn next(&mut self) -> Result<Frame, Error> {
        Ok(match self.0.next().await.ok_or_else(|| lost("it was cut"))?.map_err(lost)? {
            Message::Text(text) => Frame::Text(text),
            Message::Binary(bytes) => Frame::Binary(bytes),
            Message::Close(frame) => Frame::Closed(frame.map_or(1005, |frame| frame.code.into())),
            _ => Frame::Other,
        })
    }

    /// Like `next`, but pings a quiet socket, and fails if that gets no answer either.
    pub(crate) async fn next_while_alive(&mut self) -> Result<Frame, Error> {
        if let Ok(frame) = timeout(PATIENCE, self.next()).await {
            return frame;
        }
        self.ping().await?;
        timeout(PATIENCE, self.next()).await.map_err(|_| silent())?
    }

    pub(crate) async fn send(&mut self, value: &impl Serialize) -> Result<(), Error> {
        self.write(Message::text(serde_json::to_string(value).map_err(lost)?)).await
    }

    pub(crate) async fn send_binary(&mut self, bytes: Vec<u8>) -> Result<(), Error> {
        self.write(Message::binary(bytes)).await
    }

    pub(crate) async fn ping(&mut self) -> Result<(), Error> {
        self.write(Message::Ping(Default::default())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), Error> {
        timeout(PATIENCE, self.0.send(message)).await.map_err(|_| silent())?.map_err(lost)
    }
}

async fn upgrade(http: &Http, url: Url, token: Option<&str>) -> Result<Upgraded, Error> {
    let (key, peer) = (generate_key(), http.peer(&url));
    let request = http
        .client
        .get(url)
        .version(Version::HTTP_11)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key)
        .timeout(PATIENCE);
    let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
    let response = request.send().await.map_err(|error| http.failure(error))?;
    let accepted = derive_accept_key(key.as_bytes());
    let status = response.status();
    if token.is_some() && matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return Err(Error::TokenRejected(format!("{peer} answered with HTTP {status}")));
    }
    if status != StatusCode::SWITCHING_PROTOCOLS
        || response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|answer| *answer != accepted)
    {
        return Err(Error::Outage(format!("{peer} did not accept a WebSocket (HTTP {status})")));
    }
    response.upgrade().await.map_err(|error| http.failure(error))
}

pub(crate) fn silent() -> Error {
    lost("it went silent")
}

pub(crate) fn closed(code: u16) -> Error {
    lost(format_args!("it was closed with code {code}"))
}

fn lost(why: impl Display) -> Error {
    Error::Outage(format!("the socket failed: {why}"))
}
