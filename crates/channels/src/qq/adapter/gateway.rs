//! The gateway's protocol: log in or resume, keep the heartbeat, and queue the events.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::Api;
use super::event::translate;
use crate::translate::{STORE_RETRY, parse};
use crate::transport::pending::Pending;
use crate::transport::socket::{self, Frame, PATIENCE, Socket};
use crate::{Error, Event, Inbox};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

const CHAT_INTENT: u32 = 1 << 25;
const BUTTON_INTENT: u32 = 1 << 26;
const TOKEN_REFUSED: u16 = 4004;
const MAX_FAILED_RESUMES: u8 = 3;

/// What outlives a connection.
#[derive(Default)]
pub(super) struct Gateway {
    session: Option<Session>,
    has_read_store: bool,
    failed_resumes: u8,
    buttons_refused: bool,
}

/// It is stored with each message as its cursor, so that a restart can resume. The greatest is the latest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Session {
    started_ms: u128,
    sequence: u64,
    id: String,
}

impl Session {
    fn cursor(&self) -> String {
        format!("{} {} {}", self.started_ms, self.sequence, self.id)
    }

    fn from_cursor(cursor: &str) -> Option<Self> {
        let mut words = cursor.splitn(3, ' ');
        Some(Self {
            started_ms: words.next()?.parse().ok()?,
            sequence: words.next()?.parse().ok()?,
            id: words.next()?.into(),
        })
    }
}

pub(super) struct Connection<'a> {
    gateway: &'a mut Gateway,
    api: &'a Api,
    pending: &'a Pending<Event>,
    /// An event that `pending` had no room for, and its size. The socket is not read until it has.
    unqueued: Option<(Event, usize)>,
    socket: Socket,
    token: String,
    is_logged_in: bool,
    interval: Duration,
    next_beat: Instant,
    /// When the connection counts as silent, unless a heartbeat is acknowledged first.
    ack_due: Option<Instant>,
}

impl Gateway {
    /// Returns once the bot is logged in.
    pub(super) async fn connect<'a>(
        &'a mut self,
        api: &'a Api,
        pending: &'a Pending<Event>,
        inbox: &dyn Inbox,
    ) -> Result<Connection<'a>, Error> {
        if !self.has_read_store {
            let chats =
                inbox.known_chats().await.map_err(|_| Error::Outage("the store cannot be read".into()))?;
            self.session = chats.iter().filter_map(|chat| Session::from_cursor(&chat.cursor)).max();
            self.has_read_store = true;
        }
        let url = api.gateway_url().await?;
        let mut connection = Connection {
            token: api.token.get(|| api.fetch_token()).await?,
            socket: Socket::connect(&api.http, &url).await?,
            gateway: self,
            api,
            pending,
            unqueued: None,
            is_logged_in: false,
            interval: PATIENCE,
            next_beat: Instant::now(),
            ack_due: Some(Instant::now() + PATIENCE),
        };
        timeout(2 * PATIENCE, connection.log_in()).await.map_err(|_| socket::silent())??;
        Ok(connection)
    }

    fn login(&mut self, token: &str) -> Value {
        let token = format!("QQBot {token}");
        self.session.take_if(|_| self.failed_resumes >= MAX_FAILED_RESUMES);
        if let Some(Session { id, sequence, .. }) = &self.session {
            self.failed_resumes += 1;
            return json!({"op": RESUME, "d": {"token": token, "session_id": id, "seq": sequence}});
        }
        let intents = if self.buttons_refused { CHAT_INTENT } else { CHAT_INTENT | BUTTON_INTENT };
        json!({"op": IDENTIFY, "d": {"token": token, "intents": intents, "shard": [0, 1]}})
    }

    fn closed(&mut self, code: u16) -> Error {
        let rejected = |why: &str| Error::TokenRejected(format!("{why} (close code {code})"));
        let error = match code {
            4014 if !self.buttons_refused => {
                self.buttons_refused = true;
                tracing::warn!(
                    "QQ: this bot may not use buttons, so approvals must be answered with /approve or /deny"
                );
                socket::closed(code)
            }
            4914 => rejected("the bot is not published, so it may use only the sandbox; see base_url"),
            4915 => rejected("QQ has banned the bot"),
            4001 | 4002 | 4010..=4014 => {
                rejected("QQ refuses the login; check the bot's permissions at q.qq.com")
            }
            4006 | 4007 | 4900..=4913 => socket::closed(code),
            _ => return socket::closed(code),
        };
        self.session = None;
        error
    }
}

