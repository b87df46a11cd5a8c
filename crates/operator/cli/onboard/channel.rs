//! Asking for a channel's tokens until they work, and learning its owner's id.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Result, anyhow};
use operator_channels::{Key, KeyKind, Platform, UserId};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use super::Onboarding;
use super::dialogue::{Dialogue, say};
use crate::chat::setup::Bot;
use crate::chat::webhook_url;
use crate::config::{Config, ConfigError, Connection, Role};

const CODE_LIFETIME: Duration = Duration::from_secs(600);

fn path_of(platform: Platform, key: &str) -> String {
    format!("channels.{}.{key}", platform.name())
}

fn connection_in(config: &Config, platform: Platform) -> Option<Connection> {
    config.channel(platform.name()).map(|channel| channel.connection.clone())
}

impl Onboarding {
    pub(super) async fn pick_channel(&mut self) -> Result<Option<Platform>> {
        let config = self.draft.load(Role::Local)?;
        let ready: Vec<_> = config.channels.iter().map(|each| each.connection.platform.name()).collect();
        let question = if ready.is_empty() {
            say("\nChannels");
            "Channel, or Enter to chat in the terminal only"
        } else {
            say(format!("\nChannels (set up: {})", ready.join(", ")));
            "Another channel, or Enter to go on"
        };
        let platforms: Vec<_> = Platform::configurable().filter(|platform| platform.can_open()).collect();
        let names: Vec<_> = platforms.iter().map(|platform| platform.name()).collect();
        Ok(self.dialogue.choose(question, &names).await?.map(|picked| platforms[picked]))
    }

    pub(super) async fn channel(&mut self, platform: Platform) -> Result<()> {
        platform.description().caveat.into_iter().for_each(say);
        // `enabled` is set only while the tokens are tried. In the file, it would keep the channel on, and
        // open to everyone, after the last id is removed from `allow_from`.
        self.draft.set(&path_of(platform, "enabled"), json!(true));
        let (bot, connection) = self.bot(platform).await?;
        self.draft.unset(&path_of(platform, "enabled"));
        // Save the address that the tokens were checked at, so that they go nowhere else if its variable is unset later.
        let proxy = connection.proxy.map(|proxy| proxy.expose().to_owned());
        for (key, url) in [("base_url", connection.base_url), ("proxy", proxy)] {
            let key = path_of(platform, key);
            let names_variable = self.draft.get(&key).as_str().is_some_and(|written| written.contains("${"));
            if url.is_some() && !names_variable {
                self.draft.set(&key, json!(url));
            }
        }
        if let Some(address) = connection.webhook_address {
            let url = webhook_url(address, platform);
            say(format!(
                "Forward a public HTTPS address to {url}, and give that address to the platform as its webhook."
            ));
        }
        if let (Some(step), Some(link)) = (platform.description().invite_step, &bot.identity.invite_url) {
            say(format!("{step}\n  {link}"));
        }
        let key = path_of(platform, "allow_from");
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

    async fn bot(&mut self, platform: Platform) -> Result<(Bot, Connection)> {
        let mut known = connection_in(&self.draft.load(Role::Local)?, platform);
        if known.is_none() || !self.dialogue.confirm("Its token is set already. Use that?", true).await? {
            known = None;
            platform.description().setup_steps.iter().for_each(say);
        }
        loop {
            let connection = match known.take() {
                Some(connection) => connection,
                None => self.ask_keys(platform).await?,
            };
            let may_work_later = match Bot::examine(&connection).await {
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
            if may_work_later && self.dialogue.confirm("Try the same token again?", true).await? {
                known = Some(connection);
            }
        }
    }

    async fn ask_keys(&mut self, platform: Platform) -> Result<Connection> {
        loop {
            for key in platform.description().keys {
                if let Some(question) = key.question
                    && let Some(value) = self.ask_value(key, question).await?
                {
                    self.draft.answer(&path_of(platform, key.name), value)?;
                }
            }
            match connection_in(&self.draft.load(Role::Local)?, platform) {
                Some(connection) => return Ok(connection),
                None => say("That is a placeholder, or else a variable keeps this channel off."),
            }
        }
    }

    /// None if an optional key is left out.
    async fn ask_value(&mut self, key: &Key, question: &str) -> Result<Option<Value>> {
        loop {
            let answer = match key.kind {
                KeyKind::Boolean => return Ok(Some(json!(self.dialogue.confirm(question, false).await?))),
                KeyKind::Id | KeyKind::Url => self.dialogue.ask(question, "").await?,
                _ => self.dialogue.ask_secret(question).await?,
            };
            if !answer.is_empty() || !key.is_required {
                return Ok((!answer.is_empty()).then(|| json!(answer)));
            }
        }
    }

    async fn owner(&mut self, platform: Platform, bot: &Bot) -> Result<String> {
        let gateway = self.draft.load(Role::Local)?.gateway;
        loop {
            let code = one_time_code()?;
            let show = || {
                say(format!("\nSend {} this code in a direct message: {code}", bot.identity.name));
                if let (Some(step), Some(link)) = (platform.description().code_step, &bot.identity.invite_url)
                {
                    say(step(link, &code));
                }
                say(
                    "Whoever sends it is the only one whom the bot will hear. Waiting ... (or type your user id)",
                );
            };
            let heard = bot.await_owner(&code, &gateway, show, |trouble| say(trouble));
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
async fn typed_id(dialogue: &mut Dialogue, platform: Platform, code: &str) -> Result<String> {
    loop {
        let typed = dialogue.line().await?;
        match (platform.description().parse_user_id)(&typed) {
            _ if typed == code => say("Send the code to the bot in the chat, not here."),
            _ if typed.is_empty() && !std::io::stdin().is_terminal() => std::future::pending().await,
            UserId::Valid(id) => return Ok(id),
            UserId::Shared(why) | UserId::Mistake(why) => say(format!("That id cannot be used: {why}.")),
            _ => say(format!(
                "That is no {} user id. Send the code to the bot, or type `skip`.",
                platform.name()
            )),
        }
    }
}

fn one_time_code() -> Result<String> {
    let bytes = generate(&SystemRandom::new()).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(format!("{:08}", u64::from_ne_bytes(bytes.expose()) % 100_000_000))
}
