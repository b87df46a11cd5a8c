//! Puts together what Telegram sends as several messages: albums, and pastes that were too long for one.
//!
//! Nothing is kept here but ids and times. Updates that must wait stay unconfirmed, and are fetched again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::update::{MAX_PASTE_GAP_SECONDS, Update};

/// Nothing marks the last part of an album, so it counts as whole after this long without a new one.
const ALBUM_QUIET: Duration = Duration::from_secs(1);
/// Whatever comes later is dated too late to be a part, so a paste has the same parts when it is fetched
/// again after a crash.
const PASTE_QUIET: Duration = Duration::from_secs(MAX_PASTE_GAP_SECONDS + 1);

/// One update, or the parts of one message in order.
pub(super) type Parts = Vec<Update>;

/// What is known of the updates that Telegram keeps handing out while the offset is held back.
#[derive(Default)]
pub(super) struct Window {
    /// For each message that may grow, by its first update: how many parts it has, and since when.
    growing: HashMap<i32, (usize, Instant)>,
    /// The first update of the message that each stored update is part of.
    stored: HashMap<i32, i32>,
}

pub(super) struct Batch {
    pub(super) ready: Vec<Parts>,
    /// For the next poll, once `ready` is stored. After an empty poll there is none: ids may start
    /// again lower down, and an old offset would confirm those updates unseen.
    pub(super) offset: Option<i32>,
    pub(super) waiting: bool,
}

impl Window {
    /// Holds back messages that may still grow, and what follows them in their chats. Other chats go on.
    pub(super) fn select(&mut self, mut updates: Vec<Update>, now: Instant) -> Batch {
        self.stored.retain(|id, _| updates.iter().any(|update| update.update_id == *id));
        let past_all = updates.iter().map(|update| update.update_id.saturating_add(1)).max();
        updates.retain(|update| !self.stored.contains_key(&update.update_id));
        let mut ready = assemble(updates);
        self.growing.retain(|&first, &mut (count, _)| {
            ready.iter().any(|parts| parts[0].update_id == first && parts.len() == count)
        });
        let (mut first_held, mut held_chats) = (None, Vec::new());
        ready.retain(|parts| {
            let Some(chat) = parts[0].chat() else { return true };
            if self.may_grow(parts, now) {
                first_held.get_or_insert(parts[0].update_id);
                held_chats.push(chat);
            }
            !held_chats.contains(&chat)
        });
        let offset = first_held.map(|held| self.offset_between_messages(held, &ready)).or(past_all);
        Batch { ready, offset, waiting: first_held.is_some() }
    }

    /// Takes [`Batch::ids`], once the batch is stored.
    pub(super) fn mark_stored(&mut self, ids: Vec<(i32, i32)>) {
        self.stored.extend(ids);
    }

    fn may_grow(&mut self, parts: &Parts, now: Instant) -> bool {
        let quiet = match parts.last() {
            Some(last) if last.album().is_some() => ALBUM_QUIET,
            Some(last) if last.may_be_cut() => PASTE_QUIET,
            _ => return false,
        };
        now < self.growing.entry(parts[0].update_id).or_insert((parts.len(), now)).1 + quiet
    }

    /// Lowers `offset` until it confirms each message wholly or not at all. After a crash, a later part
    /// that came without its first would count as a new message.
    fn offset_between_messages(&self, offset: i32, ready: &[Parts]) -> i32 {
        let mut ids: Vec<_> = ids(ready).chain(self.stored.iter().map(|(&id, &first)| (id, first))).collect();
        ids.sort_unstable();
        ids.iter()
            .rev()
            .fold(offset, |offset, &(id, first)| if id >= offset { offset.min(first) } else { offset })
    }
}

impl Batch {
    /// The id of each ready update, with that of its message's first.
    pub(super) fn ids(&self) -> Vec<(i32, i32)> {
        ids(&self.ready).collect()
    }
}

fn ids(messages: &[Parts]) -> impl Iterator<Item = (i32, i32)> {
    messages.iter().flat_map(|parts| parts.iter().map(|part| (part.update_id, parts[0].update_id)))
}

