//! DingTalk, in Stream mode.

#[cfg(feature = "dingtalk")]
mod adapter;
mod markup;

use crate::{Description, Key, KeyKind, UserId};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required("client_id", KeyKind::Id, "The app's Client ID, `ding...`.")
            .asked_as("Client ID, ding..."),
        Key::required(
            "client_secret",
            KeyKind::Secret { variable: "DINGTALK_CLIENT_SECRET" },
            "The app's Client Secret.",
        )
        .asked_as("Client Secret"),
    ],
    // Each edit counts against a monthly quota.
    streams_by_default: false,
    parse_user_id,
    setup_steps: &[
        "At https://open-dev.dingtalk.com, create an internal app, add a robot to it and choose Stream mode.",
        "Grant it qyapi_robot_sendmsg and Card.Instance.Write.",
        "Publish the app, and copy the Client ID and the Client Secret.",
    ],
    markup: Some(&markup::Markdown),
    #[cfg(feature = "dingtalk")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};

/// An organisation chooses its own staff ids, such as `0451` or `manager3101`.
fn parse_user_id(word: &str) -> UserId {
    if word.starts_with("$:") {
        return UserId::Mistake("is a sender id; use the person's staff id (UserId in the admin console)");
    }
    UserId::valid_if(
        !word.is_empty() && !word.starts_with('@') && word.bytes().all(|c| c.is_ascii_graphic()),
        word,
    )
}