impl Connection<'_> {
    pub(super) async fn run(&mut self) -> Result<(), Error> {
        loop {
            while !self.queue() {
                sleep(STORE_RETRY).await;
            }
            self.step().await?;
        }
    }

    async fn log_in(&mut self) -> Result<(), Error> {
        // A long replay can fill the queue before it ends.
        while !self.is_logged_in && self.unqueued.is_none() {
            self.step().await?;
        }
        self.gateway.failed_resumes = 0;
        Ok(())
    }

    async fn step(&mut self) -> Result<(), Error> {
        tokio::select! {
            frame = self.socket.next() => match frame? {
                Frame::Text(text) => self.receive(&text).await,
                Frame::Closed(code) => Err(self.closed(code).await),
                Frame::Binary(_) | Frame::Other => Ok(()),
            },
            () = sleep_until(self.ack_due.unwrap_or(self.next_beat)) => self.beat().await,
        }
    }

    async fn beat(&mut self) -> Result<(), Error> {
        if self.ack_due.is_some() {
            return Err(socket::silent());
        }
        let now = Instant::now();
        (self.next_beat, self.ack_due) = (now + self.interval, Some(now + self.interval.min(PATIENCE)));
        let last = self.gateway.session.as_ref().map(|session| session.sequence);
        self.socket.send(&json!({"op": HEARTBEAT, "d": last})).await
    }

    async fn receive(&mut self, text: &str) -> Result<(), Error> {
        let Some(frame) = parse::<Value>("qq", text) else { return Ok(()) };
        match frame["op"].as_u64() {
            Some(DISPATCH) => self.dispatch(&frame, text.len()),
            Some(HELLO) => {
                let interval = frame["d"]["heartbeat_interval"].as_u64().unwrap_or(30_000);
                self.interval = Duration::from_millis(interval.clamp(100, 300_000));
                (self.next_beat, self.ack_due) = (Instant::now() + self.interval / 2, None);
                self.socket.send(&self.gateway.login(&self.token)).await?;
            }
            Some(HEARTBEAT_ACK) => self.ack_due = None,
            Some(RECONNECT) => return Err(Error::Outage("QQ asked for a new connection".into())),
            Some(INVALID_SESSION) => return Err(self.refused().await),
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, frame: &Value, bytes: usize) {
        if frame["t"] == "READY" {
            let started_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            let session = |id: &str| Session { started_ms, sequence: 0, id: id.into() };
            self.gateway.session = frame["d"]["session_id"].as_str().map(session);
        }
        self.is_logged_in |= frame["t"] == "READY" || frame["t"] == "RESUMED";
        let Some(session) = &mut self.gateway.session else { return };
        session.sequence = frame["s"].as_u64().unwrap_or(session.sequence);
        self.unqueued = translate(frame, session.cursor()).map(|event| (event, bytes));
        self.queue();
    }

    /// Returns whether the latest event has found room.
    fn queue(&mut self) -> bool {
        self.unqueued.take_if(|(event, bytes)| self.pending.push(event.clone(), *bytes));
        self.unqueued.is_none()
    }

    /// The close frame that follows a refusal says why. Only a stale token leaves the session usable.
    async fn refused(&mut self) -> Error {
        let code = match timeout(Duration::from_secs(1), self.socket.next()).await {
            Ok(Ok(Frame::Closed(code))) => Some(code),
            _ => None,
        };
        self.gateway.session.take_if(|_| code != Some(TOKEN_REFUSED));
        match code {
            Some(code) => self.closed(code).await,
            None => Error::Outage("QQ ended the session".into()),
        }
    }

    async fn closed(&mut self, code: u16) -> Error {
        if code == TOKEN_REFUSED {
            self.api.token.discard(&self.token).await;
        }
        self.gateway.closed(code)
    }
}
