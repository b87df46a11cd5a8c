//! Discord, through its gateway.

#[cfg(feature = "discord")]
pub(super) mod adapter;
mod markup;

use crate::{Description, Key, KeyKind};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[Key::required("token", KeyKind::Secret { variable: "DISCORD_BOT_TOKEN" }, "The bot's token.")
        .asked_as("Bot token")],
    has_usernames: true,
    setup_steps: &[
        "Create an application at https://discord.com/developers/applications.",
        "Under Bot, turn on Message Content Intent, then reset the token and copy it.",
    ],
    invite_step: Some("Add the bot to a server of yours, so that you can write to it:"),
    markup: Some(&markup::Markdown),
    #[cfg(feature = "discord")]
    open: Some(|values, endpoint| adapter::discord(values.get("token"), endpoint)),
    ..Description::DEFAULT
};
