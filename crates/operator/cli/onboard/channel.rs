//! Asking for a channel's tokens until they work, and learning its owner's id.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, anyhow};
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::Onboarding;
use super::dialogue::{Dialogue, say};
use crate::chat::setup::{Bot, SLACK_MANIFEST};
use crate::config::{Config, ConfigError, Connection, Role, is_id};

const CODE_LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Platform {
    name: &'static str,
    /// Each token's key and question.
    tokens: &'static [(&'static str, &'static str)],
    steps: &'static [&'static str],
}

const PLATFORMS: [Platform; 3] = [
    Platform {
        name: "telegram",
        tokens: &[("token", "Bot token")],
        steps: &["Send /newbot to https://t.me/BotFather and copy the token."],
    },
    Platform {
        name: "discord",
        tokens: &[("token", "Bot token")],
        steps: &[
            "Create an application at https://discord.com/developers/applications.",
            "Under Bot, turn on Message Content Intent, then reset the token and copy it.",
        ],
    },
    Platform {
        name: "slack",
        tokens: &[("bot_token", "Bot token, xoxb-..."), ("app_token", "App-level token, xapp-...")],
        steps: &[
            "At https://api.slack.com/apps, create an app from this manifest (YAML):\n",
            SLACK_MANIFEST,
            "Install the app, and copy the bot token from OAuth & Permissions.",
            "Under Basic Information, create an app-level token with the scope connections:write.",
        ],
    },
];

impl Platform {
    fn key(&self, key: &str) -> String {
        format!("channels.{}.{key}", self.name)
    }

    fn connection(&self, config: &Config) -> Option<Connection> {
        let mut connections = config.channels.iter().map(|channel| &channel.connection);
        connections.find(|connection| connection.tokens.channel_name() == self.name).cloned()
    }
}

