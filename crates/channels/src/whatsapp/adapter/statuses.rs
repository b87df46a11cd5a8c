//! What Meta reports about the messages that the bot has sent.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use super::failure::Failure;
use crate::Error;

/// A phone that is off confirms nothing, so the next message goes out after this time anyway.
const WAIT: Duration = Duration::from_secs(3);
const CAPACITY: usize = 512;
/// A longer id or key belongs to no message of this bot.
const MAX_ID_BYTES: usize = 256;

/// The latest reports, newest first. A report may come before the answer to the request that it is about.
#[derive(Default)]
pub(super) struct Statuses(watch::Sender<VecDeque<Status>>);

struct Status {
    message_id: String,
    key: String,
    /// None while the message is on its way.
    outcome: Option<Result<(), Error>>,
}

impl Statuses {
    pub(super) fn record(&self, status: &Value) {
        let field =
            |name| status[name].as_str().filter(|text| text.len() <= MAX_ID_BYTES).unwrap_or_default();
        let outcome = match field("status") {
            "sent" => None,
            "delivered" | "read" | "played" => Some(Ok(())),
            "failed" => {
                let error = Error::from(Failure::read(&status["errors"][0]));
                let person = status["recipient_id"].as_str().unwrap_or(field("recipient_user_id"));
                tracing::error!("whatsapp: a message to {person:?} was not delivered: {error}");
                Some(Err(error))
            }
            _ => return,
        };
        let status =
            Status { message_id: field("id").into(), key: field("biz_opaque_callback_data").into(), outcome };
        self.0.send_modify(|statuses| {
            statuses.truncate(CAPACITY - 1);
            statuses.push_front(status);
        });
    }

    /// Waiting also keeps messages in order, which Meta does not promise. No report counts as success.
    pub(super) async fn delivery_of(&self, message_id: &str) -> Result<(), Error> {
        let outcome = |status: &Status| status.outcome.clone().filter(|_| status.message_id == message_id);
        self.wait_for(outcome).await.unwrap_or(Ok(()))
    }

    /// The id of a message that went out with this key, if there is one.
    pub(super) async fn id_sent_with(&self, key: &str) -> Option<String> {
        self.wait_for(|status| {
            (status.key == key && !matches!(status.outcome, Some(Err(_)))).then(|| status.message_id.clone())
        })
        .await
    }

    async fn wait_for<T>(&self, pick: impl Fn(&Status) -> Option<T>) -> Option<T> {
        let (mut statuses, mut found) = (self.0.subscribe(), None);
        let arrival = statuses.wait_for(|statuses| {
            found = statuses.iter().find_map(&pick);
            found.is_some()
        });
        let _ = timeout(WAIT, arrival).await;
        found
    }
}
