//! What Meta reports about the messages that the bot has sent.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use super::failure::Failure;
use super::window::Window;
use crate::{Error, Event};

/// A phone that is off confirms nothing, so the next message goes out after this time anyway.
const WAIT: Duration = Duration::from_secs(3);
const CAPACITY: usize = 512;
/// A longer id or key belongs to no message of this bot.
const MAX_ID_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Statuses {
    /// Newest first. A report may come before the answer to the request that it is about.
    latest: watch::Sender<VecDeque<Status>>,
    /// The keys of the sends that are under way, each with its failure once that is reported.
    sends: Mutex<HashMap<String, Option<Error>>>,
}

/// A send that is under way. While it lives, a failure with its key goes to it and makes no event.
pub(super) struct Sending<'a> {
    statuses: &'a Statuses,
    key: &'a str,
}

struct Status {
    message_id: String,
    key: String,
    is_on_its_way: bool,
    has_failed: bool,
}

impl Statuses {
    pub(super) fn begin<'a>(&'a self, key: &'a str) -> Sending<'a> {
        self.sends().insert(key.into(), None);
        Sending { statuses: self, key }
    }

    /// Returns an event for a failure whose send has ended, or was made by another process.
    pub(super) fn record(&self, status: &Value) -> Option<Event> {
        let field =
            |name| status[name].as_str().filter(|text| text.len() <= MAX_ID_BYTES).unwrap_or_default();
        let (state, key) = (field("status"), field("biz_opaque_callback_data"));
        let mut failure = (state == "failed").then(|| Error::from(Failure::read(&status["errors"][0])));
        if let Some(error) = &failure {
            let person = status["recipient_id"].as_str().unwrap_or(field("recipient_user_id"));
            tracing::error!("whatsapp: a message to {person:?} was not delivered: {error}");
            if let Some(outcome) = self.sends().get_mut(key) {
                *outcome = failure.take();
            }
        }
        self.latest.send_modify(|statuses| {
            statuses.truncate(CAPACITY - 1);
            statuses.push_front(Status {
                message_id: field("id").into(),
                key: key.into(),
                is_on_its_way: state == "sent",
                has_failed: state == "failed",
            });
        });
        let error = failure?;
        let reply_token = matches!(error, Error::ReplyWindowClosed(_)).then(|| Window::CLOSED.reply_token());
        Some(Event::Undelivered { key: key.into(), error, reply_token })
    }

    async fn wait_for<T>(&self, pick: impl Fn(&Status) -> Option<T>) -> Option<T> {
        let (mut statuses, mut found) = (self.latest.subscribe(), None);
        let arrival = statuses.wait_for(|statuses| {
            found = statuses.iter().find_map(&pick);
            found.is_some()
        });
        let _ = timeout(WAIT, arrival).await;
        found
    }

    fn sends(&self) -> MutexGuard<'_, HashMap<String, Option<Error>>> {
        self.sends.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sending<'_> {
    /// Waiting also keeps messages in order, which Meta does not promise. No report counts as success.
    pub(super) async fn outcome(self, message_id: &str) -> Result<(), Error> {
        let is_final = |status: &Status| status.message_id == message_id && !status.is_on_its_way;
        self.statuses.wait_for(|status| is_final(status).then_some(())).await;
        self.statuses.sends().remove(self.key).flatten().map_or(Ok(()), Err)
    }

    /// The id of the message, if Meta has reported that it went out.
    pub(super) async fn message_id(&self) -> Option<String> {
        self.statuses
            .wait_for(|status| {
                (status.key == self.key && !status.has_failed).then(|| status.message_id.clone())
            })
            .await
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.statuses.sends().remove(self.key);
    }
}
