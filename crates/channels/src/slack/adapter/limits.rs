//! Slack's rate limits. Each method has its own, and posts have another in each channel.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::Error;

const POST: &str = "chat.postMessage";
/// A channel takes about one post a second, so only a post this recent can explain a refusal.
const RECENT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Limits {
    /// When each limit ends.
    methods: HashMap<String, Instant>,
    channels: HashMap<String, Instant>,
    last_posts: HashMap<String, Instant>,
}

/// What a limit can apply to.
pub(super) struct Call {
    method: String,
    /// Set for posts only.
    channel: Option<String>,
}

impl Call {
    pub(super) fn new(method: &str, body: &[u8]) -> Self {
        #[derive(serde::Deserialize)]
        struct Post {
            channel: String,
        }
        let post = (method == POST).then(|| serde_json::from_slice::<Post>(body).ok()).flatten();
        Self { method: method.into(), channel: post.map(|post| post.channel) }
    }
}

impl Limits {
    /// Fails if Slack is known to refuse the call.
    pub(super) fn check(&self, call: &Call) -> Result<(), Error> {
        let channel_end = call.channel.as_ref().and_then(|channel| self.channels.get(channel));
        let end = self.methods.get(&call.method).max(channel_end);
        let wait = end.and_then(|end| end.checked_duration_since(Instant::now()));
        wait.map_or(Ok(()), |wait| Err(Error::RateLimited { wait, all_chats: false }))
    }

    pub(super) fn record_success(&mut self, call: Call) {
        if let Some(channel) = call.channel {
            self.last_posts.retain(|_, at| at.elapsed() < RECENT);
            self.last_posts.insert(channel, Instant::now());
        }
    }

    /// Slack does not say which limit a post met. It is taken to be the channel's if that channel was just
    /// posted to and no other is limited.
    pub(super) fn record_refusal(&mut self, call: Call, wait: Duration) {
        let now = Instant::now();
        self.channels.retain(|_, end| *end > now);
        let busy_channel = call.channel.filter(|channel| {
            self.last_posts.get(channel).is_some_and(|at| at.elapsed() < RECENT)
                && self.channels.keys().all(|limited| limited == channel)
        });
        let end = match busy_channel {
            Some(channel) => self.channels.entry(channel).or_insert(now),
            None => self.methods.entry(call.method).or_insert(now),
        };
        *end = (now + wait).max(*end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(600);

    fn call(method: &str, channel: &str) -> Call {
        Call::new(method, format!(r#"{{"channel": "{channel}"}}"#).as_bytes())
    }

    fn allowed(limits: &Limits) -> [bool; 3] {
        [call(POST, "C1"), call(POST, "C3"), call("chat.update", "C1")]
            .map(|call| limits.check(&call).is_ok())
    }

    #[test]
    fn a_limit_holds_for_its_method_in_every_channel() {
        for (method, expected) in [("chat.update", [true, true, false]), (POST, [false, false, true])] {
            let mut limits = Limits::default();
            limits.record_refusal(call(method, "C2"), WAIT);
            assert_eq!(allowed(&limits), expected);
        }
    }

    #[test]
    fn a_busy_channel_is_limited_alone_until_a_second_is_refused() {
        let mut limits = Limits::default();
        for (channel, expected) in [("C1", [false, true, true]), ("C2", [false, false, true])] {
            limits.record_success(call(POST, channel));
            limits.record_refusal(call(POST, channel), WAIT);
            assert_eq!(allowed(&limits), expected);
        }
    }
}
