//! The polling loop: fetch, store, and only then move the offset, which confirms all below it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use teloxide::payloads::GetUpdates;
use teloxide::requests::Requester;
use teloxide::types::AllowedUpdate;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::api::Api;
use super::update::{self, Update};
use super::window::{Batch, Window};
use crate::translate::STORE_RETRY;
use crate::{Error, Identity, Inbox};

const LONG_POLL_SECONDS: u32 = 20;
/// How often to look for the further parts of a message.
const PARTS_POLL: Duration = Duration::from_millis(150);
/// Beyond this many, further buttons are left to stop spinning by themselves.
const MAX_UNANSWERED_PRESSES: usize = 256;

pub(super) async fn listen(api: &Arc<Api>, bot: &Identity, inbox: &dyn Inbox) -> Result<(), Error> {
    // The first poll returns at once, and shows whether polling works.
    let mut poll = GetUpdates {
        timeout: Some(0),
        allowed_updates: Some(vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery]),
        ..GetUpdates::new()
    };
    let mut window = Window::default();
    let mut answers = JoinSet::new();
    loop {
        let updates = fetch(api, &poll).await?;
        if poll.timeout.replace(LONG_POLL_SECONDS) == Some(0) {
            inbox.connected(bot);
        }
        let batch = window.select(updates, Instant::now());
        let ids = batch.ids();
        let Batch { ready, offset, waiting } = batch;
        let presses: Vec<_> = ready.iter().flatten().filter_map(Update::press_id).collect();
        let events: Vec<_> = ready.into_iter().filter_map(|parts| update::event(parts, bot)).collect();
        if !events.is_empty() && inbox.deliver(events).await.is_err() {
            sleep(STORE_RETRY).await;
            continue;
        }
        poll.offset = offset;
        while answers.try_join_next().is_some() {}
        for press in presses.into_iter().take(MAX_UNANSWERED_PRESSES - answers.len()) {
            let api = Arc::clone(api);
            answers
                .spawn(async move { api.call::<_, IgnoredAny>(api.bot.answer_callback_query(press)).await });
        }
        if waiting {
            window.mark_stored(ids);
            sleep(PARTS_POLL).await;
        }
    }
}

async fn fetch(api: &Api, poll: &GetUpdates) -> Result<Vec<Update>, Error> {
    let reply = api.poll(poll).await?;
    let raw: Vec<&RawValue> = api.result(&reply)?;
    let updates: Vec<_> = raw.iter().filter_map(|json| Update::parse(json.get())).collect();
    if updates.is_empty() && !raw.is_empty() {
        return Err(Error::Outage("Telegram sent updates without ids".into()));
    }
    Ok(updates)
}
