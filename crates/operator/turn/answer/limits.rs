//! The limits that end a turn before the model is asked again, and the warning that comes before a daily cap.

use crate::store::{Change, Spending, StoreError, Tone, Totals, Turn};
use crate::turn::agent::Agent;
use crate::turn::state::{Next, TurnState};

const WARNING_SHARE: f64 = 0.8;

/// One of the daily caps that are set.
struct Cap {
    key: &'static str,
    /// As the subject of a sentence.
    name: String,
    share_used: f64,
}

/// What was used today, as far as this turn knows.
pub(super) struct Allowance(Totals);

impl Allowance {
    pub(super) async fn load(agent: &Agent, turn: &Turn) -> Result<Self, StoreError> {
        let today = agent.today();
        Ok(Self(agent.store.totals((today.clone(), today), turn.sender.key()).await?))
    }

    /// Ends the turn if it has reached a limit.
    pub(super) fn enforce(&self, agent: &Agent, state: &mut TurnState<'_>) -> Option<Next> {
        let rounds = state.turn.progress.rounds;
        let (what, key) = if rounds >= agent.config.agent.max_tool_iterations.max(1) {
            let what = format!("I stopped after {rounds} rounds of tool calls, the limit for one message.");
            (what + " Say \"go on\" and I will.", "max_tool_iterations")
        } else {
            let cap = self.caps(agent).find(|cap| cap.share_used >= 1.0)?;
            (format!("{} is used up. It starts afresh at midnight.", cap.name), cap.key)
        };
        state.say_failure(&format!("{what}\nFor my owner: the setting is `{key}`."));
        Some(state.end_with_note(&format!("(paused at the limit {key}; the work is unfinished)")))
    }

    pub(super) fn spend(&mut self, state: &mut TurnState<'_>, spending: Spending) {
        for used in [&mut self.0.by_all, &mut self.0.by_sender] {
            used.tokens = used.tokens.saturating_add(spending.tokens_towards_caps());
            used.cost += spending.cost.unwrap_or(0.0);
        }
        state.changes.push(Change::Spent(spending));
    }

    /// Tells each chat once a day that a cap is near. The warning follows a reply, so a silent turn stays silent.
    pub(super) async fn warn(&self, agent: &Agent, state: &mut TurnState<'_>) {
        let near: Vec<_> = self
            .caps(agent)
            .filter(|cap| cap.share_used >= WARNING_SHARE && !state.replies.is_empty())
            .collect();
        for cap in near {
            let Turn { address, sender, .. } = &state.turn;
            let person = if cap.key == "tokens_per_user_per_day" { sender.id.as_str() } else { "" };
            let (day, subject) =
                (agent.today(), format!("{} {}:{} {person}", cap.key, address.channel, address.chat));
            // The answer has been paid for, so a store that fails here costs only the warning.
            if !agent.store.was_warned(day.clone(), subject.clone()).await.unwrap_or(true) {
                state.changes.push(Change::Warned { day, subject });
                state.say(
                    Tone::Notice,
                    &format!("{} is {:.0}% used.", cap.name, cap.share_used.min(1.0) * 100.0),
                );
            }
        }
    }

    fn caps(&self, agent: &Agent) -> impl Iterator<Item = Cap> + use<> {
        let (limits, Totals { by_all, by_sender }) = (&agent.config.agent, self.0);
        let tokens = |key, whose, used: u64, cap: Option<u64>| {
            cap.map(|cap| Cap {
                key,
                name: format!("{whose} daily limit of {cap} tokens"),
                share_used: used as f64 / cap as f64,
            })
        };
        let cost = |cap| Cap {
            key: "cost_per_day",
            name: format!("The daily cost limit of {cap}"),
            share_used: by_all.cost / cap,
        };
        [
            tokens("tokens_per_day", "The", by_all.tokens, limits.tokens_per_day),
            tokens("tokens_per_user_per_day", "Your", by_sender.tokens, limits.tokens_per_user_per_day),
            limits.cost_per_day.map(cost),
        ]
        .into_iter()
        .flatten()
    }
}
