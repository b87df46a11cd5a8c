//! Which channels are on, and who is heard in them.

use super::settings::{Channel, Channels};
use super::{AccessList, ChannelSettings, Connection, Resolver, Role, Tokens};
use crate::config::load::places;
use crate::config::load::secret::{self, Secret};

/// A token's key, its usual variable and its value.
type TokenKey<'a> = (&'static str, &'static str, &'a mut Option<String>);

impl Resolver<'_> {
    /// `confined` is whether both the workspace restriction and the sandbox are on.
    pub(super) fn channels(&mut self, channels: &mut Channels, confined: bool) -> Vec<ChannelSettings> {
        let Channels { telegram, discord, slack } = channels;
        let token = [("token", "TELEGRAM_BOT_TOKEN", &mut telegram.token)];
        let telegram_tokens =
            self.tokens("telegram", &mut telegram.common, token).map(|[token]| Tokens::Telegram(token));
        let token = [("token", "DISCORD_BOT_TOKEN", &mut discord.token)];
        let discord_tokens =
            self.tokens("discord", &mut discord.common, token).map(|[token]| Tokens::Discord(token));
        let both = [
            ("bot_token", "SLACK_BOT_TOKEN", &mut slack.bot_token),
            ("app_token", "SLACK_APP_TOKEN", &mut slack.app_token),
        ];
        let slack_tokens =
            self.tokens("slack", &mut slack.common, both).map(|[bot, app]| Tokens::Slack { bot, app });

        let mut enabled = Vec::new();
        for (name, channel, tokens) in [
            ("telegram", &telegram.common, telegram_tokens),
            ("discord", &discord.common, discord_tokens),
            ("slack", &slack.common, slack_tokens),
        ] {
            if channel.enabled == Some(true) {
                enabled.extend(self.channel(name, channel, tokens, confined));
            }
        }
        enabled
    }

    /// Settles whether the channel is on, and gives its tokens if all are usable.
    fn tokens<const N: usize>(
        &mut self,
        name: &str,
        channel: &mut Channel,
        mut keys: [TokenKey; N],
    ) -> Option<[Secret; N]> {
        for (key, variable, value) in &mut keys {
            self.environment.files_for(variable);
            if channel.enabled != Some(false) {
                self.fill_secret(value, variable, &format!("channels.{name}.{key}"));
            }
        }
        let mut missing: Vec<_> =
            keys.iter().filter(|(.., value)| value.is_none()).map(|(key, ..)| *key).collect();
        missing.extend(channel.allow_from.is_empty().then_some("allow_from"));
        let is_real = |token: &String| !secret::is_placeholder(token);
        let is_begun = !channel.allow_from.is_empty()
            || keys.iter().any(|(.., value)| value.as_ref().is_some_and(is_real));
        let is_half_set_up = channel.enabled.is_none() && is_begun && !missing.is_empty();
        if is_half_set_up && self.role == Role::Gateway {
            self.report.warn(format!("channels.{name} stays off until it has its {}", missing.join(" and ")));
        }
        if !*channel.enabled.get_or_insert(missing.is_empty()) {
            return None;
        }
        let tokens = keys.into_iter().filter_map(|(key, variable, value)| {
            let problem = match value {
                Some(token) if !secret::is_placeholder(token) => return Some(Secret::new(token.clone())),
                Some(_) => "is still a placeholder",
                None => "is missing",
            };
            if self.role == Role::Gateway {
                let message = format!("{problem}; set it or {variable}, or set enabled to false");
                self.report.error(&format!("channels.{name}.{key}"), message);
            }
            None
        });
        tokens.collect::<Vec<_>>().try_into().ok()
    }

    fn channel(
        &mut self,
        name: &'static str,
        channel: &Channel,
        tokens: Option<Tokens>,
        confined: bool,
    ) -> Option<ChannelSettings> {
        let allow_from = AccessList::new(name, &channel.allow_from);
        let approvers = AccessList::new(name, &channel.approvers);
        if self.role == Role::Gateway {
            self.review_access(name, &allow_from, &approvers, confined);
        }
        let base_url = channel.base_url.as_deref();
        let base_url =
            base_url.and_then(|url| self.report.accept(&format!("channels.{name}.base_url"), origin(url)));
        if let Some(proxy) = &channel.proxy {
            let url = places::url(proxy, &["http", "https", "socks5", "socks5h"]);
            self.report.accept(&format!("channels.{name}.proxy"), url);
        }
        Some(ChannelSettings {
            connection: Connection {
                tokens: tokens?,
                base_url,
                proxy: channel.proxy.clone().map(Secret::new),
            },
            allow_from,
            approvers,
            mention_only: channel.group_trigger.mention_only,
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

fn origin(text: &str) -> Result<String, String> {
    let url = places::base_url(text)?;
    let has_path = url.matches('/').count() > "://".matches('/').count();
    if has_path {
        Err("expected the origin only, with no path, such as http://127.0.0.1:8081".into())
    } else {
        Ok(url)
    }
}
