//! The [`Channel`] for QQ's official API.

mod api;
mod event;
mod gateway;
mod send;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::api::Api;
use self::gateway::Gateway;
use crate::description::Values;
use crate::transport::pending::Pending;
use crate::transport::socket::Socket;
use crate::{
    Abilities, Channel, Chat, Endpoint, Error, Event, Finding, Identity, Inbox, Outbound, Platform, Upload,
};

/// How long QQ waits for a click to be acknowledged.
const CLICK_DEADLINE: Duration = Duration::from_secs(3);

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    let api = Api::new(values, endpoint)?;
    Ok(Box::new(Qq {
        api,
        gateway: Mutex::default(),
        pending: Pending::default(),
        uploading: Mutex::default(),
    }))
}

struct Qq {
    api: Api,
    gateway: Mutex<Gateway>,
    pending: Pending<Event>,
    /// A file is held in memory while it is sent, so they go one at a time.
    uploading: Mutex<()>,
}

impl Qq {
    async fn store_events(&self, inbox: &dyn Inbox) -> Result<(), Error> {
        loop {
            let events = self.pending.oldest().await;
            self.pending.store(inbox, events.clone(), events.len()).await;
            join_all(events.iter().map(|event| self.acknowledge(event))).await;
        }
    }

    /// A failure only leaves the button spinning for a moment.
    async fn acknowledge(&self, event: &Event) {
        if let Event::Press(press) = event {
            let (path, body) = (format!("/interactions/{}", press.id), json!({"code": 0}));
            let _ = timeout(CLICK_DEADLINE, self.api.call(Method::PUT, &path, Some(&body))).await;
        }
    }
}

#[async_trait]
impl Channel for Qq {
    fn platform(&self) -> Platform {
        Platform::Qq
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            typing_interval: Duration::from_secs(50),
            // The limit of an upload in one request. QQ takes larger files only in parts.
            max_upload_bytes: 5_000_000,
            has_buttons: true,
            // A direct message may have four replies.
            max_reply_parts: 4,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        self.api.identity().await
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let url = self.api.gateway_url().await?;
        Ok(Vec::from_iter(Socket::probe(&self.api.http, &url).await))
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        let bot = self.api.identity().await?;
        let mut gateway = self.gateway.lock().await;
        let mut connection = gateway.connect(&self.api, &self.pending, &*inbox).await?;
        inbox.connected(&bot);
        tokio::try_join!(connection.run(), self.store_events(&*inbox)).map(drop)
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
        send::text(&self.api, chat, message, key).await
    }

    fn shows_typing(&self, chat: &Chat) -> bool {
        !chat.id.starts_with(event::GROUP)
    }

    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        send::typing(&self.api, chat).await
    }

    async fn upload(&self, chat: &Chat, file: &Upload<'_>, key: &str) -> Result<(), Error> {
        let _turn = self.uploading.lock().await;
        send::file(&self.api, chat, file, key).await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let http = &self.api.http;
        Ok(http.download(http.client.get(reference), max_bytes).await?.body)
    }
}
