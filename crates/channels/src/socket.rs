//! The WebSocket under Discord's gateway and Slack's Socket Mode. Dropping it closes it.

use std::fmt::Display;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use crate::Error;

/// How long the other side may take over anything that it owes at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

pub(crate) enum Frame {
    Text(Utf8Bytes),
    /// A ping, a pong or anything else that only shows life.
    Other,
    Closed(u16),
}

impl Socket {
    pub(crate) async fn connect(url: &str) -> Result<Self, Error> {
        let config = WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(Some(16 << 20));
        let connecting = Box::pin(connect_async_with_config(url, Some(config), true));
        let (stream, _) = timeout(PATIENCE, connecting).await.map_err(|_| silent())?.map_err(lost)?;
        Ok(Self(stream))
    }

    /// Safe to cancel: no frame is lost.
    pub(crate) async fn next(&mut self) -> Result<Frame, Error> {
        Ok(match self.0.next().await.ok_or_else(|| lost("it was cut"))?.map_err(lost)? {
            Message::Text(text) => Frame::Text(text),
            Message::Close(frame) => Frame::Closed(frame.map_or(1005, |frame| frame.code.into())),
            _ => Frame::Other,
        })
    }

    pub(crate) async fn send(&mut self, value: &impl Serialize) -> Result<(), Error> {
        self.write(Message::text(serde_json::to_string(value).map_err(lost)?)).await
    }

    #[cfg(feature = "slack")]
    pub(crate) async fn ping(&mut self) -> Result<(), Error> {
        self.write(Message::Ping(Default::default())).await
    }

    async fn write(&mut self, message: Message) -> Result<(), Error> {
        timeout(PATIENCE, self.0.send(message)).await.map_err(|_| silent())?.map_err(lost)
    }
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
