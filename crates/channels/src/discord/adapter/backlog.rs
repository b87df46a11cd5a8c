//! Events between the socket and the store, and the reading back of chats after a gap.
//!
//! Discord repeats nothing that it has sent, so an event stays here, across connections, until it is
//! stored. A stored message moves its chat's cursor, so it waits until that chat has been read back.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serenity::all::{MessageId, RoleId};
use serenity::http::{LightMethod, Request, Route};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use super::api::Api;
use super::event::{Post, Role, Room};
use crate::translate::{STORE_RETRY, parse, parse_id};
use crate::{Error, Event, Identity, Inbox, KnownChat, Message, Place};

/// Beyond this many, messages are left to be read back.
const MAX_WAITING: usize = 4096;
const PAGE: usize = 100;
/// After this many rounds, chats that still fail stop holding up their new messages.
const PATIENT_ROUNDS: u32 = 3;

#[derive(Default)]
pub(super) struct Backlog {
    state: Mutex<State>,
    deliverable: Notify,
    gap_found: Notify,
}

#[derive(Default)]
struct State {
    waiting: Vec<Waiting>,
    places: HashMap<String, Place>,
    own_roles: HashSet<RoleId>,
    /// Messages may have been missed, and the chats to read back are yet to be listed.
    gap: bool,
    /// The chats to read back, each with how far that has come.
    behind: HashMap<String, KnownChat>,
    rounds: u32,
}

struct Waiting {
    event: Event,
    offered: bool,
    /// Dropped with the event, which tells the other end that it is stored.
    _waiter: Option<oneshot::Sender<()>>,
}

impl Backlog {
    pub(super) fn push(&self, event: Event, waiter: Option<oneshot::Sender<()>>) {
        let mut state = self.state();
        if state.waiting.len() < MAX_WAITING || (waiter.is_some() && state.waiting.len() < 2 * MAX_WAITING) {
            state.waiting.push(Waiting { event, offered: false, _waiter: waiter });
            self.deliverable.notify_one();
        } else {
            drop(state);
            self.mark_gap();
        }
    }

    pub(super) fn mark_gap(&self) {
        self.state().gap = true;
        self.gap_found.notify_one();
    }

    pub(super) fn learn(&self, room: &Room) {
        self.state().places.insert(room.id.to_string(), room.place());
    }

    pub(super) fn forget(&self, room: &Room) {
        self.state().places.remove(&room.id.to_string());
    }

    pub(super) fn learn_roles(&self, roles: impl IntoIterator<Item = Role>, bot: &Identity) {
        self.state().own_roles.extend(roles.into_iter().filter_map(|role| role.id_if_own(bot)));
    }

    pub(super) fn translate(&self, json: &str, bot: &Identity) -> Option<Message> {
        parse::<Post>("discord", json)?.message(bot, &self.state().own_roles)
    }

    /// Hands events to the store, in order, for as long as it is polled.
    pub(super) async fn deliver(&self, api: &Api, inbox: &dyn Inbox) -> Result<(), Error> {
        loop {
            let mut events = self.state().offer();
            if events.is_empty() {
                self.deliverable.notified().await;
                continue;
            }
            for event in &mut events {
                self.find_threads(api, event).await;
            }
            match inbox.deliver(events).await {
                Ok(()) => self.state().waiting.retain(|waiting| !waiting.offered),
                Err(_) => sleep(STORE_RETRY).await,
            }
        }
    }

    async fn find_threads(&self, api: &Api, event: &mut Event) {
        let (chat, place) = match event {
            Event::Message(message) if message.place == Place::Group => (&message.chat, &mut message.place),
            Event::Press(press) if press.place == Place::Group => (&press.chat, &mut press.place),
            _ => return,
        };
        if !self.state().places.contains_key(&chat.id)
            && let Ok(channel_id) = chat.id.parse()
        {
            match api.get(Route::Channel { channel_id }).await {
                Ok(room) => self.learn(&room),
                Err(Error::Refused(_)) => drop(self.state().places.insert(chat.id.clone(), Place::Group)),
                Err(error) => {
                    tracing::warn!(chat = chat.id, %error, "a Discord channel could not be looked up")
                }
            }
        }
        *place = self.state().places.get(&chat.id).copied().unwrap_or(Place::Group);
    }

    /// Reads back every known chat after each gap, for as long as it is polled.
    pub(super) async fn read_back(&self, api: &Api, inbox: &dyn Inbox, bot: &Identity) -> Result<(), Error> {
        let mut failed = HashSet::new();
        loop {
            if self.state().gap {
                match inbox.known_chats().await {
                    Ok(chats) => self.state().fall_behind(chats),
                    Err(_) => sleep(STORE_RETRY).await,
                }
                continue;
            }
            self.deliverable.notify_one();
            let next = self.state().next_behind(&failed);
            let Some(chat) = next else {
                self.end_round(&mut failed).await;
                continue;
            };
            let cursor = match read_page(api, &chat, |json| self.translate(json, bot)).await {
                Ok((events, cursor)) => {
                    if !events.is_empty() && inbox.deliver(events).await.is_err() {
                        sleep(STORE_RETRY).await;
                        continue;
                    }
                    cursor
                }
                Err(error @ Error::TokenRejected(_)) => return Err(error),
                Err(Error::RateLimited { wait, .. }) => {
                    sleep(wait).await;
                    continue;
                }
                Err(error) => {
                    tracing::warn!(chat = chat.id, %error, "a Discord chat could not be read back");
                    if matches!(error, Error::Outage(_)) {
                        failed.insert(chat.id);
                        continue;
                    }
                    None
                }
            };
            match cursor {
                Some(cursor) => self.state().behind.insert(chat.id.clone(), KnownChat { cursor, ..chat }),
                None => self.state().behind.remove(&chat.id),
            };
        }
    }

