//! Providers, and the models to use.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::settings::{self, AgentDefaults};
use super::{ModelEntry, Models, Price, Provider, Resolver, Role};
use crate::config::load::addresses;
use crate::config::load::report::Report;
use crate::config::load::secret::{self, Secret};
use crate::config::load::variables::variable;

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
const OLLAMA_PORT: u16 = 11434;
const WORKSPACE_HEADER: &str = "anthropic-workspace-id";

const PRICE_FORM: &str = r#"write "price": {"input": 3, "output": 15}, each for a million tokens"#;

struct Facts {
    prefix: &'static str,
    api_base: &'static str,
    /// For a hosted provider: its key's variable, and the model to use where only that is set.
    hosted: Option<(&'static str, &'static str)>,
}

impl Provider {
    pub(crate) const ALL: [Self; 9] = [
        Self::Anthropic,
        Self::OpenAi,
        Self::OpenRouter,
        Self::Gemini,
        Self::Groq,
        Self::DeepSeek,
        Self::Mistral,
        Self::Ollama,
        Self::LlamaCpp,
    ];

    #[rustfmt::skip]
    fn facts(self) -> Facts {
        let (prefix, api_base, hosted) = match self {
            Self::Anthropic => ("anthropic", "https://api.anthropic.com/v1", Some(("ANTHROPIC_API_KEY", "claude-sonnet-5-5"))),
            Self::OpenAi => ("openai", "https://api.openai.com/v1", Some(("OPENAI_API_KEY", "gpt-5.4"))),
            Self::OpenRouter => ("openrouter", "https://openrouter.ai/api/v1", Some(("OPENROUTER_API_KEY", "openrouter/auto"))),
            Self::Gemini => ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", Some(("GEMINI_API_KEY", "gemini-flash-latest"))),
            Self::Groq => ("groq", "https://api.groq.com/openai/v1", Some(("GROQ_API_KEY", "openai/gpt-oss-120b"))),
            Self::DeepSeek => ("deepseek", "https://api.deepseek.com/v1", Some(("DEEPSEEK_API_KEY", "deepseek-flash"))),
            Self::Mistral => ("mistral", "https://api.mistral.ai/v1", Some(("MISTRAL_API_KEY", "mistral-large-latest"))),
            Self::Ollama => ("ollama", "http://127.0.0.1:11434/v1", None),
            Self::LlamaCpp => ("llamacpp", "http://127.0.0.1:8080/v1", None),
        };
        Facts { prefix, api_base, hosted }
    }

    /// Without the slash.
    pub(crate) fn prefix(self) -> &'static str {
        self.facts().prefix
    }

    pub(crate) fn usual_api_base(self) -> &'static str {
        self.facts().api_base
    }

    pub(crate) fn key_variable(self) -> Option<&'static str> {
        self.facts().hosted.map(|(variable, _)| variable)
    }

    /// The model to use where none is named.
    pub(crate) fn usual_model(self) -> Option<&'static str> {
        self.facts().hosted.map(|(_, model)| model)
    }
}

impl ModelEntry {
    /// Parses an `api_base` into the address that paths are added to, and the query that follows them.
    pub(crate) fn split_api_base(written: &str) -> Result<(String, String), String> {
        if written.contains('#') {
            return Err("expected a URL with no # part".into());
        }
        let (address, query) = written.split_at(written.find('?').unwrap_or(written.len()));
        Ok((addresses::base_url(address)?, query.into()))
    }
}

fn split_model(written: &str) -> Result<(Provider, &str), String> {
    let split = written.split_once('/').filter(|(_, model)| !model.is_empty());
    let found = split.and_then(|(prefix, model)| {
        Some((
            Provider::ALL.into_iter().find(|provider| provider.prefix().eq_ignore_ascii_case(prefix))?,
            model,
        ))
    });
    found.ok_or_else(|| {
        let prefixes = Provider::ALL.map(Provider::prefix).join(", ");
        format!("provider/model, with one of {prefixes} (for any other server: openai and an api_base)")
    })
}

/// A likely mistake, with its remedy. It is no error, since a server of one's own may have any address.
fn mistake_in_address(provider: Provider, api_base: &str) -> Option<&'static str> {
    let url = Url::parse(api_base).ok()?;
    match provider {
        _ if url.path().ends_with("/chat/completions") => {
            Some("ends in /chat/completions, which is added to it; remove that part")
        }
        Provider::Ollama if url.path() == "/" => Some("has no path, and Ollama answers under /v1; add that"),
        Provider::OpenAi if url.port() == Some(OLLAMA_PORT) => Some(
            "has Ollama's port; if it is Ollama, write its model as ollama/NAME, or Ollama will drop the \
             oldest messages of a long conversation with no error",
        ),
        _ => None,
    }
}

