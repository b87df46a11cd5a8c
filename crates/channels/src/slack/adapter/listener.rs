//! Socket Mode: read envelopes, store their events, and only then acknowledge them.
//!
//! slack-morphism's listener is not used: it acknowledges envelopes that it cannot parse, reconnects with
//! no pause and no notice, and leaves a task behind on a silent socket even after `shutdown`.

use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::api::Api;
use super::event;
use crate::translate::{STORE_RETRY, parse};
use crate::transport::socket::{self, Frame, PATIENCE, Socket};
use crate::{Error, Event, Identity, Inbox, NotStored};

const MAX_BATCH: usize = 100;
/// Beyond this many undecided events the oldest are let go. They are not acknowledged, so Slack repeats them.
const MAX_UNDECIDED: usize = 256;
const UNDECIDED_RETRY: Duration = Duration::from_millis(250);
/// How long a socket is still read once its successor is open.
const OVERLAP: Duration = Duration::from_millis(250);
/// Slack renews a socket every few hours. Renewals this close together are a failure.
const MIN_RENEWAL_GAP: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(default, rename = "type")]
    kind: &'a str,
    envelope_id: Option<String>,
    #[serde(default)]
    reason: &'a str,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

/// An event, and the envelope to acknowledge once it is stored or ignored.
struct Pending {
    event: Event,
    envelope: Option<String>,
}

/// Hands events to the inbox, and keeps those whose senders it cannot judge yet.
struct Intake<'a> {
    inbox: &'a dyn Inbox,
    undecided: Vec<Pending>,
}

/// Tells a quiet socket from a dead one.
struct Liveness {
    due: Instant,
    pinged: bool,
}

/// What arrived together.
#[derive(Default)]
struct Batch {
    events: Vec<Pending>,
    /// Those that hold no event for the inbox.
    envelopes: Vec<String>,
    greeted: bool,
    renew: bool,
    /// Why the socket ended after these events.
    end: Option<Error>,
}

pub(super) async fn listen(api: &Api, bot: &Identity, inbox: &dyn Inbox) -> Result<(), Error> {
    let (mut socket, mut batch) = open(api, bot).await?;
    inbox.connected(bot);
    let mut renewed: Option<Instant> = None;
    let (mut intake, mut liveness) = (Intake { inbox, undecided: Vec::new() }, Liveness::new());
    loop {
        let renew = batch.renew;
        socket = intake.settle(socket, batch).await?;
        if !renew {
            let retry = (!intake.undecided.is_empty()).then(|| Instant::now() + UNDECIDED_RETRY);
            batch = liveness.read(&mut socket, bot, retry).await?;
            continue;
        }
        if renewed.replace(Instant::now()).is_some_and(|at| at.elapsed() < MIN_RENEWAL_GAP) {
            return Err(Error::Outage("Slack keeps asking for a new socket".into()));
        }
        let successor = open(api, bot).await;
        drain(socket, bot, &mut intake).await;
        liveness = Liveness::new();
        (socket, batch) = successor?;
    }
}

async fn open(api: &Api, bot: &Identity) -> Result<(Socket, Batch), Error> {
    let mut socket = Socket::connect(api.http(), &api.socket_url().await?).await?;
    let deadline = Instant::now() + PATIENCE;
    let mut batch = Batch::default();
    while !batch.greeted {
        batch.add(timeout_at(deadline, socket.next()).await.map_err(|_| socket::silent())?, bot);
        if let Some(error) = batch.end {
            return Err(error);
        }
    }
    Ok((socket, batch))
}

impl Liveness {
    fn new() -> Self {
        Self { due: Instant::now() + PATIENCE, pinged: false }
    }

    /// Returns an empty batch if nothing has come by `wake`.
    async fn read(
        &mut self,
        socket: &mut Socket,
        bot: &Identity,
        wake: Option<Instant>,
    ) -> Result<Batch, Error> {
        let deadline = wake.map_or(self.due, |wake| wake.min(self.due));
        if let Ok(batch) = timeout_at(deadline, read(socket, bot)).await {
            *self = Self::new();
            return Ok(batch);
        }
        if deadline == self.due {
            if self.pinged {
                return Err(socket::silent());
            }
            socket.ping().await?;
            *self = Self { pinged: true, ..Self::new() };
        }
        Ok(Batch::default())
    }
}

/// Waits for one frame, and takes those that have come with it. Safe to cancel.
async fn read(socket: &mut Socket, bot: &Identity) -> Batch {
    let mut batch = Batch::default();
    batch.add(socket.next().await, bot);
    for _ in 1..MAX_BATCH {
        let Some(frame) = batch.end.is_none().then(|| socket.next().now_or_never()).flatten() else { break };
        batch.add(frame, bot);
    }
    batch
}

