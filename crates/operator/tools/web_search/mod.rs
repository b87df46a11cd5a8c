//! The tool `web_search`.

mod reply;
mod request;

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::reply::Hit;
pub(crate) use self::request::search;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, FailureKind, Outcome};

/// Brave takes no more.
const MAX_QUERY_CHARS: usize = 400;

/// Search the web. Returns titles, URLs and snippets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct WebSearch {
    /// What to look for.
    query: String,
    /// The most results.
    count: Option<u64>,
}

impl Tool for WebSearch {
    const NAME: &str = "web_search";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME).only_if(|config| !config.search_services.is_empty()))
    }

    fn effect(&self) -> Effect {
        Effect::UsesNetwork
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    fn label(&self) -> String {
        format!("web_search {}", self.query)
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let query = self.query.trim();
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            let why = format!("the query must have 1 to {MAX_QUERY_CHARS} characters");
            return Err(FailureKind::Invalid.because(why));
        }
        // Some models fill every number that they do not mean with 0.
        let count = self
            .count
            .filter(|&count| count > 0)
            .map_or(u8::MAX, |count| count.try_into().unwrap_or(u8::MAX));
        let mut message = String::from("no search service gave an answer.");
        for service in &context.config.search_services {
            let name = service.engine.name();
            match search(service, query, count).await {
                Ok(hits) => {
                    let (mut text, most) = (list(&hits), service.max_results);
                    if self.count > Some(most.into()) && hits.len() == usize::from(most) {
                        let _ = write!(
                            text,
                            "\n\n[count was lowered to {most}, the most that the settings allow]"
                        );
                    }
                    return Ok(Outcome::Text(text));
                }
                Err(why) => {
                    tracing::warn!("a search with {name} failed: {why}");
                    let _ = write!(message, "\n{name}: {why}");
                }
            }
        }
        Err(FailureKind::Unavailable.because(message))
    }
}

fn list(hits: &[Hit]) -> String {
    if hits.is_empty() {
        return "No results.".into();
    }
    let entry =
        |(Hit { title, url, snippet }, number): (&Hit, u32)| format!("{number}. {title}\n{url}\n{snippet}");
    hits.iter().zip(1..).map(entry).collect::<Vec<_>>().join("\n\n")
}
