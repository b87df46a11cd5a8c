//! What people write in place of our keys, often because another program's file has it that way.

use std::sync::LazyLock;

use operator_channels::Platform;

use crate::config::load::document::{Data, Node};
use crate::config::load::spelling::{letters, nearest};

static UNKNOWN_CHANNEL: LazyLock<String> = LazyLock::new(|| {
    let mut names: Vec<_> = channel_names().collect();
    let last = names.pop().unwrap_or_default();
    format!(
        "there is no such channel, only {} and {last}; remove it or set enabled to false",
        names.join(", ")
    )
});

const COMMON_KEYS: &str = "api_base api_key args backend base_url command concurrency \
    context_window credentials defaults disabled enabled env file headers host max_concurrent max_tokens model \
    model_name port profile proxy root servers streaming temperature timeout_seconds timezone token tool \
    url webhook_host webhook_port workspace";

/// What people write for `allow_from`, as letters. To ignore one could leave the bot open to everyone.
const ALLOW_FROM_SYNONYMS: &str =
    "allow allowed allowlist whitelist allowusers allowedusers allowids allowedids alloweduserids";

pub(super) fn is_common(key: &str) -> bool {
    let platform_keys = Platform::configurable().flat_map(|platform| platform.description().keys);
    COMMON_KEYS
        .split(' ')
        .chain(platform_keys.map(|key| key.name))
        .any(|common| common.eq_ignore_ascii_case(key))
}

pub(super) fn synonym_of(key: &str) -> Option<&'static str> {
    let key = letters(key);
    ALLOW_FROM_SYNONYMS.split(' ').any(|synonym| synonym == key).then_some("allow_from")
}

pub(super) fn in_variable(name: &str, value: &str) -> Option<&'static str> {
    if value.trim().is_empty() {
        let message = "is empty; list the ids for allow_from, or * to admit everyone";
        return letters(name).ends_with("allowfrom").then_some(message);
    }
    let channel = name.strip_prefix("CHANNELS_")?.strip_suffix("_ENABLED")?.split('_').next()?;
    let is_ours = channel_names().any(|ours| ours.eq_ignore_ascii_case(channel));
    (!is_ours && Node::text(value).as_bool() == Some(true)).then_some(UNKNOWN_CHANNEL.as_str())
}

pub(super) fn in_entry(parent: &str, key: &str, node: &Node) -> Option<&'static str> {
    const SERVERS: &str = r#"move its entries to tools.mcp.servers, as in {"tools": {"mcp": {"servers": {"NAME": {"command": "..."}}}}}"#;
    const KEYS: &str = r#"write one entry for each key, with the same model_name, as in [{"model_name": "main", "model": "...", "api_key": "KEY1"}, {"model_name": "main", "model": "...", "api_key": "KEY2"}]"#;
    match (letters(key).as_str(), &node.data) {
        ("mcpservers", _) => Some(SERVERS),
        ("apikey" | "apikeys", Data::List(_)) if parent.starts_with("model_list[") => Some(KEYS),
        _ if parent == "channels" && is_enabled(node) && is_other_channel(key) => {
            Some(UNKNOWN_CHANNEL.as_str())
        }
        _ => None,
    }
}

fn channel_names<'a>() -> impl Iterator<Item = &'a str> {
    Platform::configurable().map(|platform| platform.name())
}

/// Not one of ours, however it is spelt, and not a channel's key that stands one level too high.
fn is_other_channel(key: &str) -> bool {
    nearest(key, channel_names().chain(["enabled", "streaming", "mention_only"])).is_none()
}

fn is_enabled(channel: &Node) -> bool {
    let is_on =
        |node: &Node| node.as_bool() == Some(true) || matches!(&node.data, Data::Number(n) if n == "1");
    match &channel.data {
        Data::Object(entries) => entries.iter().any(|(key, node)| key == "enabled" && is_on(node)),
        _ => is_on(channel),
    }
}
