//! The limits that end a turn before the model is asked again.

use crate::store::{StoreError, Turn};
use crate::turn::agent::Agent;

pub(super) enum Limit {
    Rounds(u32),
    Daily { whose: &'static str, tokens: u64, key: &'static str },
}

impl Limit {
    pub(super) async fn reached(agent: &Agent, turn: &Turn) -> Result<Option<Self>, StoreError> {
        let limits = &agent.config.agent;
        if turn.progress.rounds >= limits.max_tool_iterations.max(1) {
            return Ok(Some(Self::Rounds(turn.progress.rounds)));
        }
        let (by_all, by_sender) = agent.store.tokens_used(agent.today(), turn.sender.key()).await?;
        let caps = [
            (by_all, limits.tokens_per_day, "The", "tokens_per_day"),
            (by_sender, limits.tokens_per_user_per_day, "Your", "tokens_per_user_per_day"),
        ];
        Ok(caps.into_iter().find_map(|(used, cap, whose, key)| {
            Some(Self::Daily { whose, tokens: cap.filter(|&cap| used >= cap)?, key })
        }))
    }

    /// For the chat.
    pub(super) fn explain(&self) -> String {
        let (what, key) = match *self {
            Self::Rounds(rounds) => (
                format!(
                    "I stopped after {rounds} rounds of tool calls, the limit for one message. Say \"go on\" and I will."
                ),
                "max_tool_iterations",
            ),
            Self::Daily { whose, tokens, key } => (
                format!("{whose} daily limit of {tokens} tokens is used up. It starts afresh at midnight."),
                key,
            ),
        };
        format!("{what}\nFor my owner: the setting is `{key}`.")
    }

    /// For the history.
    pub(super) fn note(&self) -> &'static str {
        match self {
            Self::Rounds(_) => "(paused at the limit on tool calls for one message; the work is unfinished)",
            Self::Daily { .. } => "(paused at the daily limit; the work is unfinished)",
        }
    }
}
