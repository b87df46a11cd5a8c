//! Trying an entry for `doctor` and `onboard`, with the request that a first message would make.

use tokio::sync::Notify;

use super::endpoint::Endpoint;
use super::{Fault, FaultKind, Request, Tool, ollama};
use crate::config::{ModelEntry, Provider};
use crate::history::Entry;

/// In a smaller window, little of a conversation fits beside the tools.
const SMALL_WINDOW: u32 = 16_384;

/// An entry works, but its server takes less than the settings suggest.
pub(crate) struct SmallWindow {
    pub(crate) problem: String,
    pub(crate) remedy: &'static str,
}

pub(crate) async fn check(entry: &ModelEntry, tools: &[Tool<'_>]) -> Result<Option<SmallWindow>, Fault> {
    let history = [Entry::User { text: "Say OK.".into(), images: Vec::new() }];
    let request = Request { system: "Be brief, and call no tool.", tools, history: &history, images: None };
    let endpoint = Endpoint::new(entry.clone());
    let assumed = endpoint.limits();
    endpoint.refresh_window().await;
    let before = endpoint.limits();
    match begin_answer(&endpoint, request).await {
        Err(fault) if fault.kind == FaultKind::Overflow && endpoint.limits() != before => {
            begin_answer(&endpoint, request).await?;
        }
        result => result?,
    }
    let window = endpoint.limits().window;
    let is_small = window < assumed.window && (window < SMALL_WINDOW || entry.context_window.is_some());
    Ok(is_small.then(|| SmallWindow {
        problem: format!(
            "its server takes only {window} tokens at once, so conversations are shortened early"
        ),
        remedy: match entry.provider {
            Provider::Ollama => ollama::REMEDY,
            _ => "raise that limit with the provider or server, or set the entry's context_window to it",
        },
    }))
}

/// The real output cap lets a model write for minutes, and its first word is proof enough.
async fn begin_answer(endpoint: &Endpoint, request: Request<'_>) -> Result<(), Fault> {
    let began = Notify::new();
    let on_progress = |_: &str| began.notify_one();
    tokio::select! {
        biased;
        answer = endpoint.ask_raw(request, &on_progress, &|| ()) => answer.map(drop),
        () = began.notified() => Ok(()),
    }
}
