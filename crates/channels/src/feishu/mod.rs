//! Feishu and Lark, through their long connection.

#[cfg(feature = "feishu")]
mod adapter;
mod markup;

use crate::{Description, Key, KeyKind, UserId};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::optional("is_lark", KeyKind::Boolean, "Whether the app is on Lark rather than Feishu.")
            .asked_as("Is the app on Lark (larksuite.com)?"),
        Key::required("app_id", KeyKind::Id, "The app's id, `cli_...`.").asked_as("App ID, cli_..."),
        Key::required("app_secret", KeyKind::Secret { variable: "FEISHU_APP_SECRET" }, "The app's secret.")
            .asked_as("App Secret"),
    ],
    parse_user_id,
    setup_steps: &[
        "At https://open.feishu.cn/app or https://open.larksuite.com/app, create a custom app and add the Bot feature.",
        "Grant it im:message, im:message.p2p_msg:readonly, im:message.group_at_msg:readonly and im:resource.",
        "Publish a version, and copy the App ID and the App Secret.",
        "While the code is shown below, open Events & Callbacks and choose the long connection for both.",
        "Add the event im.message.receive_v1 and the callback card.action.trigger, and publish again.",
    ],
    markup: Some(&markup::CardMarkdown),
    #[cfg(feature = "feishu")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};

fn parse_user_id(word: &str) -> UserId {
    match word.split_once('_') {
        Some(("ou", rest)) => {
            UserId::valid_if(!rest.is_empty() && rest.bytes().all(|c| c.is_ascii_alphanumeric()), word)
        }
        Some(("oc" | "on" | "cli", _)) => {
            UserId::Mistake("is a chat, union or app id; use the person's open id, which begins with ou_")
        }
        _ => UserId::Other,
    }
}
