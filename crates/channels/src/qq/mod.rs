//! QQ, through Tencent's official Bot API.

#[cfg(feature = "qq")]
mod adapter;
mod markup;

use crate::{Description, Key, KeyKind, UserId};

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required("app_id", KeyKind::Id, "The bot's AppID.").asked_as("App ID, a number"),
        Key::required("app_secret", KeyKind::Secret { variable: "QQ_APP_SECRET" }, "The bot's AppSecret.")
            .asked_as("AppSecret"),
    ],
    parse_user_id,
    setup_steps: &[
        "Create a bot at https://q.qq.com, and copy its AppID and AppSecret.",
        "Add your account to its sandbox, and this machine's public address to its IP allowlist.",
    ],
    markup: Some(&markup::Markdown),
    #[cfg(feature = "qq")]
    open: Some(adapter::open),
    ..Description::DEFAULT
};

fn parse_user_id(word: &str) -> UserId {
    if word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return UserId::Valid(word.to_ascii_uppercase());
    }
    match UserId::numeric(word) {
        UserId::Valid(_) => UserId::Mistake(
            "QQ never tells a bot an account number; use the openid of 32 hex digits that `operator onboard` learns, \
             or the channel onebot, which works with account numbers",
        ),
        other => other,
    }
}
