//! A business may write only within 24 hours of a person's last message.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::{Chat, Error};

/// A minute is left for clocks that differ and for the way to Meta.
const LENGTH: Duration = Duration::from_mins(24 * 60 - 1);

/// The message that opened the window. It is kept as the chat's reply token, so it survives a restart.
pub(super) struct Window<'a> {
    /// In seconds since 1970.
    pub(super) opened_at: u64,
    pub(super) message_id: &'a str,
}

impl<'a> Window<'a> {
    /// Stands for a window that Meta has called closed.
    pub(super) const CLOSED: Self = Self { opened_at: 0, message_id: "" };

    pub(super) fn of(chat: &'a Chat) -> Option<Self> {
        let (opened_at, message_id) = chat.reply_token.as_deref()?.split_once(' ')?;
        Some(Self { opened_at: opened_at.parse().ok()?, message_id })
    }

    /// Meta would accept a later message, and then not deliver it.
    pub(super) fn check(chat: &'a Chat) -> Result<(), Error> {
        if Self::of(chat).is_none_or(|window| window.is_open()) {
            return Ok(());
        }
        Err(Error::ReplyWindowClosed(
            "WhatsApp allows no message 24 hours after the person's last one".into(),
        ))
    }

    pub(super) fn reply_token(&self) -> String {
        format!("{} {}", self.opened_at, self.message_id)
    }

    pub(super) fn start(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_secs(self.opened_at))
    }

    pub(super) fn is_open(&self) -> bool {
        self.start().and_then(|start| start.elapsed().ok()).is_none_or(|age| age < LENGTH)
    }
}
