//! Telegram's rate limits, each in its own scope.
//!
//! A group takes 20 sends and edits a minute. The other limits, one a second in a chat and 30 a second in
//! all, allow bursts. Previews always keep within them, and answers once Telegram has objected.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use teloxide::types::ChatId;

use crate::Error;

const SECOND: Duration = Duration::from_secs(1);
/// It has a margin, since Telegram counts a call when it arrives.
const MINUTE: Duration = Duration::from_secs(61);
const GROUP_PER_MINUTE: usize = 20;
/// The rest is kept for the answer, which can have ten parts.
const GROUP_PREVIEWS_PER_MINUTE: usize = 10;
const OVERALL_PER_SECOND: usize = 30;
const OVERALL_PREVIEWS_PER_SECOND: usize = 15;
/// No rule looks further back in a direct chat, and a bot may have thousands of them.
const KEPT_FOR_DIRECT_CHAT: usize = 2;

/// How a call counts against the limits.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cost {
    Message,
    /// A message that is left out unless there is room to spare.
    Preview,
    /// Typing and deleting use no room, but still wait out a pause.
    Free,
}

pub(super) fn edit_interval(chat: ChatId) -> Duration {
    if chat.is_user() { SECOND } else { MINUTE / GROUP_PREVIEWS_PER_MINUTE as u32 }
}

#[derive(Default)]
pub(super) struct Limits {
    chats: HashMap<ChatId, Scope>,
    overall: Scope,
    /// Set once Telegram has refused a call at the overall rate. Some bots are allowed more.
    overall_is_enforced: bool,
    next_sweep: Option<Instant>,
}

#[derive(Default)]
struct Scope {
    /// When the latest messages went, newest first.
    sent: VecDeque<Instant>,
    paused_until: Option<Instant>,
}

impl Limits {
    /// Counts a call that is about to go, or says how long it has to wait.
    pub(super) fn admit(&mut self, chat: ChatId, cost: Cost, now: Instant) -> Result<(), Error> {
        self.forget_idle_chats(now);
        if let Some(wait) = self.overall.pause(now) {
            return Err(Error::RateLimited { wait, all_chats: true });
        }
        let scope = self.chats.entry(chat).or_default();
        let in_group = |count| scope.wait(count, MINUTE, now).filter(|_| !chat.is_user());
        let overall = |count| self.overall.wait(count, SECOND, now).map(|_| SECOND);
        let wait = match cost {
            Cost::Message => in_group(GROUP_PER_MINUTE)
                .max(overall(OVERALL_PER_SECOND).filter(|_| self.overall_is_enforced)),
            Cost::Preview => in_group(GROUP_PREVIEWS_PER_MINUTE)
                .max(scope.wait(1, SECOND, now))
                .max(overall(OVERALL_PREVIEWS_PER_SECOND)),
            Cost::Free => None,
        };
        if let Some(wait) = wait.max(scope.pause(now)) {
            return Err(Error::RateLimited { wait, all_chats: false });
        }
        if cost != Cost::Free {
            scope.count(now, if chat.is_user() { KEPT_FOR_DIRECT_CHAT } else { GROUP_PER_MINUTE });
            self.overall.count(now, OVERALL_PER_SECOND);
        }
        Ok(())
    }

    /// Notes that Telegram asked for a wait. It does not say which limit was hit, so the wait covers all
    /// chats only if the bot was at the overall rate and this chat had no other recent message.
    pub(super) fn refused(&mut self, chat: ChatId, wait: Duration, now: Instant) -> Error {
        let scope = self.chats.entry(chat).or_default();
        let was_busy = self.overall.wait(OVERALL_PER_SECOND, 2 * SECOND, now).is_some();
        let all_chats = was_busy && scope.wait(2, MINUTE, now).is_none();
        self.overall_is_enforced |= was_busy;
        let paused = if all_chats { &mut self.overall } else { scope };
        paused.paused_until = paused.paused_until.max(Some(now + wait));
        Error::RateLimited { wait, all_chats }
    }

    fn forget_idle_chats(&mut self, now: Instant) {
        if self.next_sweep.is_none_or(|at| at <= now) {
            self.next_sweep = Some(now + MINUTE);
            self.chats.retain(|_, scope| scope.pause(now).or(scope.wait(1, MINUTE, now)).is_some());
        }
    }
}

impl Scope {
    fn count(&mut self, now: Instant, kept: usize) {
        self.sent.truncate(kept - 1);
        self.sent.push_front(now);
    }

    fn pause(&self, now: Instant) -> Option<Duration> {
        time_left(self.paused_until?, now)
    }

    /// How long it is until fewer than `count` messages lie within the last `period`.
    fn wait(&self, count: usize, period: Duration, now: Instant) -> Option<Duration> {
        time_left(*self.sent.get(count - 1)? + period, now)
    }
}

fn time_left(end: Instant, now: Instant) -> Option<Duration> {
    (now < end).then(|| end - now)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUP: ChatId = ChatId(-7);

    fn admitted(
        limits: &mut Limits,
        chats: impl IntoIterator<Item = ChatId>,
        cost: Cost,
        now: Instant,
    ) -> usize {
        chats.into_iter().filter(|&chat| limits.admit(chat, cost, now).is_ok()).count()
    }

    #[test]
    fn previews_leave_half_of_a_groups_minute_to_the_answer() {
        let (limits, start) = (&mut Limits::default(), Instant::now());
        let previews = (0..50).filter(|&n| limits.admit(GROUP, Cost::Preview, start + n * SECOND).is_ok());
        assert_eq!(previews.count(), 10);
        assert_eq!(admitted(limits, [GROUP; 15], Cost::Message, start + 50 * SECOND), 10);
        assert_eq!(admitted(limits, [ChatId(-8)], Cost::Message, start + 50 * SECOND), 1);
        assert_eq!(admitted(limits, [GROUP; 15], Cost::Message, start + MINUTE), 1);
    }

    #[test]
    fn a_refusal_pauses_its_own_chat_for_as_long_as_it_says() {
        let (limits, now) = (&mut Limits::default(), Instant::now());
        limits.refused(ChatId(1), 3 * MINUTE, now);
        assert_eq!(admitted(limits, [ChatId(2)], Cost::Message, now), 1);
        for cost in [Cost::Message, Cost::Preview, Cost::Free] {
            let paused = Error::RateLimited { wait: MINUTE, all_chats: false };
            assert_eq!(limits.admit(ChatId(1), cost, now + 2 * MINUTE), Err(paused));
        }
        assert_eq!(admitted(limits, [ChatId(1)], Cost::Message, now + 3 * MINUTE), 1);
        assert_eq!(limits.chats.len(), 1);
    }

    #[test]
    fn a_refusal_at_the_overall_rate_pauses_and_then_paces_every_chat() {
        let (limits, now) = (&mut Limits::default(), Instant::now());
        assert_eq!(admitted(limits, (1..=40).map(ChatId), Cost::Preview, now), 15);
        assert_eq!(admitted(limits, (41..=80).map(ChatId), Cost::Message, now), 40);
        let paused = Error::RateLimited { wait: 5 * SECOND, all_chats: true };
        assert_eq!(limits.refused(ChatId(80), 5 * SECOND, now), paused);
        assert_eq!(limits.admit(ChatId(99), Cost::Message, now), Err(paused));
        assert_eq!(admitted(limits, (1..=40).map(ChatId), Cost::Message, now + 5 * SECOND), 30);
    }
}
