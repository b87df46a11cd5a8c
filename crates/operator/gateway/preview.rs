//! What a slow turn shows meanwhile: typing, the answer as it grows, the call that is running.
//! All of it is best effort; only the id of a preview is stored, so that the reply can take its place.

use std::time::Duration;

use operator_channels::{Error, Outbound, Part, Tone};
use tokio::time::{Instant, sleep_until, timeout};

use super::lanes::Live;
use super::link::{Link, chat};
use super::{Gateway, outbox};
use crate::config::redact;
use crate::store::StoreError;
use crate::text::{clip, code_span, random_id};
use crate::turn::Glimpse;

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
    pub(super) async fn make_way(&mut self) {
        if let Some(at) = self.replaceable {
            sleep_until(at).await;
        }
    }
}

impl Gateway {
    pub(super) async fn show_activity(&self, live: &Live) -> Result<(), StoreError> {
        let link = self.link(&live.channel).filter(|link| !link.is_rejected() && link.pause_end().is_none());
        let (Some(link), Some(glimpse)) = (link, live.activity.glimpse().filter(|glimpse| !glimpse.quiet))
        else {
            return Ok(());
        };
        let (abilities, chat) = (link.channel.abilities(), chat(&glimpse.address));
        if glimpse.turn_elapsed < abilities.edit_interval / 3 {
            return Ok(());
        }
        let mut preview = live.preview.lock().await;
        let is_due = |at: Option<Instant>| at.is_none_or(|at| at <= Instant::now());
        if is_due(preview.next_typing) {
            preview.next_typing = Some(Instant::now() + abilities.typing_interval);
            if let Ok(Err(Error::RateLimited { wait, .. })) =
                timeout(TYPING_DEADLINE, link.channel.typing(&chat)).await
            {
                preview.next_typing = Instant::now().checked_add(wait.max(abilities.typing_interval));
            }
            return Ok(());
        }
        let streams = link.settings(&self.agent().config).is_none_or(|settings| settings.streaming);
        let Some((part, tone)) =
            (streams && is_due(preview.next_edit)).then(|| draft(&link, &glimpse)).flatten()
        else {
            return Ok(());
        };
        if preview.slot != glimpse.slot {
            (preview.slot, preview.key, preview.shown) = (glimpse.slot.clone(), random_id(20), String::new());
        } else if preview.shown == part.markup {
            return Ok(());
        }
        let standing = self.store.slot(live.id, glimpse.slot.clone()).await?;
        let message = Outbound::new(&part, tone);
        let result = outbox::put(&link, &chat, standing.as_deref(), &message, &preview.key).await;
        if let Err(Error::RateLimited { wait, all_chats }) = result {
            // Waiting here would hold up the reply, which the platform may well have room for.
            preview.next_edit = Instant::now().checked_add(wait);
            if all_chats {
                link.pause(wait);
            }
            return Ok(());
        }
        preview.next_edit = Some(Instant::now() + link.channel.edit_interval(&chat));
        preview.replaceable = Some(Instant::now() + abilities.edit_interval);
        match result {
            Ok(id) if standing.is_none() => {
                while self.store.fill_slot(live.id, glimpse.slot.clone(), id.clone()).await.is_err() {
                    tokio::time::sleep(super::STORE_RETRY).await;
                }
            }
            Ok(_) => {}
            Err(error) => tracing::debug!("{}: a preview was not shown: {error}", glimpse.address),
        }
        preview.shown = part.markup;
        Ok(())
    }
}

/// None while the answer or the call may still turn out to be a quick one.
fn draft(link: &Link, glimpse: &Glimpse) -> Option<(Part, Tone)> {
    let interval = link.channel.abilities().edit_interval;
    let (markdown, tone) = match (&glimpse.text, &glimpse.call) {
        // The terminal prints all of an answer as it grows, and renders nothing.
        (Some(text), _) if glimpse.elapsed >= interval / 2 && link.is_terminal() => {
            (text.clone(), Tone::Preview)
        }
        (Some(text), _) if glimpse.elapsed >= interval / 2 => {
            // Secrets go first, since half of one would not be recognised.
            (clip(&redact(text), MAX_DRAFT_BYTES).into_owned(), Tone::Preview)
        }
        (_, Some(call)) if glimpse.turn_elapsed >= interval * 2 => {
            // As a preview, it leaves the platform's rate limits to the reply. The terminal would take that for the answer.
            (
                format!("Running {}…", code_span(call)),
                if link.is_terminal() { Tone::Notice } else { Tone::Preview },
            )
        }
        _ => return None,
    };
    let (markup, plain) = link.voice.parts(&markdown).into_iter().next()?;
    Some((Part::new(markup, plain), tone))
}
