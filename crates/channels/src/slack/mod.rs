//! Slack, in Socket Mode.

#[cfg(feature = "slack")]
pub(super) mod adapter;
mod markup;

use crate::{Description, Key, KeyKind, UserId};

/// Describes a Slack app with the scopes, events and settings that the adapter needs.
#[cfg_attr(not(feature = "slack"), allow(unreachable_pub))]
pub const SLACK_MANIFEST: &str = include_str!("manifest.yaml");

pub(super) static DESCRIPTION: Description = Description {
    keys: &[
        Key::required(
            "bot_token",
            KeyKind::Secret { variable: "SLACK_BOT_TOKEN" },
            "The bot token, `xoxb-...`.",
        )
        .asked_as("Bot token, xoxb-..."),
        Key::required(
            "app_token",
            KeyKind::Secret { variable: "SLACK_APP_TOKEN" },
            "The app-level token for Socket Mode, `xapp-...`.",
        )
        .asked_as("App-level token, xapp-..."),
    ],
    parse_user_id,
    has_usernames: true,
    // Slack keeps `/` for its own commands.
    command_prefix: '!',
    setup_steps: &[
        "At https://api.slack.com/apps, create an app from this manifest (YAML):\n",
        SLACK_MANIFEST,
        "Install the app, and copy the bot token from OAuth & Permissions.",
        "Under Basic Information, create an app-level token with the scope connections:write.",
    ],
    unsafe_log_targets: &["slack_morphism"],
    markup: Some(&markup::Mrkdwn),
    #[cfg(feature = "slack")]
    open: Some(|values, endpoint| adapter::slack(values.get("bot_token"), values.get("app_token"), endpoint)),
    ..Description::DEFAULT
};

/// A short word of capitals only, such as `WENDY`, is a name.
fn parse_user_id(word: &str) -> UserId {
    let is_id = word.starts_with(['U', 'W'])
        && word.bytes().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit())
        && (word.len() >= 9 || word.bytes().any(|c| c.is_ascii_digit()));
    if is_id { UserId::Valid(word.to_owned()) } else { UserId::numeric(word) }
}