/// Takes what Slack still sent to a socket that is being replaced.
async fn drain(mut socket: Socket, bot: &Identity, intake: &mut Intake<'_>) {
    let deadline = Instant::now() + OVERLAP;
    while Instant::now() < deadline
        && let Ok(batch) = timeout_at(deadline, read(&mut socket, bot)).await
        && let Ok(still_open) = intake.settle(socket, batch).await
    {
        socket = still_open;
    }
}

impl Intake<'_> {
    /// Stores and acknowledges a batch, and hands the socket back if it is still of use.
    async fn settle(&mut self, mut socket: Socket, mut batch: Batch) -> Result<Socket, Error> {
        self.undecided.append(&mut batch.events);
        let Ok(decided) = self.offer().await else {
            // Slack tries an event only a few times and a press once, so these are kept, and no more are taken.
            drop(socket);
            loop {
                sleep(STORE_RETRY).await;
                if self.offer().await.is_ok() {
                    return Err(Error::Outage(
                        "the socket was closed while messages could not be stored".into(),
                    ));
                }
            }
        };
        for id in decided.into_iter().chain(batch.envelopes) {
            if let Err(error) = socket.send(&json!({"envelope_id": id})).await {
                return Err(batch.end.unwrap_or(error));
            }
        }
        match batch.end {
            // The end of a socket that is due for renewal is no failure.
            Some(error) if !batch.renew => Err(error),
            _ => Ok(socket),
        }
    }

    /// Returns the envelopes that may be acknowledged.
    async fn offer(&mut self) -> Result<Vec<String>, NotStored> {
        if self.undecided.is_empty() {
            return Ok(Vec::new());
        }
        let events = self.undecided.iter().map(|pending| pending.event.clone()).collect();
        let undecided = self.inbox.offer(events).await?;
        let mut decided = Vec::new();
        for (at, pending) in std::mem::take(&mut self.undecided).into_iter().enumerate() {
            if undecided.contains(&at) {
                self.undecided.push(pending);
            } else {
                decided.extend(pending.envelope);
            }
        }
        self.undecided.drain(..self.undecided.len().saturating_sub(MAX_UNDECIDED));
        Ok(decided)
    }
}

impl Batch {
    fn add(&mut self, frame: Result<Frame, Error>, bot: &Identity) {
        match frame {
            Ok(Frame::Text(text)) => {
                parse("slack", &text).into_iter().for_each(|envelope| self.unpack(envelope, bot))
            }
            Ok(Frame::Binary(_) | Frame::Other) => {}
            Ok(Frame::Closed(code)) => self.end = Some(socket::closed(code)),
            Err(error) => self.end = Some(error),
        }
    }

    fn unpack(&mut self, envelope: Envelope<'_>, bot: &Identity) {
        let payload = envelope.payload.map_or("null", RawValue::get);
        let event = match envelope.kind {
            "events_api" => event::message(payload, bot).map(Event::Message),
            "interactive" => event::press(payload).map(Event::Press),
            _ => None,
        };
        match event {
            Some(event) => self.events.push(Pending { event, envelope: envelope.envelope_id }),
            None => self.envelopes.extend(envelope.envelope_id),
        }
        match (envelope.kind, envelope.reason) {
            ("hello", _) => self.greeted = true,
            ("disconnect", "warning" | "refresh_requested") => self.renew = true,
            ("disconnect", "link_disabled") => {
                self.end =
                    Some(Error::TokenRejected("Socket Mode is off; turn it on in the app's settings".into()));
            }
            ("disconnect", reason) => {
                self.end = Some(Error::Outage(format!("Slack closed the socket: {reason}")))
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(frames: &[&str]) -> Batch {
        let bot = Identity { id: "UBOT".into(), name: "bot".into(), invite_url: None };
        let mut batch = Batch::default();
        frames.iter().for_each(|&frame| batch.add(Ok(Frame::Text(frame.into())), &bot));
        batch
    }

    #[test]
    fn envelopes_that_make_no_sense_are_acknowledged_all_the_same() {
        let batch = batch(&[
            "not JSON",
            r#"{"type": "novelty", "envelope_id": "1"}"#,
            r#"{"type": "events_api", "envelope_id": "2", "payload": {"event": 7}}"#,
        ]);
        assert_eq!((batch.envelopes.len(), batch.events.len(), batch.end), (2, 0, None));
    }

    #[test]
    fn only_a_routine_disconnect_renews_the_socket() {
        let disconnect = |reason| batch(&[&format!(r#"{{"type": "disconnect", "reason": "{reason}"}}"#)]);
        assert!(disconnect("refresh_requested").renew);
        assert!(matches!(disconnect("link_disabled").end, Some(Error::TokenRejected(_))));
        assert!(matches!(disconnect("too_many_websockets").end, Some(Error::Outage(_))));
    }
}
