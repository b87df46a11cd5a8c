//! The polling loop: fetch, store, and only then move the offset, which confirms all below it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;
use teloxide::payloads::{AnswerCallbackQuery, GetUpdates};
use teloxide::types::AllowedUpdate;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::api::Api;
use super::update::{self, Update};
use crate::translate::STORE_RETRY;
use crate::{Error, Identity, Inbox};

const LONG_POLL_SECONDS: u32 = 20;
/// Nothing marks the last part of an album, so it counts as whole after this long without a new one.
const ALBUM_QUIET: Duration = Duration::from_secs(1);
const ALBUM_POLL: Duration = Duration::from_millis(150);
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
        let Batch { ready, offset, waiting } = window.select(updates, Instant::now());
        let ids: Vec<_> = ready.iter().map(|update| update.update_id).collect();
        let presses: Vec<_> =
            ready.iter().filter_map(Update::press_id).map(AnswerCallbackQuery::new).collect();
        let events = update::events(ready, bot);
        if !events.is_empty() && inbox.deliver(events).await.is_err() {
            sleep(STORE_RETRY).await;
            continue;
        }
        poll.offset = offset;
        while answers.try_join_next().is_some() {}
        for answer in presses.into_iter().take(MAX_UNANSWERED_PRESSES - answers.len()) {
            let api = Arc::clone(api);
            answers.spawn(async move { api.run(&answer).await });
        }
        if waiting {
            window.stored.extend(ids);
            sleep(ALBUM_POLL).await;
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

/// What is known of the updates that Telegram keeps handing out while an album holds the offset back.
#[derive(Default)]
struct Window {
    /// How many parts each album has, and since when.
    albums: HashMap<String, (usize, Instant)>,
    stored: HashSet<i32>,
}

struct Batch {
    ready: Vec<Update>,
    /// For the next poll, once `ready` is stored. After an empty poll there is none: ids may start
    /// again lower down, and an old offset would confirm those updates unseen.
    offset: Option<i32>,
    waiting: bool,
}

impl Window {
    /// Holds back albums that may still grow, and what follows them in their chats. Other chats go on.
    fn select(&mut self, mut updates: Vec<Update>, now: Instant) -> Batch {
        self.count_parts(&updates, now);
        self.stored.retain(|id| updates.iter().any(|update| update.update_id == *id));
        let past_all = updates.iter().map(|update| update.update_id.saturating_add(1)).max();
        let mut first_held = None;
        let mut held_chats = Vec::new();
        updates.retain(|update| {
            if self.stored.contains(&update.update_id) {
                return false;
            }
            let Some(chat) = update.chat() else { return true };
            let album = update.album().and_then(|album| self.albums.get(album));
            if album.is_some_and(|(_, grew)| now < *grew + ALBUM_QUIET) {
                first_held.get_or_insert(update.update_id);
                held_chats.push(chat);
            }
            !held_chats.contains(&chat)
        });
        Batch { ready: updates, offset: first_held.or(past_all), waiting: first_held.is_some() }
    }

    fn count_parts(&mut self, updates: &[Update], now: Instant) {
        let parts = |album: &str| updates.iter().filter(|update| update.album() == Some(album)).count();
        self.albums.retain(|album, (known, _)| parts(album) == *known);
        for album in updates.iter().filter_map(Update::album) {
            self.albums.entry(album.to_owned()).or_insert_with(|| (parts(album), now));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn select(
        window: &mut Window,
        poll: &[(i32, i64, Option<&str>)],
        now: Instant,
    ) -> (Vec<i32>, Option<i32>) {
        let updates = poll.iter().filter_map(|(id, chat, album)| {
            let message =
                json!({"message_id": id, "chat": {"id": chat, "type": "private"}, "media_group_id": album});
            Update::parse(&json!({"update_id": id, "message": message}).to_string())
        });
        let batch = window.select(updates.collect(), now);
        let ready: Vec<_> = batch.ready.iter().map(|update| update.update_id).collect();
        window.stored.extend(&ready);
        (ready, batch.offset)
    }

    #[test]
    fn the_offset_follows_the_latest_poll_even_downwards() {
        let (window, now) = (&mut Window::default(), Instant::now());
        assert_eq!(select(window, &[(90, 1, None), (91, 2, None)], now), (vec![90, 91], Some(92)));
        assert_eq!(select(window, &[(5, 1, None)], now), (vec![5], Some(6)));
        assert_eq!(select(window, &[], now), (vec![], None));
    }

    #[test]
    fn a_growing_album_holds_back_the_offset_and_its_own_chat_only() {
        let (window, now) = (&mut Window::default(), Instant::now());
        let all = [(1, 7, None), (2, 7, Some("a")), (3, 8, None), (4, 7, Some("a")), (5, 7, None)];
        assert_eq!(select(window, &all[..3], now), (vec![1, 3], Some(2)));
        assert_eq!(select(window, &all[1..], now + ALBUM_QUIET), (vec![], Some(2)));
        assert_eq!(select(window, &all[1..], now + ALBUM_QUIET * 2), (vec![2, 4, 5], Some(6)));
    }
}
