//! An ordinary QQ account, through a OneBot v11 implementation such as NapCat.

#[cfg(feature = "onebot")]
mod adapter;

use crate::markdown::{Limit, Markup};
use crate::{Description, Key, KeyKind};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required(
            "ws_url",
            KeyKind::Url,
            "The address of its WebSocket server, such as `ws://127.0.0.1:3001`.",
        )
        .asked_as("WebSocket address, such as ws://127.0.0.1:3001"),
        Key::optional(
            "access_token",
            KeyKind::Secret { variable: "ONEBOT_ACCESS_TOKEN" },
            "That server's token.",
        )
        .asked_as("Access token"),
    ],
    has_base_url: false,
    caveat: Some("Tencent does not sanction OneBot and may restrict the account, so use a spare one."),
    setup_steps: &[
        "Install a OneBot v11 implementation such as NapCat, and log the account in.",
        "In its network settings, add a WebSocket server on 127.0.0.1 with a token.",
    ],
    markup: Some(&PlainText),
    #[cfg(feature = "onebot")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};

struct PlainText;

impl Markup for PlainText {
    /// QQ takes about 4,500 characters, and fewer from an account that it distrusts.
    fn limit(&self) -> Limit {
        Limit { utf16_units: 3_000, ..Limit::NONE }
    }
}