impl Resolver<'_> {
    /// Completes `list` with the entries and keys that are implied.
    pub(super) fn models(
        &mut self,
        agent: &mut AgentDefaults,
        list: &mut Vec<settings::Model>,
        voice_name: Option<&str>,
    ) -> Models {
        for variable in Provider::ALL.into_iter().filter_map(Provider::key_variable) {
            self.environment.files_for(variable);
        }
        if self.role == Role::Worker {
            (agent.model_name, agent.model_fallbacks) = (None, Vec::new());
        }
        for entry in list.iter_mut() {
            entry.model_name.get_or_insert_with(|| entry.model.clone());
        }
        let first_for_chat = list
            .iter()
            .filter_map(|entry| entry.model_name.clone())
            .find(|name| Some(name.as_str()) != voice_name);
        agent.model_name = agent.model_name.take().or(first_for_chat).or_else(|| self.model_of_first_key());
        if let Some(name) = &agent.model_name {
            ensure_listed(name, "agents.defaults.model_name", list, &mut self.report);
        }
        for (index, name) in agent.model_fallbacks.iter().enumerate() {
            ensure_listed(name, &format!("agents.defaults.model_fallbacks[{index}]"), list, &mut self.report);
        }
        if let Some(name) = voice_name {
            ensure_listed(name, "voice.model_name", list, &mut self.report);
        }
        let listed = list.iter_mut().enumerate();
        let mut entries: Vec<_> = listed
            .filter_map(|(index, entry)| self.model(entry, agent, &format!("model_list[{index}]")))
            .collect();
        let is_for_voice = |entry: &ModelEntry| Some(entry.name.as_str()) == voice_name;
        let voice = entries.iter().filter(|entry| is_for_voice(entry)).cloned().collect();
        // A speech model is a chat model too only where the owner names it as one.
        let mut named = agent.model_name.iter().chain(&agent.model_fallbacks);
        if !named.any(|name| Some(name.as_str()) == voice_name) {
            entries.retain(|entry| !is_for_voice(entry));
        }
        for entry in entries.iter().filter(|entry| entry.price.is_none() && agent.cost_per_day > Some(0.0)) {
            let problem =
                format!("cannot be kept, since the model {} has no price in model_list", entry.name);
            self.report.error("agents.defaults.cost_per_day", format!("{problem}; {PRICE_FORM}"));
        }
        Models { entries, voice, default: agent.model_name.clone(), fallbacks: agent.model_fallbacks.clone() }
    }

    fn model_of_first_key(&mut self) -> Option<String> {
        Provider::ALL.into_iter().find_map(|provider| {
            let key = self.environment.secret(
                provider.key_variable()?,
                "model_list[0].api_key",
                &mut self.report,
            )?;
            let model = provider.usual_model().filter(|_| !secret::is_placeholder(&key))?;
            Some(format!("{}/{model}", provider.prefix()))
        })
    }

    fn model(
        &mut self,
        entry: &mut settings::Model,
        agent: &AgentDefaults,
        path: &str,
    ) -> Option<ModelEntry> {
        let split = split_model(&entry.model).map_err(|form| match entry.api_base {
            Some(_) => format!("expected {form}, as in \"openai/{}\"", entry.model),
            None => format!("expected {form}"),
        });
        let (provider, model) = self.report.accept(&format!("{path}.model"), split)?;
        let (name, model) = (entry.model_name.clone()?, model.to_owned());
        let written = entry.api_base.get_or_insert_with(|| provider.usual_api_base().into());
        let (mut api_base, query) =
            self.report.accept(&format!("{path}.api_base"), ModelEntry::split_api_base(written))?;
        if provider == Provider::Anthropic && !api_base.ends_with("/v1") {
            api_base.push_str("/v1");
        }
        if let Some(mistake) = mistake_in_address(provider, &api_base) {
            self.report.warn(format!("the api_base of the model {name} {mistake}"));
        }
        let reasoning_effort = entry.reasoning_effort.as_deref().map(str::to_lowercase);
        if reasoning_effort.as_deref().is_some_and(|effort| !EFFORTS.contains(&effort)) {
            self.report.error(
                &format!("{path}.reasoning_effort"),
                format!("expected one of {}", EFFORTS.join(", ")),
            );
        }
        let if_set = |key, value| self.report.origin(&format!("agents.defaults.{key}")).map(|_| value);
        let max_tokens = entry.max_tokens.or(if_set("max_tokens", agent.max_tokens));
        let context_window = entry.context_window.or(if_set("context_window", agent.context_window));
        if max_tokens >= Some(context_window.unwrap_or(agent.context_window)) {
            self.report.warn(format!(
                "max_tokens leaves the model {name} no room for history in context_window; lower it"
            ));
        }
        Some(ModelEntry {
            api_key: self.api_key(entry, provider, &api_base, path),
            headers: self.model_headers(entry, provider, path),
            price: self.price(&entry.price, path),
            query: Secret::new(query),
            temperature: agent.temperature,
            name,
            provider,
            model,
            api_base,
            max_tokens,
            context_window,
            reasoning_effort,
        })
    }

    fn price(&mut self, price: &settings::Price, path: &str) -> Option<Price> {
        match *price {
            settings::Price { input: Some(input), cached_input, output: Some(output) } => {
                return Some(Price { input, cached_input: cached_input.unwrap_or(input), output });
            }
            settings::Price { input: None, cached_input: None, output: None } => {}
            _ => self
                .report
                .error(&format!("{path}.price"), format!("needs both input and output; {PRICE_FORM}")),
        }
        None
    }

    /// The entry's own key, or else the one in its provider's variable.
    fn api_key(
        &mut self,
        entry: &mut settings::Model,
        provider: Provider,
        api_base: &str,
        path: &str,
    ) -> Option<Secret> {
        let usable =
            |key: &Option<String>| key.clone().filter(|key| !secret::is_placeholder(key)).map(Secret::new);
        let own = usable(&entry.api_key);
        let Some(variable) = provider.key_variable() else { return own };
        self.fill_secret(&mut entry.api_key, variable, &format!("{path}.api_key"));
        if own.is_some() {
            return own;
        }
        let origin =
            |address| Url::parse(address).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let (key, name) = (usable(&entry.api_key), entry.model_name.as_deref().unwrap_or_default());
        match (&key, origin(api_base) == origin(provider.usual_api_base())) {
            (None, true) => {
                self.report.warn(format!(
                    "the model {name} has no key; set {variable} or its api_key in model_list"
                ));
            }
            (Some(_), false) => self.report.warn(format!(
                "the model {name} has no api_key of its own, so {variable} is sent to its api_base, {}; \
                 set its api_key in model_list, to any text if that server needs none",
                origin(api_base)
            )),
            _ => {}
        }
        key
    }

    /// By name in lower case. Blank ones are left out, since Anthropic refuses a blank workspace.
    fn model_headers(
        &mut self,
        entry: &settings::Model,
        provider: Provider,
        path: &str,
    ) -> BTreeMap<String, Secret> {
        let workspace = variable("ANTHROPIC_WORKSPACE_ID").filter(|_| provider == Provider::Anthropic);
        let workspace = workspace.map(|id| (WORKSPACE_HEADER.to_owned(), id.to_string_lossy().into_owned()));
        let mut headers = BTreeMap::new();
        for (name, value) in workspace.into_iter().chain(entry.headers.clone()) {
            let value = value.trim();
            if HeaderName::try_from(&name).is_err() || HeaderValue::try_from(value).is_err() {
                self.report.error(&format!("{path}.headers.{name}"), "is not a valid HTTP header");
            } else if !value.is_empty() {
                headers.insert(name.to_lowercase(), Secret::new(value.into()));
            }
        }
        headers
    }
}

/// Adds an entry for a `provider/model`, with the settings of a listed entry for the same model.
fn ensure_listed(name: &str, path: &str, list: &mut Vec<settings::Model>, report: &mut Report) {
    if report.is_refused("model_list") || list.iter().any(|entry| entry.model_name.as_deref() == Some(name)) {
        return;
    }
    if let Err(form) = split_model(name) {
        let names: Vec<_> = list.iter().filter_map(|entry| entry.model_name.as_deref()).collect();
        let names = if names.is_empty() { "it is empty".into() } else { names.join(", ") };
        return report.error(
            path,
            format!("unknown model \"{name}\"; expected a name from model_list ({names}) or {form}"),
        );
    }
    let same = list.iter().find(|entry| entry.model == name).cloned().unwrap_or_default();
    list.push(settings::Model { model_name: Some(name.into()), model: name.into(), ..same });
}
