//! LINE, through the Messaging API of an Official Account.

#[cfg(feature = "line")]
mod adapter;

use crate::markdown::{Limit, Markup};
use crate::{Description, Key, KeyKind, UserId};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required(
            "channel_access_token",
            KeyKind::Secret { variable: "LINE_CHANNEL_ACCESS_TOKEN" },
            "The long-lived channel access token.",
        )
        .asked_as("Channel access token"),
        Key::required(
            "channel_secret",
            KeyKind::Secret { variable: "LINE_CHANNEL_SECRET" },
            "The channel secret, with which LINE signs its webhooks.",
        )
        .asked_as("Channel secret"),
    ],
    uses_webhook: true,
    parse_user_id,
    setup_steps: &[
        "At https://manager.line.biz, create an Official Account and enable the Messaging API in its settings.",
        "Turn off its auto-reply and greeting messages there.",
        "At https://developers.line.biz/console, copy the channel secret from Basic settings.",
        "Under Messaging API, issue a long-lived channel access token.",
        "On that page you will also enter the webhook URL, and turn on Use webhook and Webhook redelivery.",
    ],
    invite_step: Some("Add the bot as a friend:"),
    markup: Some(&PlainText),
    #[cfg(feature = "line")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};

/// LINE has no markup.
struct PlainText;

impl Markup for PlainText {
    fn limit(&self) -> Limit {
        Limit { utf16_units: 5_000, ..Limit::NONE }
    }
}

fn parse_user_id(word: &str) -> UserId {
    let is_hex = |digits: &str| digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    match word.split_at_checked(1) {
        Some(("U" | "u", digits)) if is_hex(digits) => UserId::Valid(format!("U{}", digits.to_lowercase())),
        Some(("C" | "R", digits)) if is_hex(digits) => {
            UserId::Shared("it is the id of a group, not of a person")
        }
        _ => UserId::Other,
    }
}