pub(super) fn assemble(updates: Vec<Update>) -> Vec<Parts> {
    let mut messages: Vec<Parts> = Vec::with_capacity(updates.len());
    for update in updates {
        let mut earlier = messages.iter_mut().rev();
        let begun = match update.album() {
            Some(album) => {
                earlier.find(|parts| parts[0].chat() == update.chat() && parts[0].album() == Some(album))
            }
            None => earlier
                .find(|parts| update.has_source_of(&parts[0]))
                .filter(|parts| parts.last().is_some_and(|last| update.continues(last))),
        };
        match begun {
            Some(parts) => parts.push(update),
            None => messages.push(vec![update]),
        }
    }
    messages
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    type Poll<'a> = &'a [(i32, i64, Value)];

    fn album() -> Value {
        json!({"media_group_id": "a"})
    }

    fn long() -> Value {
        json!({"text": "x".repeat(4096)})
    }

    fn short() -> Value {
        json!({"text": "x"})
    }

    fn select(window: &mut Window, poll: Poll, now: Instant) -> (Vec<Vec<i32>>, Option<i32>) {
        let updates = poll.iter().filter_map(|(id, chat, fields)| {
            let mut message = json!({
                "message_id": id, "chat": {"id": chat}, "from": {"id": 5, "is_bot": false, "first_name": "A"},
            });
            message.as_object_mut()?.extend(fields.as_object()?.clone());
            Update::parse(&json!({"update_id": id, "message": message}).to_string())
        });
        let batch = window.select(updates.collect(), now);
        window.mark_stored(batch.ids());
        let ready = batch.ready.iter().map(|parts| parts.iter().map(|part| part.update_id).collect());
        (ready.collect(), batch.offset)
    }

    #[test]
    fn the_offset_follows_the_latest_poll_even_downwards() {
        let (window, now) = (&mut Window::default(), Instant::now());
        assert_eq!(
            select(window, &[(90, 1, short()), (91, 2, short())], now),
            (vec![vec![90], vec![91]], Some(92))
        );
        assert_eq!(select(window, &[(5, 1, short())], now), (vec![vec![5]], Some(6)));
        assert_eq!(select(window, &[], now), (vec![], None));
    }

    #[test]
    fn a_growing_album_holds_back_the_offset_and_its_own_chat_only() {
        let (window, now) = (&mut Window::default(), Instant::now());
        let all = [(1, 7, short()), (2, 7, album()), (3, 8, short()), (4, 7, album()), (5, 7, short())];
        assert_eq!(select(window, &all[..3], now), (vec![vec![1], vec![3]], Some(2)));
        assert_eq!(select(window, &all[1..], now + ALBUM_QUIET), (vec![], Some(2)));
        assert_eq!(select(window, &all[1..], now + ALBUM_QUIET * 2), (vec![vec![2, 4], vec![5]], Some(6)));
    }

    #[test]
    fn a_paste_ends_with_a_short_part_or_with_silence() {
        let (window, now) = (&mut Window::default(), Instant::now());
        let all = [(1, 7, long()), (2, 7, long()), (3, 7, short()), (4, 7, long())];
        assert_eq!(select(window, &all[..1], now), (vec![], Some(1)));
        assert_eq!(select(window, &all[..2], now + PASTE_QUIET), (vec![], Some(1)));
        assert_eq!(select(window, &all, now + PASTE_QUIET), (vec![vec![1, 2, 3]], Some(4)));
        assert_eq!(select(window, &all[3..], now + PASTE_QUIET * 2), (vec![vec![4]], Some(5)));
    }

    #[test]
    fn the_offset_never_falls_between_the_parts_of_a_message() {
        let (window, now) = (&mut Window::default(), Instant::now());
        let all = [(1, 7, long()), (2, 8, long()), (3, 7, short()), (4, 9, long()), (5, 8, short())];
        assert_eq!(select(window, &all, now), (vec![vec![1, 3], vec![2, 5]], Some(1)));
        assert_eq!(select(window, &all, now), (vec![], Some(1)));
        assert_eq!(select(window, &all, now + PASTE_QUIET), (vec![vec![4]], Some(6)));
    }

    #[test]
    fn only_the_same_persons_next_words_continue_a_paste() {
        for next in [
            json!({"text": "x", "date": 2}),
            json!({"text": "/stop"}),
            json!({"text": "x", "from": {"id": 6, "is_bot": false, "first_name": "B"}}),
            json!({"text": "x", "message_thread_id": 3, "is_topic_message": true}),
            json!({"text": "x", "forward_origin": {}}),
            json!({"text": "x", "reply_to_message": {"message_id": 0, "chat": {"id": 7}}}),
        ] {
            let (window, now, poll) =
                (&mut Window::default(), Instant::now(), [(1, 7, long()), (2, 7, next)]);
            select(window, &poll, now);
            assert_eq!(select(window, &poll, now + PASTE_QUIET).0, [[1], [2]]);
        }
    }
}
