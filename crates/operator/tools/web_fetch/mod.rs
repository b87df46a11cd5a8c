//! The tool `web_fetch`.

mod document;
mod fetch;
mod html;
mod page;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome, profile_of};

/// Fetch a web page or a PDF as text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct WebFetch {
    /// An http or https URL.
    url: String,
    /// Where to read on in a long text; a truncated result gives the number.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<usize>,
}

impl Tool for WebFetch {
    const NAME: &str = "web_fetch";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::UsesNetwork
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    fn label(&self) -> String {
        format!("web_fetch {}", self.url)
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let hosts = profile_of(context.config, Self::NAME).allowed_hosts();
        fetch::fetch(&self.url, self.offset.unwrap_or(0), context.config, hosts).await.map(Outcome::Text)
    }
}