impl Onboarding {
    pub(super) async fn pick_channel(&mut self) -> Result<Option<&'static Platform>> {
        let config = self.draft.load(Role::Local)?;
        let ready: Vec<_> =
            config.channels.iter().map(|each| each.connection.tokens.channel_name()).collect();
        let question = if ready.is_empty() {
            say("\nChannels");
            "Channel, or Enter to chat in the terminal only"
        } else {
            say(format!("\nChannels (set up: {})", ready.join(", ")));
            "Another channel, or Enter to go on"
        };
        let picked = self.dialogue.choose(question, &PLATFORMS.map(|platform| platform.name)).await?;
        Ok(picked.map(|picked| &PLATFORMS[picked]))
    }

    pub(super) async fn channel(&mut self, platform: &Platform) -> Result<()> {
        // `enabled` is set only while the tokens are tried. In the file, it would keep the channel on, and
        // open to everyone, after the last id is removed from `allow_from`.
        self.draft.set(&platform.key("enabled"), json!(true));
        let (bot, connection) = self.bot(platform).await?;
        self.draft.unset(&platform.key("enabled"));
        // The tokens were proved there, and must not go elsewhere when the variable is gone.
        let proxy = connection.proxy.map(|proxy| proxy.expose().to_owned());
        for (key, url) in [("base_url", connection.base_url), ("proxy", proxy)] {
            let key = platform.key(key);
            let names_variable = self.draft.get(&key).as_str().is_some_and(|written| written.contains("${"));
            if url.is_some() && !names_variable {
                self.draft.set(&key, json!(url));
            }
        }
        if let ("discord", Some(link)) = (platform.name, &bot.identity.invite_url) {
            say(format!("Add the bot to a server of yours, so that you can write to it:\n  {link}"));
        }
        let key = platform.key("allow_from");
        let listed = self.draft.get(&key).clone();
        if listed.as_array().is_some_and(|ids| !ids.is_empty())
            && self.dialogue.confirm(&format!("It hears {listed}. Keep that?"), true).await?
        {
            return Ok(());
        }
        if let Err(overridden) = self.draft.answer(&key, json!([])) {
            say(format!("{overridden} It says who is heard."));
            return Ok(());
        }
        let owner = self.owner(platform, &bot).await?;
        self.draft.answer(&key, json!([owner]))?;
        Ok(())
    }

    async fn bot(&mut self, platform: &Platform) -> Result<(Bot, Connection)> {
        let mut known = platform.connection(&self.draft.load(Role::Local)?);
        if known.is_none() || !self.dialogue.confirm("Its token is set already. Use that?", true).await? {
            known = None;
            platform.steps.iter().for_each(say);
        }
        loop {
            let connection = match known.take() {
                Some(connection) => connection,
                None => self.ask_tokens(platform).await?,
            };
            let may_mend = match Bot::examine(&connection).await {
                Ok(bot) => {
                    say(format!("The bot is {}.", bot.identity.name));
                    for finding in &bot.findings {
                        let weight = if finding.fatal { "It cannot work yet" } else { "Note" };
                        say(format!("{weight}: {}; {}.", finding.problem, finding.remedy));
                    }
                    if !bot.findings.iter().any(|finding| finding.fatal) {
                        return Ok((bot, connection));
                    }
                    true
                }
                Err(error) => {
                    say(format!("That did not work: {error}"));
                    error.is_outage()
                }
            };
            if may_mend && self.dialogue.confirm("Try the same token again?", true).await? {
                known = Some(connection);
            }
        }
    }

    async fn ask_tokens(&mut self, platform: &Platform) -> Result<Connection> {
        loop {
            for (key, question) in platform.tokens {
                let mut token = String::new();
                while token.is_empty() {
                    token = self.dialogue.ask_secret(question).await?;
                }
                self.draft.answer(&platform.key(key), json!(token))?;
            }
            match platform.connection(&self.draft.load(Role::Local)?) {
                Some(connection) => return Ok(connection),
                None => say("That is a placeholder, or else a variable keeps this channel off."),
            }
        }
    }

    async fn owner(&mut self, platform: &Platform, bot: &Bot) -> Result<String> {
        let state_dir = self.draft.load(Role::Local)?.gateway.state_dir;
        loop {
            let code = one_time_code()?;
            let show = || {
                say(format!("\nSend {} this code in a direct message: {code}", bot.identity.name));
                if let ("telegram", Some(link)) = (platform.name, &bot.identity.invite_url) {
                    say(format!("or open {link}?start={code} and press Start."));
                }
                say(
                    "Whoever sends it is the only one whom the bot will hear. Waiting ... (or type your user id)",
                );
            };
            let heard = bot.await_owner(&code, &state_dir, show, |trouble| say(trouble));
            tokio::select! {
                owner = heard => {
                    let owner = owner.map_err(|error| ConfigError::new(format!("{error:#}")))?;
                    say(format!("The owner is {}.", owner.label()));
                    return Ok(owner.id);
                }
                id = typed_id(&mut self.dialogue, platform, &code) => return id,
                () = tokio::time::sleep(CODE_LIFETIME) => say("The code has expired."),
            }
            if !self.dialogue.confirm("Try a new code?", true).await? {
                return Err(super::Skipped.into());
            }
        }
    }
}

/// In a pipe, an empty line means to wait for the code, and the next line answers the next question.
async fn typed_id(dialogue: &mut Dialogue, platform: &Platform, code: &str) -> Result<String> {
    loop {
        match dialogue.line().await? {
            typed if typed == code => say("Send the code to the bot in the chat, not here."),
            id if is_id(platform.name, &id, false) => return Ok(id),
            empty if empty.is_empty() && !std::io::stdin().is_terminal() => std::future::pending().await,
            _ => say(format!(
                "That is no {} user id. Send the code to the bot, or type `skip`.",
                platform.name
            )),
        }
    }
}

fn one_time_code() -> Result<String> {
    let bytes = generate(&SystemRandom::new()).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(format!("{:08}", u64::from_ne_bytes(bytes.expose()) % 100_000_000))
}
