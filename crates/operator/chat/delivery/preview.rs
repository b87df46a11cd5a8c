//! What a slow turn shows meanwhile: typing, the answer as it grows, the call that is running.
//! All of it is best effort; only the id of a preview is stored, so that the reply can take its place.

use std::time::Duration;

use operator_channels::{Chat, Error, Outbound, Part, Tone};
use tokio::time::{Instant, sleep_until, timeout};

use super::send;
use crate::chat::connection::{Connection, platform_chat};
use crate::store::{self, StoreError};
use crate::text::{clip, code_span, random_id};
use crate::turn::{Agent, Conversation, Snapshot};

/// A reply never waits longer than this for a typing signal.
const TYPING_DEADLINE: Duration = Duration::from_secs(1);
/// A preview is one message, so only this much of an answer is rendered for it.
const MAX_DRAFT_BYTES: usize = 16_000;

#[derive(Default)]
pub(super) struct Preview {
    next_typing: Option<Instant>,
    next_edit: Option<Instant>,
    /// When the reply may replace the preview. It need not wait as long as the next preview.
    replaceable: Option<Instant>,
    slot: String,
    /// Stays the same for a slot, so that a first send can be repeated.
    key: String,
    shown: String,
}

impl Preview {
    /// Waits until the reply may replace the preview.
    pub(super) async fn wait_until_replaceable(&self) {
        if let Some(at) = self.replaceable {
            sleep_until(at).await;
        }
    }

    pub(super) async fn show(
        &mut self,
        agent: &Agent,
        connection: &Connection,
        conversation: &Conversation,
    ) -> Result<(), StoreError> {
        let is_usable = !connection.is_rejected() && connection.pause_end().is_none();
        let Some(snapshot) = conversation.activity.snapshot().filter(|snapshot| is_usable && !snapshot.quiet)
        else {
            return Ok(());
        };
        let abilities = connection.channel.abilities();
        if snapshot.turn_elapsed < abilities.edit_interval / 3 {
            return Ok(());
        }

        let is_due = |at: Option<Instant>| at.is_none_or(|at| at <= Instant::now());
        if is_due(self.next_typing) {
            let chat =
                platform_chat(&snapshot.address, agent.store.latest_reply_token(conversation.id).await?);
            self.next_typing = Some(Instant::now() + abilities.typing_interval);
            let signal = show_work(connection, &chat, snapshot.message.as_deref());
            if let Ok(Err(Error::RateLimited { wait, .. })) = timeout(TYPING_DEADLINE, signal).await {
                self.next_typing = Instant::now().checked_add(wait.max(abilities.typing_interval));
            }
            return Ok(());
        }
        let streams = abilities.can_edit
            && agent.config.channel(&connection.name).is_none_or(|settings| settings.streaming);
        let Some((part, tone)) =
            (streams && is_due(self.next_edit)).then(|| draft(connection, &snapshot)).flatten()
        else {
            return Ok(());
        };
        if self.slot != snapshot.slot {
            (self.slot, self.key, self.shown) = (snapshot.slot.clone(), random_id(20), String::new());
        } else if self.shown == part.markup {
            return Ok(());
        }
        let chat = platform_chat(&snapshot.address, agent.store.latest_reply_token(conversation.id).await?);
        let existing = agent.store.slot(conversation.id, snapshot.slot.clone()).await?;
        if snapshot.text.is_some() {
            conversation.activity.mark_text_shown();
        }
        let mut message = Outbound::new(&part, tone);
        message.reply_to = snapshot.reply_to.as_deref();
        let result = send::text(&*connection.channel, &chat, existing.as_deref(), &message, &self.key).await;
        if let Err(Error::RateLimited { wait, all_chats }) = result {
            // Waiting here would hold up the reply, which the platform may well have room for.
            self.next_edit = Instant::now().checked_add(wait);
            if all_chats {
                connection.pause(wait);
            }
            return Ok(());
        }
        self.next_edit = Some(Instant::now() + connection.channel.edit_interval(&chat));
        self.replaceable = Some(Instant::now() + abilities.edit_interval);
        match result {
            Ok(id) if existing.is_none() => {
                while agent.store.fill_slot(conversation.id, snapshot.slot.clone(), id.clone()).await.is_err()
                {
                    tokio::time::sleep(store::RETRY_INTERVAL).await;
                }
            }
            Ok(_) => {}
            Err(error) => tracing::debug!("{}: a preview was not shown: {error}", snapshot.address),
        }
        self.shown = part.markup;
        Ok(())
    }
}

/// Shows typing. Where the chat has no such signal or refuses it, the turn's message gets a reaction.
async fn show_work(connection: &Connection, chat: &Chat, message: Option<&str>) -> Result<(), Error> {
    if connection.channel.shows_typing(chat) {
        match connection.channel.typing(chat).await {
            Err(Error::Refused(_)) => {}
            result => return result,
        }
    }
    if let Some(id) = message {
        connection.react(chat, id).await;
    }
    Ok(())
}

/// None while the answer or the call may still turn out to be a quick one.
fn draft(connection: &Connection, snapshot: &Snapshot) -> Option<(Part, Tone)> {
    let interval = connection.channel.abilities().edit_interval;
    let (markdown, tone) = match (&snapshot.text, &snapshot.call) {
        // The terminal prints all of an answer as it grows, and renders nothing.
        (Some(text), _) if snapshot.elapsed >= interval / 2 && connection.is_terminal() => {
            (text.clone(), Tone::Preview)
        }
        (Some(text), _) if snapshot.elapsed >= interval / 2 => {
            (clip(text, MAX_DRAFT_BYTES).into_owned(), Tone::Preview)
        }
        (_, Some(call)) if snapshot.turn_elapsed >= interval * 2 => {
            // Previews yield to replies under a rate limit. The terminal prints a preview as the answer, so it gets a notice.
            (
                format!("Running {}…", code_span(call)),
                if connection.is_terminal() { Tone::Notice } else { Tone::Preview },
            )
        }
        _ => return None,
    };
    let (markup, plain) = connection.renderer.parts(&markdown).into_iter().next()?;
    Some((Part::new(markup, plain), tone))
}