    /// Waits for the next gap or, if some chats failed, for their next try.
    async fn end_round(&self, failed: &mut HashSet<String>) {
        if failed.is_empty() {
            return self.gap_found.notified().await;
        }
        failed.clear();
        let rounds = self.state().rounds;
        let _ =
            tokio::time::timeout(Duration::from_secs(1 << rounds.min(8)), self.gap_found.notified()).await;
        self.state().rounds = rounds.saturating_add(1);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Marks and copies the events that may be stored now.
    fn offer(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for waiting in &mut self.waiting {
            let behind = read_back_chat(&waiting.event).map(|chat| self.behind.contains_key(chat));
            let held = behind.is_some_and(|behind| self.gap || (behind && self.rounds < PATIENT_ROUNDS));
            waiting.offered = !held && events.len() < PAGE;
            if waiting.offered {
                let mut event = waiting.event.clone();
                if let (Event::Message(message), Some(true)) = (&mut event, behind) {
                    message.cursor = None;
                }
                events.push(event);
            }
        }
        events
    }

    fn fall_behind(&mut self, chats: Vec<KnownChat>) {
        for chat in chats {
            self.behind.entry(chat.id.clone()).or_insert(chat);
        }
        (self.gap, self.rounds) = (false, 0);
    }

    /// Chats in which somebody is waiting come first.
    fn next_behind(&self, failed: &HashSet<String>) -> Option<KnownChat> {
        let wanted =
            self.waiting.iter().filter_map(|waiting| self.behind.get(read_back_chat(&waiting.event)?));
        wanted.chain(self.behind.values()).find(|chat| !failed.contains(&chat.id)).cloned()
    }
}

/// The chat of an event that reading back would find too. Interactions are in no history.
fn read_back_chat(event: &Event) -> Option<&str> {
    match event {
        Event::Message(message) if message.cursor.is_some() => Some(&message.chat.id),
        _ => None,
    }
}

/// The messages just after the chat's cursor, oldest first, and where to go on if there may be more.
async fn read_page(
    api: &Api,
    chat: &KnownChat,
    translate: impl Fn(&str) -> Option<Message>,
) -> Result<(Vec<Event>, Option<String>), Error> {
    #[derive(Deserialize)]
    struct Listed {
        id: MessageId,
    }
    let after: u64 = parse_id(&chat.cursor)?;
    let request = Request::new(Route::ChannelMessages { channel_id: parse_id(&chat.id)? }, LightMethod::Get);
    let query = vec![("after", after.to_string()), ("limit", PAGE.to_string())];
    let reply = api.call(request.params(Some(query))).await?;
    let raw: Vec<&RawValue> = reply.json()?;
    let mut page: Vec<_> = raw
        .iter()
        .filter_map(|json| Some((parse::<Listed>("discord", json.get())?.id.get(), json.get())))
        .collect();
    page.sort_unstable_by_key(|(id, _)| *id);
    let next = page.last().filter(|(id, _)| raw.len() >= PAGE && *id > after).map(|(id, _)| id.to_string());
    let messages = page.iter().filter_map(|(_, json)| translate(json));
    // A listed message does not say whether it is in a server.
    Ok((messages.map(|message| Event::Message(Message { place: chat.place, ..message })).collect(), next))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Chat, Sender};

    fn push(backlog: &Backlog, chat: &str, cursor: Option<&str>) {
        let message = Message {
            id: "1".into(),
            chat: Chat::new(chat.into(), None),
            place: Place::Direct,
            sender: Sender { id: "5".into(), username: None, display_name: None },
            text: String::new(),
            addressed: true,
            quotes: Vec::new(),
            attachments: Vec::new(),
            cursor: cursor.map(Into::into),
            sent_at: None,
            to_look_up: None,
        };
        backlog.push(Event::Message(message), None);
    }

    fn offered(backlog: &Backlog) -> Vec<String> {
        let describe = |event| match event {
            Event::Message(message) => message.chat.id + &message.cursor.unwrap_or_default(),
            other => panic!("{other:?}"),
        };
        backlog.state().offer().into_iter().map(describe).collect()
    }

    #[test]
    fn no_cursor_moves_before_its_chat_is_read_back() {
        let backlog = Backlog::default();
        backlog.mark_gap();
        push(&backlog, "known", Some("@8"));
        push(&backlog, "new", Some("@9"));
        push(&backlog, "command", None);
        assert_eq!(offered(&backlog), ["command"]);
        backlog.state().fall_behind(vec![KnownChat {
            id: "known".into(),
            place: Place::Direct,
            cursor: "2".into(),
        }]);
        assert_eq!(offered(&backlog), ["new@9", "command"]);
        backlog.state().rounds = PATIENT_ROUNDS;
        assert_eq!(offered(&backlog), ["known", "new@9", "command"]);
        backlog.state().behind.clear();
        assert_eq!(offered(&backlog), ["known@8", "new@9", "command"]);
    }

    #[test]
    fn an_overflow_counts_as_a_gap() {
        let backlog = Backlog::default();
        (0..=MAX_WAITING).for_each(|_| push(&backlog, "chat", Some("1")));
        let state = backlog.state();
        assert_eq!((state.waiting.len(), state.gap), (MAX_WAITING, true));
    }
}
