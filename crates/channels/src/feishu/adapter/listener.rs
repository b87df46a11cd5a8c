//! The long connection: read an event, store it, and only then acknowledge it.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message as _;
use serde_json::Value;
use tokio::time::Instant;

use super::api::Api;
use super::event;
use crate::translate::{deliver_until_stored, parse};
use crate::transport::socket::{self, PATIENCE, Socket};
use crate::{Error, Identity, Inbox};

const CONTROL: i32 = 0;
const DATA: i32 = 1;
const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(120);
/// Past either limit, the pieces of unfinished events are dropped. Feishu then sends those events again.
const MAX_PIECE_BYTES: usize = 4 << 20;
const MAX_PIECES: usize = 1024;

#[derive(Clone, PartialEq, prost::Message)]
struct Frame {
    #[prost(uint64, required, tag = "1")]
    sequence: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }
}

pub(super) async fn listen(api: &Api, bot: &Identity, inbox: &dyn Inbox) -> Result<(), Error> {
    let (url, config) = api.socket_address().await?;
    let mut socket = Socket::connect(&api.http, &url).await?;
    inbox.connected(bot);
    let service = url.query_pairs().find(|(key, _)| key == "service_id").and_then(|(_, id)| id.parse().ok());
    let headers = vec![Header { key: "type".into(), value: "ping".into() }];
    let ping = Frame { service: service.unwrap_or(0), method: CONTROL, headers, ..Frame::default() };
    let mut interval = ping_interval(&config).unwrap_or(DEFAULT_PING_INTERVAL);
    let (mut pieces, mut pinged) = (Pieces::default(), None::<Instant>);
    loop {
        // The next frame can take this long, so a ping that would be due by then goes now.
        if pinged.is_none_or(|at| at.elapsed() + PATIENCE >= interval) {
            socket.send_binary(ping.encode_to_vec()).await?;
            pinged = Some(Instant::now());
        }
        let bytes = match socket.next_while_alive().await? {
            socket::Frame::Binary(bytes) => bytes,
            socket::Frame::Closed(code) => return Err(socket::closed(code)),
            _ => continue,
        };
        let Ok(mut frame) = Frame::decode(&bytes[..]) else {
            tracing::warn!(platform = "feishu", "skipped an unreadable frame");
            continue;
        };
        if frame.method != DATA {
            let config: Value = serde_json::from_slice(&frame.payload).unwrap_or_default();
            interval = ping_interval(&config).unwrap_or(interval);
        } else if let Some(payload) = pieces.join(&mut frame) {
            let envelope = parse::<Value>("feishu", &String::from_utf8_lossy(&payload));
            if let Some(event) = envelope.and_then(|envelope| event::read(&envelope, &bot.id)) {
                deliver_until_stored(inbox, event).await;
            }
            frame.payload = br#"{"code":200}"#.into();
            socket.send_binary(frame.encode_to_vec()).await?;
        }
    }
}

/// With a shorter interval, each pong would bring on the next ping at once.
fn ping_interval(config: &Value) -> Option<Duration> {
    Some(Duration::from_secs(config["PingInterval"].as_u64()?).max(2 * PATIENCE))
}

/// The parts of events that came in several frames, by event and position.
#[derive(Default)]
struct Pieces(BTreeMap<(String, usize), Vec<u8>>);

impl Pieces {
    /// Takes the frame's payload, and returns the whole event if that completes it.
    fn join(&mut self, frame: &mut Frame) -> Option<Vec<u8>> {
        let payload = std::mem::take(&mut frame.payload);
        let count = frame.header("sum").parse().unwrap_or(1);
        if count <= 1_usize {
            return Some(payload);
        }
        let id = frame.header("message_id").to_owned();
        self.0.insert((id.clone(), frame.header("seq").parse().ok()?), payload);
        if self.0.range((id.clone(), 0)..(id.clone(), count)).count() == count {
            return Some((0..count).filter_map(|at| self.0.remove(&(id.clone(), at))).flatten().collect());
        }
        let bytes: usize = self.0.iter().map(|((id, _), piece)| id.len() + piece.len()).sum();
        if bytes > MAX_PIECE_BYTES || self.0.len() > MAX_PIECES {
            tracing::warn!(
                platform = "feishu",
                "dropped the pieces of events that were too long or unfinished"
            );
            self.0.clear();
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(pieces: &mut Pieces, [id, seq, sum]: [&str; 3], payload: &[u8]) -> Option<Vec<u8>> {
        let headers = [("message_id", id), ("seq", seq), ("sum", sum)];
        let headers = headers.map(|(key, value)| Header { key: key.into(), value: value.into() }).into();
        pieces.join(&mut Frame { headers, payload: payload.into(), ..Frame::default() })
    }

    #[test]
    fn pieces_are_joined_in_order_however_they_arrive() {
        let pieces = &mut Pieces::default();
        for (place, payload) in [(["a", "1", "2"], b"2"), (["b", "0", "2"], b"x"), (["a", "1", "2"], b"2")] {
            assert_eq!(add(pieces, place, payload), None);
        }
        assert_eq!(add(pieces, ["a", "0", "2"], b"1").unwrap(), b"12");
        assert_eq!(add(pieces, ["b", "1", "2"], b"y").unwrap(), b"xy");
        assert!(pieces.0.is_empty());
    }

    #[test]
    fn unfinished_events_take_bounded_memory() {
        let pieces = &mut Pieces::default();
        for n in 0..20 {
            assert_eq!(add(pieces, ["a", &n.to_string(), "4000000000"], &vec![0; 1 << 20]), None);
            assert!(pieces.0.len() <= 4);
        }
    }
}
