//! Where a message was written.

use serde::{Deserialize, Serialize};

use crate::{Chat, Place};

/// What it takes to answer a message. It travels as [`Chat::reply_token`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) message: String,
    pub(super) is_direct: bool,
    /// The first message of its thread.
    pub(super) root: Option<String>,
}

impl Origin {
    pub(super) fn of(chat: &Chat) -> Self {
        chat.reply_token.as_deref().and_then(|token| serde_json::from_str(token).ok()).unwrap_or_default()
    }

    pub(super) fn locate(&self, chat_id: String, thread: Option<String>) -> (Chat, Place) {
        let place = match thread {
            _ if self.is_direct => Place::Direct,
            Some(_) => Place::Thread,
            None => Place::Group,
        };
        (Chat { id: chat_id, thread, reply_token: serde_json::to_string(self).ok() }, place)
    }
}
