//! What one step's requests have used. It counts towards the caps even if the turn is stopped or restarted meanwhile.

use futures_util::FutureExt;

use crate::models::{Charge, Meter, Usage};
use crate::store::{Spending, Turn, TurnId};
use crate::turn::agent::Agent;

pub(super) struct Bill<'a> {
    pub(super) meter: Meter,
    agent: &'a Agent,
    turn: TurnId,
    sender: String,
}

impl<'a> Bill<'a> {
    pub(super) fn new(agent: &'a Agent, turn: &Turn) -> Self {
        Self { meter: Meter::default(), agent, turn: turn.id, sender: turn.sender.key() }
    }

    /// The caller commits these with its step.
    pub(super) fn take(&self) -> Vec<Spending> {
        let spending = |Charge { model, usage: Usage { input, cached, output }, cost }| {
            let (day, sender) = (self.agent.today(), self.sender.clone());
            Spending { day, sender, model, input, cached, output, cost }
        };
        self.meter.take().into_iter().map(spending).collect()
    }
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        for spending in self.take() {
            // Polling the future once is enough to queue the write.
            self.agent.store.record_spending(self.turn, spending).now_or_never();
        }
    }
}
