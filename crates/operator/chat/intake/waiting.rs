//! The sign that a message was heard, while it waits behind another turn.
//!
//! It is best effort and bypasses the outbox, since it is worth nothing once the answer has come.

use std::sync::Arc;
use std::time::Duration;

use operator_channels::{Outbound, Part, Tone};
use tokio::time::sleep;

use crate::chat::connection::{Connection, platform_chat};
use crate::config::FollowUps;
use crate::store::{Admitted, WaitingTurn};
use crate::text::random_id;
use crate::turn::{Agent, CurrentAgent};

const PATIENCE: Duration = Duration::from_secs(3);
const LINE: &str = "I have your message, and will get to it shortly.";

/// Where a message stands in its queue.
struct Waiting {
    message: String,
    /// No other message of its sender waits ahead of it.
    is_senders_first: bool,
}

pub(super) async fn give_sign(agent: CurrentAgent, connection: Arc<Connection>, admitted: Admitted) {
    sleep(PATIENCE).await;
    connection.wait_while_paused().await;
    let Some(Waiting { message, .. }) = find(&agent.get(), &admitted).await else { return };
    let chat = platform_chat(&admitted.address, None);
    // Where answers need a token from the message, a line would use it up or count against a quota.
    if connection.react(&chat, &message).await || admitted.has_reply_token {
        return;
    }
    if find(&agent.get(), &admitted).await.is_some_and(|waiting| waiting.is_senders_first) {
        let (markup, plain) = connection.renderer.parts(LINE).into_iter().next().unwrap_or_default();
        let part = Part::new(markup, plain);
        if let Err(error) =
            connection.channel.send(&chat, &Outbound::new(&part, Tone::Notice), &random_id(20)).await
        {
            tracing::debug!("{}: a waiting message got no sign: {error}", admitted.address);
        }
    }
}

/// None if the message no longer waits, or if it may end in silence.
async fn find(agent: &Agent, admitted: &Admitted) -> Option<Waiting> {
    let queue = agent.store.queued_turns(admitted.conversation).await.ok()?;
    let (running, waiting) = queue.split_first()?;
    let at = waiting.iter().position(|turn| turn.id == admitted.turn)?;
    let WaitingTurn { sender, origin, .. } = &waiting[at];
    let joins_answered_turn = agent.config.agent.follow_ups == FollowUps::Steer
        && running.was_sent_by(&sender.id)
        && !running.origin.may_be_silent;
    if origin.may_be_silent && !joins_answered_turn {
        return None;
    }
    let is_senders_first = !waiting[..at].iter().any(|turn| turn.was_sent_by(&sender.id));
    Some(Waiting { message: origin.message.clone()?, is_senders_first })
}
