//! Working through a conversation's turns, in order.

use std::convert::Infallible;
use std::sync::Arc;

use super::Gateway;
use super::lanes::{Lane, Live};
use super::link::Link;
use crate::store::{Input, Queue, StoreError, Turn};
use crate::turn::{Halt, Next, Run};

impl Gateway {
    pub(super) async fn run_turns(self: &Arc<Self>, live: &Live) -> Result<(), StoreError> {
        while let Some(link) = self.link(&live.channel) {
            let _slot = self.turn_slots.acquire().await;
            let Some(turn) = self.store.next_turn(live.id, Queue::Ordinary).await? else { break };
            if self.is_closing() {
                break;
            }
            let can_be_stopped = !turn.stopped && !matches!(turn.input, Input::Command(_));
            let (id, mut stops) = (turn.id, live.stopped.subscribe());
            let next = tokio::select! {
                biased;
                // Dropping the turn ends its model call or its processes. Loaded again, it finds itself stopped.
                _ = stops.wait_for(|&stopped| stopped >= id), if can_be_stopped => Ok(Next::Nothing),
                next = self.take_turn(live, &link, turn) => next,
                never = self.keep_showing(live, &link) => match never {},
            };
            live.activity.rest();
            if next? == Next::Approval {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn run_urgent_commands(self: &Arc<Self>, live: &Live) -> Result<(), StoreError> {
        while let Some(link) = self.link(&live.channel)
            && let Some(turn) = self.store.next_turn(live.id, Queue::Urgent).await?
        {
            self.take_turn(live, &link, turn).await?;
            self.wake(live.id, &live.channel, Lane::Turns);
        }
        Ok(())
    }

    async fn take_turn(self: &Arc<Self>, live: &Live, link: &Link, turn: Turn) -> Result<Next, StoreError> {
        let halt = Halt::of(&turn, self.is_still_heard(link, &turn));
        match (&turn.input, halt) {
            (Input::Command(command), None) => Box::pin(self.obey(live, link, &turn, command)).await?,
            (Input::Message { text, attachments, .. }, None) if !attachments.is_empty() => {
                Box::pin(self.receive_files(link, &turn, text, attachments)).await;
            }
            _ => return self.step_through(live, link, turn, halt).await,
        }
        self.wake(live.id, &live.channel, Lane::Outbox);
        Ok(Next::Nothing)
    }

    async fn step_through(
        self: &Arc<Self>,
        live: &Live,
        link: &Link,
        turn: Turn,
        halt: Option<Halt>,
    ) -> Result<Next, StoreError> {
        tracing::debug!(turn = turn.id, conversation = %turn.address, input = ?turn.input, "running");
        let wake_outbox = || self.wake(live.id, &live.channel, Lane::Outbox);
        let mut run = Run::new(&self.agent().config, turn, &link.voice, &live.activity, &wake_outbox);
        if let Some(halt) = halt {
            return Ok(Box::pin(run.halt(&self.agent(), halt)).await);
        }
        loop {
            match run.step(&self.agent()).await? {
                Next::Step => {}
                next => return Ok(next),
            }
        }
    }

    /// Has the outbox show typing and previews while a turn is slow.
    async fn keep_showing(self: &Arc<Self>, live: &Live, link: &Link) -> Infallible {
        loop {
            tokio::time::sleep(link.channel.abilities().edit_interval / 2).await;
            self.wake(live.id, &live.channel, Lane::Outbox);
        }
    }

    fn is_still_heard(&self, link: &Link, turn: &Turn) -> bool {
        let sender = &turn.sender;
        // The terminal has no settings. A channel that has just lost them has removed nobody.
        link.settings(&self.agent().config)
            .is_none_or(|settings| settings.allow_from.admits(&sender.id, sender.username.as_deref()))
    }
}
