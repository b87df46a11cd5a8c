//! Asking a language model: load sharing, retries and fallbacks over three wire formats.

mod anthropic;
mod chat_completions;
mod dialect;
mod endpoint;
mod fault;
mod responses;
mod sse;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use self::endpoint::Endpoint;
pub(crate) use self::endpoint::check;
pub(crate) use self::fault::{Fault, FaultKind};
use crate::config;
use crate::history::{Call, Entry, Reasoning};

/// An estimate.
pub(crate) const TOKENS_PER_IMAGE: usize = 1600;
const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// No wait for a model may end later than this after its first failure.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Models {
    groups: Vec<Group>,
    default: Option<String>,
    fallbacks: Vec<String>,
}

/// The entries that share a name, and so the load.
struct Group {
    name: String,
    endpoints: Vec<Endpoint>,
    next: AtomicUsize,
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [Tool<'a>],
    pub(crate) history: &'a [Entry],
    /// By path. An image of the history that is not here is left out.
    pub(crate) images: &'a HashMap<String, Image>,
    pub(crate) max_tokens: u32,
}

pub(crate) struct Tool<'a> {
    pub(crate) name: &'a str,
    pub(crate) description: &'a str,
    pub(crate) parameters: &'a RawValue,
}

pub(crate) struct Image {
    pub(crate) media_type: &'static str,
    pub(crate) base64: String,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) text: String,
    pub(crate) calls: Vec<Call>,
    pub(crate) reasoning: Option<Reasoning>,
    /// It reached the length limit, so its calls may be incomplete.
    pub(crate) cut_off: bool,
    /// Read and written.
    pub(crate) tokens: u64,
}

/// Gets the whole text so far, and an empty one when an attempt starts over.
pub(crate) type OnText<'a> = &'a (dyn Fn(&str) + Sync);

impl Models {
    pub(crate) fn new(settings: &config::Models) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        for entry in &settings.entries {
            let endpoint = Endpoint::new(entry.clone(), entry.temperature);
            match groups.iter_mut().find(|group| group.name == entry.name) {
                Some(group) => group.endpoints.push(endpoint),
                None => {
                    groups.push(Group { name: entry.name.clone(), endpoints: vec![endpoint], next: 0.into() })
                }
            }
        }
        Self { groups, default: settings.default.clone(), fallbacks: settings.fallbacks.clone() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(|group| group.name.as_str())
    }

    /// A conversation's choice while that is still configured, else the default.
    pub(crate) fn in_use<'a>(&'a self, chosen: Option<&'a str>) -> Option<&'a str> {
        chosen.filter(|name| self.group(name).is_some()).or(self.default.as_deref())
    }

    /// Tries the model `name`, then the fallbacks. If all fail, the fault is the first one's.
    pub(crate) async fn ask(
        &self,
        name: &str,
        request: Request<'_>,
        on_text: OnText<'_>,
    ) -> Result<Answer, Fault> {
        let fallbacks = self.fallbacks.iter().map(String::as_str).filter(|fallback| *fallback != name);
        let mut first_fault = None;
        for group in std::iter::once(name).chain(fallbacks).filter_map(|name| self.group(name)) {
            match group.ask(request, on_text).await {
                Ok(answer) => return Ok(answer),
                Err(fault) if fault.kind == FaultKind::Overflow => return Err(fault),
                Err(fault) if fault.kind == FaultKind::BadKey && first_fault.is_none() => return Err(fault),
                Err(fault) => drop(first_fault.get_or_insert(fault)),
            }
        }
        Err(first_fault
            .unwrap_or_else(|| Fault::new(FaultKind::Rejected, format!("no model is named {name}"))))
    }

    fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }
}

impl Group {
    async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault> {
        let (start, count) = (self.next.fetch_add(1, Ordering::Relaxed), self.endpoints.len());
        // When each endpoint may be tried again.
        let mut ready_at = vec![Some(Instant::now()); count];
        let (mut index, mut attempt, mut give_up_at) = (start % count, 1, None);
        loop {
            let fault = match self.endpoints[index].ask(request, on_text).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            tracing::warn!(model = self.name, attempt, "{fault}");
            let backoff = (FIRST_BACKOFF * 2u32.pow(attempt - 1)).mul_f32(1.0 + fastrand::f32() / 4.0);
            ready_at[index] = match fault.kind {
                FaultKind::Passing { retry_after } => {
                    Some(Instant::now() + retry_after.unwrap_or_default().max(backoff))
                }
                FaultKind::Exhausted => None,
                FaultKind::BadKey | FaultKind::Overflow | FaultKind::Rejected => return Err(fault),
            };
            let give_up_at = *give_up_at.get_or_insert_with(|| Instant::now() + PATIENCE);
            let soonest = ready_at.iter().enumerate().filter_map(|(index, at)| Some(((*at)?, index))).min();
            let Some((at, next)) =
                soonest.filter(|(at, _)| attempt < ATTEMPTS && Instant::now().max(*at) <= give_up_at)
            else {
                return Err(fault);
            };
            tokio::time::sleep_until(at.into()).await;
            (index, attempt) = (next, attempt + 1);
        }
    }
}
