//! Which channels are on, and who is heard in them.

use operator_channels::{Key, KeyKind, Platform};
use serde_json::{Value, json};

use super::channel_keys;
use super::settings::{Channel, ChannelSection, Channels, Gateway};
use super::{AccessList, ChannelSettings, Connection, Resolver, Role};
use crate::config::load::addresses;
use crate::config::load::secret::{self, Secret};

type KeyValues = Vec<(&'static str, Secret)>;

impl Resolver<'_> {
    /// `confined` is whether both the workspace restriction and the sandbox are on.
    pub(super) fn channels(
        &mut self,
        channels: &mut Channels,
        gateway: &Gateway,
        confined: bool,
    ) -> Vec<ChannelSettings> {
        let mut enabled = Vec::new();
        for platform in Platform::configurable() {
            let Some(section) = channels.0.get_mut(platform.name()) else { continue };
            self.read_usual_variables(platform, section);
            if self.decide_enabled(platform, section) {
                let values = self.key_values(platform, section);
                enabled.extend(self.channel(platform, &section.common, values, gateway, confined));
            }
        }
        enabled
    }

    fn read_usual_variables(&mut self, platform: Platform, section: &mut ChannelSection) {
        for key in platform.description().keys {
            let KeyKind::Secret { variable } = key.kind else { continue };
            // The file is protected from the agent even if the channel is off.
            self.environment.files_for(variable);
            if section.common.enabled != Some(false) {
                let mut value = value_of(section, key).map(String::from);
                self.fill_secret(&mut value, variable, &path_of(platform, key));
                section.own.insert(key.name.into(), json!(value));
            }
        }
    }

    /// Unless `enabled` is set, a channel is on once it has its required keys and `allow_from`.
    fn decide_enabled(&mut self, platform: Platform, section: &mut ChannelSection) -> bool {
        let required = || platform.description().keys.iter().filter(|key| key.is_required);
        let has_allow_from = !section.common.allow_from.is_empty();
        let mut missing: Vec<_> =
            required().filter(|key| value_of(section, key).is_none()).map(|key| key.name).collect();
        missing.extend((!has_allow_from).then_some("allow_from"));
        let is_begun = has_allow_from
            || required()
                .filter_map(|key| value_of(section, key))
                .any(|value| !secret::is_placeholder(value));
        let is_half_set_up = section.common.enabled.is_none() && is_begun && !missing.is_empty();
        if is_half_set_up && self.role == Role::Gateway {
            let (name, missing) = (platform.name(), missing.join(" and "));
            self.report.warn(format!("channels.{name} stays off until it has its {missing}"));
        }
        *section.common.enabled.get_or_insert(missing.is_empty())
    }

    /// None if the channel cannot start with these values.
    fn key_values(&mut self, platform: Platform, section: &ChannelSection) -> Option<KeyValues> {
        let (mut values, mut is_usable) = (Vec::new(), true);
        for key in platform.description().keys {
            let variable = channel_keys::variable(platform, key);
            let unusable = |why| format!("{why}; set it or {variable}, or set enabled to false");
            let problem = match value_of(section, key) {
                Some(_) if key.is_refused => key.help.into(),
                Some(value) if secret::is_placeholder(value) => unusable("is still a placeholder"),
                None if key.is_required => unusable("is missing"),
                value => {
                    values.extend(value.map(|value| (key.name, Secret::new(value.into()))));
                    continue;
                }
            };
            is_usable = false;
            if self.role == Role::Gateway || key.is_refused {
                self.report.error(&path_of(platform, key), problem);
            }
        }
        is_usable.then_some(values)
    }

    fn channel(
        &mut self,
        platform: Platform,
        channel: &Channel,
        values: Option<KeyValues>,
        gateway: &Gateway,
        confined: bool,
    ) -> Option<ChannelSettings> {
        let name = platform.name();
        let allow_from = AccessList::new(platform, &channel.allow_from);
        let approvers = AccessList::new(platform, &channel.approvers);
        for (key, list) in [("allow_from", &allow_from), ("approvers", &approvers)] {
            for (index, remedy) in list.mistakes() {
                self.report.error(&format!("channels.{name}.{key}[{index}]"), remedy);
            }
        }
        if self.role == Role::Gateway {
            self.review_access(name, &allow_from, &approvers, confined);
        }
        let base_url = channel.base_url.as_deref();
        let base_url =
            base_url.and_then(|url| self.report.accept(&format!("channels.{name}.base_url"), origin(url)));
        if let Some(proxy) = &channel.proxy {
            let url = addresses::url(proxy, &["http", "https", "socks5", "socks5h"]);
            self.report.accept(&format!("channels.{name}.proxy"), url);
        }
        let webhook_address = platform.description().uses_webhook.then(|| {
            let address = addresses::socket_address(&gateway.webhook_host, gateway.webhook_port);
            self.report.accept("gateway.webhook_host", address)
        });
        Some(ChannelSettings {
            connection: Connection {
                platform,
                values: values?,
                base_url,
                proxy: channel.proxy.clone().map(Secret::new),
                webhook_address: webhook_address.flatten(),
            },
            allow_from,
            approvers,
            mention_only: channel.group_trigger.mention_only,
            context_from: channel.context_from,
            streaming: channel.streaming,
        })
    }

    fn review_access(&mut self, name: &str, allow_from: &AccessList, approvers: &AccessList, confined: bool) {
        let path = format!("channels.{name}.allow_from");
        let remedy = r#"list the ids to admit, or write ["*"] to admit everyone on purpose"#;
        if allow_from.is_empty() && confined {
            self.report.warn(format!("{path} is empty, so everyone can use the bot; {remedy}"));
        } else if allow_from.is_empty() {
            let danger = "is empty, which admits everyone, while restrict_to_workspace or the sandbox is off";
            self.report.error(&path, format!("{danger}; {remedy}"));
        }
        for (key, list) in [("allow_from", allow_from), ("approvers", approvers)] {
            if list.has_names() {
                self.report.warn(format!(
                    "channels.{name}.{key} has usernames, and names can change hands; ids are safer"
                ));
            }
            for (index, reason) in list.useless_entries() {
                self.report.warn(format!("channels.{name}.{key}[{index}] matches nobody: {reason}"));
            }
        }
        if approvers.has_id_outside(allow_from) {
            self.report.warn(format!(
                "channels.{name}.approvers has an id that allow_from lacks, so it cannot approve"
            ));
        }
    }
}

fn path_of(platform: Platform, key: &Key) -> String {
    format!("channels.{}.{}", platform.name(), key.name)
}

/// A boolean that is false counts as unset.
fn value_of<'a>(section: &'a ChannelSection, key: &Key) -> Option<&'a str> {
    match section.own.get(key.name)? {
        Value::Bool(true) => Some("true"),
        other => other.as_str(),
    }
}

fn origin(text: &str) -> Result<String, String> {
    let url = addresses::base_url(text)?;
    let has_path = url.matches('/').count() > "://".matches('/').count();
    if has_path {
        Err("expected the origin only, with no path, such as http://127.0.0.1:8081".into())
    } else {
        Ok(url)
    }
}
