//! Asking for a model until one answers.

use anyhow::Result;
use serde_json::{Value, json};

use super::Onboarding;
use super::dialogue::say;
use crate::cli::doctor::try_model;
use crate::config::{Config, ModelEntry, Provider, Role};
use crate::models::FaultKind;

const NAME: &str = "agents.defaults.model_name";

impl Onboarding {
    pub(super) async fn model(&mut self) -> Result<()> {
        say("\nModel");
        let config = self.draft.load(Role::Local)?;
        if let Some(entry) = default_entry(&config)
            && self.dialogue.confirm(&format!("{} is set up already. Use it?", entry.name), true).await?
            && (ask_model(&config, entry).await.is_ok() || self.keeps_anyway().await?)
        {
            return Ok(());
        }
        say("For any other server that speaks OpenAI's protocol, pick openai and give its address.");
        loop {
            let names = Provider::ALL.map(Provider::prefix);
            if let Some(picked) = self.dialogue.choose("Provider", &names).await? {
                return self.model_of(Provider::ALL[picked]).await;
            }
            say("Pick one, or type `skip` to go on without a model.");
        }
    }

    async fn model_of(&mut self, provider: Provider) -> Result<()> {
        let before = self.draft.clone();
        let mut address = provider.usual_api_base().to_owned();
        let (mut model, mut key) = (provider.usual_model().unwrap_or_default().to_owned(), String::new());
        let mut only_key_is_wrong = false;
        loop {
            if !only_key_is_wrong {
                address = self.ask_address(&address).await?;
                model = self.ask_model_name(provider, &model).await?;
            }
            key = self.ask_key(provider, key).await?;
            let name = format!("{}/{model}", provider.prefix());
            let mut entry = json!({"model": name});
            if !key.is_empty() {
                entry["api_key"] = json!(key);
            }
            if address != provider.usual_api_base() {
                entry["api_base"] = json!(address);
            }
            let others = before.get("model_list").as_array().into_iter().flatten();
            let others = others.filter(|other| *listed_name(other) != *name);
            self.draft
                .answer("model_list", [&entry].into_iter().chain(others).cloned().collect::<Value>())?;
            let config = self.draft.answer(NAME, json!(name))?;
            let Some(entry) = default_entry(&config) else { continue };
            let Err(kind) = ask_model(&config, entry).await else { return Ok(()) };
            only_key_is_wrong = kind == FaultKind::BadKey;
            let may_pass = matches!(kind, FaultKind::Passing { .. } | FaultKind::Exhausted);
            if may_pass && self.keeps_anyway().await? {
                return Ok(());
            }
        }
    }

    async fn ask_address(&mut self, default: &str) -> Result<String> {
        loop {
            let address = self.dialogue.ask("Address", default).await?;
            match ModelEntry::split_api_base(&address) {
                Ok(_) => return Ok(address),
                Err(why) => say(format!("Not accepted: {why}")),
            }
        }
    }

    async fn ask_model_name(&mut self, provider: Provider, default: &str) -> Result<String> {
        loop {
            let answer = self.dialogue.ask("Model name", default).await?;
            // OpenRouter's and Groq's own names begin with a maker's, which may be the provider's too.
            let own_prefix = format!("{}/", provider.prefix());
            let name = answer.strip_prefix(&own_prefix);
            let name = name.filter(|_| !matches!(provider, Provider::OpenRouter | Provider::Groq));
            match name.unwrap_or(&answer) {
                "" => say("Type the name by which the server knows the model."),
                name => return Ok(name.into()),
            }
        }
    }

    async fn ask_key(&mut self, provider: Provider, previous: String) -> Result<String> {
        let otherwise = match provider.key_variable() {
            _ if !previous.is_empty() => "the same again".into(),
            Some(variable) => format!("${variable} if that is set"),
            None => "none".into(),
        };
        loop {
            let key = self.dialogue.ask_secret(&format!("API key, or Enter for {otherwise}")).await?;
            if key.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Ok(if key.is_empty() { previous } else { key });
            }
            say("That holds a character that no key has; copy it again.");
        }
    }

    pub(super) async fn keeps_anyway(&mut self) -> Result<bool> {
        self.dialogue.confirm("Keep this model all the same?", false).await
    }
}

/// The name of an entry as it is written in `model_list`.
pub(super) fn listed_name(entry: &Value) -> &Value {
    entry.get("model_name").unwrap_or(&entry["model"])
}

pub(super) fn default_entry(config: &Config) -> Option<&ModelEntry> {
    config.models.entries.iter().find(|entry| Some(&entry.name) == config.models.default.as_ref())
}

async fn ask_model(config: &Config, entry: &ModelEntry) -> Result<(), FaultKind> {
    say(format!("Asking {} ...", entry.name));
    let tried = try_model(config, entry).await;
    say(match &tried {
        Ok(None) => "It answers.".into(),
        Ok(Some(small)) => format!("It answers, but {}. To change that, {}.", small.problem, small.remedy),
        Err((FaultKind::BadSetting(remedy), why)) => format!("That did not work: {why}. Please {remedy}."),
        Err((_, why)) => format!("That did not work: {why}"),
    });
    tried.map(drop).map_err(|(kind, _)| kind)
}
