//! Telegram, by long polling.

#[cfg(feature = "telegram")]
pub(super) mod adapter;
mod markup;

use crate::{Description, Key, KeyKind, UserId};

/// Telegram gives these ids to everyone who writes as an anonymous admin or as a channel.
const SHARED_IDS: [u64; 3] = [1_087_968_824, 136_817_688, 777_000];

pub(super) static DESCRIPTION: Description = Description {
    keys: &[Key::required("token", KeyKind::Secret { variable: "TELEGRAM_BOT_TOKEN" }, "The bot's token.")
        .asked_as("Bot token")],
    parse_user_id,
    has_usernames: true,
    setup_steps: &["Send /newbot to https://t.me/BotFather and copy the token."],
    code_step: Some(|link, code| format!("or open {link}?start={code} and press Start.")),
    markup: Some(&markup::Html),
    #[cfg(feature = "telegram")]
    open: Some(|values, endpoint| adapter::telegram(values.get("token"), endpoint)),
    ..Description::DEFAULT
};

fn parse_user_id(word: &str) -> UserId {
    if word.parse().is_ok_and(|id| SHARED_IDS.contains(&id)) {
        return UserId::Shared("Telegram shares this id among all anonymous senders");
    }
    UserId::numeric(word)
}
