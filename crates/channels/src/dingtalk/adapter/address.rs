//! How a chat is addressed. The API knows a direct chat only by the person's staff id, so that is its id here.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Chat, Place};

const PERSON: &str = "staff:";

pub(super) enum Target<'a> {
    Person(&'a str),
    Group(&'a str),
}

impl<'a> Target<'a> {
    pub(super) fn of(chat_id: &'a str) -> Self {
        chat_id.strip_prefix(PERSON).map_or(Self::Group(chat_id), Self::Person)
    }

    pub(super) fn locate(&self) -> (Chat, Place) {
        match self {
            Self::Person(id) => (Chat::new(format!("{PERSON}{id}"), None), Place::Direct),
            Self::Group(id) => (Chat::new((*id).to_owned(), None), Place::Group),
        }
    }
}

/// Each message brings a webhook for the answers, which works until `end_millis` at most.
pub(super) fn reply_token(webhook: &str, end_millis: u64) -> String {
    format!("{end_millis} {webhook}")
}

/// The webhook in the chat's reply token, unless it has ended.
pub(super) fn open_webhook(chat: &Chat) -> Option<&str> {
    let (end_millis, webhook) = chat.reply_token.as_deref()?.split_once(' ')?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    (now.as_millis() < end_millis.parse::<u128>().ok()?).then_some(webhook)
}
