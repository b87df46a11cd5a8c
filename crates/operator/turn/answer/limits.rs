//! The limits that end a turn before the model is asked again, and the warning that comes before a daily cap.

use crate::store::{Address, Change, Spending, StoreError, Tone, Totals, Turn};
use crate::turn::agent::Agent;
use crate::turn::state::{Next, TurnState};

const WARNING_SHARE: f64 = 0.8;

/// One of the daily caps that are set.
struct Cap {
    key: &'static str,
    /// As the subject of a sentence.
    name: String,
    share_used: f64,
    is_per_person: bool,
}

impl Cap {
    /// Whether `notice` about this cap has yet to be given today. If so, the step records that it is.
    async fn is_news(&self, agent: &Agent, state: &mut TurnState<'_>, notice: &str) -> bool {
        let person = if self.is_per_person { state.turn.sender.id.as_str() } else { "" };
        let (day, subject) = (agent.today(), format!("{} {notice} {person}", self.key));
        // An answer may have been paid for, so a store that fails here costs only the notice.
        let is_news = !agent.store.was_warned(day.clone(), subject.clone()).await.unwrap_or(true);
        state.changes.extend(is_news.then_some(Change::Warned { day, subject }));
        is_news
    }
}

/// What was used today, as far as this turn knows.
pub(super) struct Allowance(Totals);

impl Allowance {
    pub(super) async fn load(agent: &Agent, turn: &Turn) -> Result<Self, StoreError> {
        let today = agent.today();
        Ok(Self(agent.store.totals((today.clone(), today), turn.sender.key()).await?))
    }

    /// Ends the turn if it has reached a limit.
    pub(super) async fn enforce(&self, agent: &Agent, state: &mut TurnState<'_>) -> Option<Next> {
        let (rounds, mut is_silent) = (state.turn.progress.rounds, false);
        let (what, key) = if rounds >= agent.config.agent.max_tool_iterations.max(1) {
            let what = format!("I stopped after {rounds} rounds of tool calls, the limit for one message.");
            (what + " Say \"go on\" and I will.", "max_tool_iterations")
        } else {
            let cap = self.caps(agent).into_iter().find(|cap| cap.share_used >= 1.0)?;
            // People who talk to each other in a thread are told once, and not after each message.
            let notice = format!("reached in {}", state.turn.address);
            is_silent =
                !cap.is_news(agent, state, &notice).await && rounds == 0 && state.turn.origin.may_be_silent;
            (format!("{} is used up. It starts afresh at midnight.", cap.name), cap.key)
        };
        if !is_silent {
            state.say_failure(&format!("{what}\nFor my owner: the setting is `{key}`."));
        }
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
        if state.replies.is_empty() {
            return;
        }
        for cap in self.caps(agent) {
            let Address { channel, chat, .. } = &state.turn.address;
            let notice = format!("near in {channel}:{chat}");
            if cap.share_used >= WARNING_SHARE && cap.is_news(agent, state, &notice).await {
                let percent = cap.share_used.min(1.0) * 100.0;
                state.say(Tone::Notice, &format!("{} is {percent:.0}% used.", cap.name));
            }
        }
    }

    fn caps(&self, agent: &Agent) -> Vec<Cap> {
        let (limits, Totals { by_all, by_sender }) = (&agent.config.agent, self.0);
        let caps = [
            limits.tokens_per_day.map(|cap| Cap {
                key: "tokens_per_day",
                name: format!("The daily limit of {cap} tokens"),
                share_used: by_all.tokens as f64 / cap as f64,
                is_per_person: false,
            }),
            limits.tokens_per_user_per_day.map(|cap| Cap {
                key: "tokens_per_user_per_day",
                name: format!("Your daily limit of {cap} tokens"),
                share_used: by_sender.tokens as f64 / cap as f64,
                is_per_person: true,
            }),
            limits.cost_per_day.map(|cap| Cap {
                key: "cost_per_day",
                name: format!("The daily cost limit of {cap}"),
                share_used: by_all.cost / cap,
                is_per_person: false,
            }),
        ];
        caps.into_iter().flatten().collect()
    }
}
