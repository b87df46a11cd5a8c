//! The Cloud API accepts a message first, and says by webhook what became of it. A send waits briefly for that.

mod api;
mod event;
mod failure;
mod message;
mod statuses;
mod window;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::Api;
use self::statuses::Statuses;
use self::window::Window;
use super::user_id;
use crate::description::Values;
use crate::translate::items;
use crate::transport::{opus, signature};
use crate::{
    Abilities, Channel, Chat, Endpoint, Error, Event, Finding, Identity, Inbox, Outbound, Platform, Upload,
    Webhook, WebhookRequest,
};

/// A test number may write only to the numbers on its list.
const RECIPIENT_NOT_LISTED: u64 = 131_030;

struct WhatsApp {
    api: Api,
    app_secret: String,
    verify_token: String,
    statuses: Statuses,
}

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    Ok(Box::new(WhatsApp {
        api: Api::new(values.get("access_token"), values.get("phone_number_id"), endpoint)?,
        app_secret: values.get("app_secret").trim().into(),
        verify_token: values.get("verify_token").trim().into(),
        statuses: Statuses::default(),
    }))
}

impl WhatsApp {
    /// Sends a message object, and returns its id.
    async fn post(&self, chat: &Chat, mut message: Value, key: &str) -> Result<String, Error> {
        message["biz_opaque_callback_data"] = key.into();
        let sending = self.statuses.begin(key);
        let mut answer = self.api.post_message(addressed(&message, &chat.id)).await;
        if matches!(&answer, Ok(Err(failure)) if failure.code == RECIPIENT_NOT_LISTED)
            && let Some(as_listed) = user_id::without_mobile_digit(&chat.id)
        {
            answer = self.api.post_message(addressed(&message, &as_listed)).await;
        }
        let id = match answer {
            Ok(answer) => answer?["messages"][0]["id"].as_str().unwrap_or_default().to_owned(),
            // Only the answer may have been lost, and then a repeat would double the message.
            Err(error) => sending.message_id().await.ok_or(error)?,
        };
        sending.outcome(&id).await.map(|()| id)
    }

    fn read_updates(&self, entries: &[Value]) -> Vec<Event> {
        let changes = entries.iter().flat_map(|entry| items(&entry["changes"]));
        let mut events = Vec::new();
        for update in changes.filter(|change| change["field"] == "messages").map(|change| &change["value"]) {
            // The app secret also signs the updates of the app's other numbers.
            let number_id = &update["metadata"]["phone_number_id"];
            if *number_id != self.api.number_id {
                tracing::info!("whatsapp: ignored an update for another phone_number_id, {number_id}");
                continue;
            }
            events
                .extend(items(&update["statuses"]).iter().filter_map(|status| self.statuses.record(status)));
            let contacts = items(&update["contacts"]);
            events.extend(
                items(&update["messages"]).iter().filter_map(|each| event::translate(each, contacts)),
            );
        }
        events
    }
}

/// Without the plus, Meta may put the business's own country code in front.
fn addressed(message: &Value, user: &str) -> Value {
    let mut message = message.clone();
    if user_id::is_scoped(user) {
        message["recipient"] = user.into();
    } else {
        message["to"] = format!("+{user}").into();
    }
    message
}

#[async_trait]
impl Channel for WhatsApp {
    fn platform(&self) -> Platform {
        Platform::WhatsApp
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_captions: true,
            max_upload_bytes: 100_000_000,
            has_buttons: true,
            reports_failures_later: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let (number, id) = (self.api.number().await?, &self.api.number_id);
        let digits = |shown: &str| shown.replace(|c: char| !c.is_ascii_digit(), "");
        Ok(Identity {
            id: id.clone(),
            name: number["verified_name"].as_str().unwrap_or(id).into(),
            invite_url: number["display_phone_number"]
                .as_str()
                .map(|shown| format!("https://wa.me/{}", digits(shown))),
        })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let is_rated_low = self.api.number().await?["quality_rating"] == "RED";
        Ok(Vec::from_iter(is_rated_low.then(|| Finding {
            fatal: false,
            problem: "Meta rates the number's quality as low, and may restrict it".into(),
            remedy: "look up the reason in WhatsApp Manager".into(),
        })))
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        inbox.connected(&self.identify().await?);
        std::future::pending().await
    }

    fn read_webhook(&self, request: &WebhookRequest<'_>) -> Webhook {
        if request.method == "GET" {
            let is_meta = request.parameter("hub.mode") == "subscribe"
                && signature::is_same_secret(&self.verify_token, request.parameter("hub.verify_token"));
            let challenge = request.parameter("hub.challenge");
            return if is_meta { Webhook::Challenge(challenge.into()) } else { Webhook::Unauthorized };
        }
        let given = request.header("x-hub-signature-256").strip_prefix("sha256=").unwrap_or_default();
        if !signature::is_hex_hmac(&self.app_secret, request.body, given) {
            return Webhook::Unauthorized;
        }
        let body: Value = serde_json::from_slice(request.body).unwrap_or_default();
        body["entry"]
            .as_array()
            .map_or(Webhook::Malformed, |entries| Webhook::Events(self.read_updates(entries)))
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        Window::check(chat)?;
        self.post(chat, message::text(message), key).await
    }

    /// This also marks the person's message as read.
    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        if let Some(Window { message_id, .. }) = Window::of(chat).filter(Window::is_open) {
            let body =
                json!({"status": "read", "message_id": message_id, "typing_indicator": {"type": "text"}});
            self.api.post_message(body).await??;
        }
        Ok(())
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, key: &str) -> Result<(), Error> {
        Window::check(chat)?;
        if opus::duration(file, message::MAX_RECORDING_BYTES).await.is_none() {
            let id = self.api.upload(file, message::media_type(file)).await?;
            return self.post(chat, message::file(&id, file), key).await.map(drop);
        }
        let id = self.api.upload(file, "audio/ogg").await?;
        // A voice note can have no caption.
        if let Some(caption) = file.caption {
            self.post(chat, message::bare_text(caption), &format!("{key} caption")).await?;
        }
        self.post(chat, message::voice_note(&id), key).await.map(drop)
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        self.api.download(reference, max_bytes).await
    }
}
