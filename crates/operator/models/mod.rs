//! Asking a language model: load sharing, retries and fallbacks over three wire formats.

mod anthropic;
mod chat_completions;
mod check;
mod dialect;
mod endpoint;
mod events;
mod fault;
mod http;
mod images;
mod limits;
mod markup;
mod meter;
mod ollama;
mod pool;
mod responses;
mod stream;
mod transcription;
mod wire;

use async_trait::async_trait;
use serde_json::value::RawValue;

pub(crate) use self::check::{SmallWindow, check};
use self::endpoint::Endpoint;
pub(crate) use self::fault::{Fault, FaultKind};
pub(crate) use self::images::{Image, ImageSource, Images, TOKENS_PER_IMAGE};
pub(crate) use self::meter::{Charge, Meter};
use self::pool::Pool;
pub(crate) use self::transcription::{check_transcription, transcribe};
use crate::config;
use crate::history::{Call, Entry, Reasoning};

/// What a name in `model_list` stands for. The turn loop's tests script one.
#[async_trait]
pub(crate) trait Model: Send + Sync {
    fn name(&self) -> &str;

    /// The tokens that a request may have. An overflow can lower this.
    fn room(&self) -> usize;

    /// Brings `room` up to date for the servers that would not report an overflow.
    async fn refresh_room(&self);

    async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault>;
}

pub(crate) struct Models {
    models: Vec<Box<dyn Model>>,
    default: Option<String>,
    fallbacks: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [Tool<'a>],
    pub(crate) history: &'a [Entry],
    /// Without a source, the images of the history are left out.
    pub(crate) images: Option<&'a dyn ImageSource>,
}

pub(crate) struct Tool<'a> {
    pub(crate) name: &'a str,
    pub(crate) description: &'a str,
    pub(crate) parameters: &'a RawValue,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) reasoning: Option<Reasoning>,
    /// It reached the length limit, so its calls may be incomplete.
    pub(crate) cut_off: bool,
    /// As far as the server has reported it.
    pub(crate) usage: Usage,
}

/// The tokens of one request. No token is counted twice.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// The part of the prompt that was not read from the provider's cache.
    pub(crate) input: u64,
    pub(crate) cached: u64,
    /// The answer with its reasoning.
    pub(crate) output: u64,
}

/// Gets the text so far that may be shown, and an empty one when an attempt starts over.
pub(crate) type OnText<'a> = &'a (dyn Fn(&str) + Sync);

impl Usage {
    fn cost(self, price: config::Price) -> f64 {
        let parts =
            [(self.input, price.input), (self.cached, price.cached_input), (self.output, price.output)];
        parts.into_iter().map(|(tokens, for_a_million)| tokens as f64 * for_a_million / 1e6).sum()
    }

    pub(crate) fn total(self) -> u64 {
        self.input.saturating_add(self.cached).saturating_add(self.output)
    }
}

impl Models {
    pub(crate) fn new(settings: &config::Models) -> Self {
        let mut models: Vec<Pool> = Vec::new();
        for entry in &settings.entries {
            let endpoint = Endpoint::new(entry.clone());
            match models.iter_mut().find(|model| model.name() == entry.name) {
                Some(model) => model.add(endpoint),
                None => models.push(Pool::new(endpoint)),
            }
        }
        let models = models.into_iter().map(|pool| Box::new(pool) as _).collect();
        Self { models, default: settings.default.clone(), fallbacks: settings.fallbacks.clone() }
    }

    #[cfg(test)]
    pub(crate) fn only(model: Box<dyn Model>) -> Self {
        Self { default: Some(model.name().into()), models: vec![model], fallbacks: Vec::new() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.models.iter().map(|model| model.name())
    }

    /// A conversation's choice while that is still configured, else the default.
    pub(crate) fn in_use<'a>(&'a self, chosen: Option<&'a str>) -> Option<&'a str> {
        chosen.filter(|name| self.named(name).is_some()).or(self.default.as_deref())
    }

    pub(crate) fn named(&self, name: &str) -> Option<&dyn Model> {
        self.models.iter().find(|model| model.name() == name).map(|model| &**model)
    }

    /// The models to try, in order, after `model` has failed.
    pub(crate) fn fallbacks_for(&self, model: &dyn Model) -> Vec<&dyn Model> {
        self.fallbacks
            .iter()
            .filter(|name| *name != model.name())
            .filter_map(|name| self.named(name))
            .collect()
    }
}
