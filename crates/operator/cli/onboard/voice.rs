//! Offering to transcribe voice notes with the provider of the chat model.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Onboarding;
use super::dialogue::{Skipped, say};
use super::model::{default_entry, listed_name};
use crate::config::{ModelEntry, Provider, Role};
use crate::models::check_transcription;

impl Onboarding {
    pub(super) async fn voice(&mut self) -> Result<()> {
        let config = self.draft.load(Role::Local)?;
        let Some(chat_model) = default_entry(&config).filter(|_| config.models.voice.is_empty()) else {
            return Ok(());
        };
        let Some(name) = speech_model(chat_model) else { return Ok(()) };
        say("\nVoice notes");
        if !self.dialogue.confirm(&format!("Transcribe them with {name}, on the same account?"), true).await?
        {
            return Ok(());
        }
        let mut list = self.draft.get("model_list").as_array().cloned().unwrap_or_default();
        if !list.iter().any(|entry| listed_name(entry) == name) {
            let beside = list.iter().find(|entry| *listed_name(entry) == *chat_model.name);
            list.push(with_access_of(beside.unwrap_or(&Value::Null), name));
        }
        // In this order, the new entry is never taken for the first chat model.
        self.draft.answer("voice.model_name", json!(name))?;
        let config = self.draft.answer("model_list", list.into())?;
        let Some(entry) = config.models.voice.first() else { bail!(Skipped) };
        say(format!("Asking {name} ..."));
        match check_transcription(entry).await {
            Ok(()) => say("It answers."),
            Err(fault) => {
                say(format!("That did not work: {fault}"));
                if !self.keeps_anyway().await? {
                    bail!(Skipped);
                }
            }
        }
        Ok(())
    }
}

fn speech_model(chat_model: &ModelEntry) -> Option<&'static str> {
    match chat_model.provider {
        Provider::Groq => Some("groq/whisper-large-v3-turbo"),
        // At another address, `openai` stands for any server that speaks the chat protocol.
        Provider::OpenAi if chat_model.api_base == Provider::OpenAi.usual_api_base() => {
            Some("openai/gpt-transcribe")
        }
        _ => None,
    }
}

/// An entry for `model` that reaches its server as `other` does.
fn with_access_of(other: &Value, model: &str) -> Value {
    let mut entry = json!({"model": model});
    for key in ["api_key", "api_base", "headers"] {
        if let Some(value) = other.get(key) {
            entry[key] = value.clone();
        }
    }
    entry
}
