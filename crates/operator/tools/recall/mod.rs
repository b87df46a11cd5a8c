//! The tool `recall`. It can search only the chat that calls it.

mod ranking;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::ranking::Ranking;
use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::store::{self, Millis, Utterance};
use crate::workspace::{Failure, FailureKind, Outcome};

/// Search what was said earlier in this chat, also what has left your context.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Recall {
    /// A few words that the messages would contain.
    query: String,
}

impl Tool for Recall {
    const NAME: &str = "recall";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        Effect::ReadsOnly
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let (turn, config) = (context.require_chat()?.turn, context.config);
        let ranking = Ranking::new(&self.query).map_err(|why| FailureKind::Invalid.because(why))?;
        let since =
            config.gateway.retention.map_or(Millis::MIN, |kept| store::now() - kept.as_millis() as Millis);
        let found = context.store.search_chat(&turn.address, since, turn.id, ranking).await?.best_first();
        if found.is_empty() {
            return Ok(Outcome::Text("Nothing that was said in this chat matches. Try other words.".into()));
        }
        let line = |Utterance { at, speaker, text }| {
            let at = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
            let date = at.to_zoned_datetime(config.agent.timezone.clone()).strftime("%Y-%m-%d %H:%M");
            format!("[{date}] {}: {text}\n", speaker.as_deref().unwrap_or("you"))
        };
        Ok(Outcome::Text(found.into_iter().map(line).collect()))
    }
}
