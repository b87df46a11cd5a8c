//! Sending one outbox entry, through rate limits and outages.

use std::time::Duration;

use operator_channels::Error;
use tokio::time::sleep;

use super::send;
use super::undelivered::{HeldWarnings, limit_held, refusal_notice};
use crate::backoff::Backoff;
use crate::chat::connection::Connections;
use crate::metrics;
use crate::store::{self, Content, EntrySender, OutboxEntry, Store, StoreError};

const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// Returns whether the entry has left the outbox. It stays while its channel is gone, its token is rejected, its
/// reply window is closed, or another gateway holds the lease.
/// `is_last_round` says that no running turn will add to the outbox.
pub(super) async fn deliver(
    store: &Store,
    connections: &Connections,
    held_warnings: &HeldWarnings,
    mut entry: OutboxEntry,
    is_last_round: bool,
) -> Result<bool, StoreError> {
    let Some(abilities) = connections.get(&entry.address.channel).map(|each| each.channel.abilities()) else {
        return Ok(false);
    };
    entry.message_in_slot.take_if(|_| !abilities.can_edit);
    let mut packed = entries_to_pack(store, &entry, abilities.messages_per_send).await?;
    // If messages can be packed, a held reply waits for the answer to the new message, and they share its token.
    let may_use_latest_token = is_last_round || abilities.messages_per_send == 1;
    let (mut backoff, mut as_plain, mut was_refused) = (Backoff::up_to(LONGEST_BACKOFF), false, false);
    let message = loop {
        let Some(connection) = connections.get(&entry.address.channel).filter(|each| !each.is_rejected())
        else {
            return Ok(false);
        };
        connection.wait_while_paused().await;
        match store.sender_of(&entry).await? {
            EntrySender::ThisProcess => {}
            EntrySender::Another => return Ok(false),
            EntrySender::AlreadySent => return Ok(true),
        }
        if abilities.reports_failures_later && !matches!(entry.content, Content::Delete) {
            store.keep_copy(&entry).await?;
        }
        let error = match send::entry(store, &*connection.channel, &entry, &packed, as_plain).await {
            Ok(message) => break message,
            Err(error) => error,
        };
        if !matches!(error, Error::ReplyWindowClosed(_)) {
            tracing::warn!("{}: a reply was not sent yet: {error}", entry.address);
        }
        match error {
            Error::RateLimited { wait, all_chats: true } => connection.pause(wait.min(LONGEST_RATE_LIMIT)),
            Error::RateLimited { wait, .. } => sleep(wait.min(LONGEST_RATE_LIMIT)).await,
            Error::Outage(_) => sleep(backoff.next()).await,
            Error::TokenRejected(why) => connection.mark_rejected(&why),
            Error::BadMarkup(_) if !as_plain => as_plain = true,
            Error::ChatMoved(to) if to != entry.address.chat => {
                let from = std::mem::replace(&mut entry.address.chat, to.clone());
                store.move_chat(connection.name.clone(), from, to).await?;
                (entry.message_in_slot, entry.reply_to) = (None, None);
            }
            Error::ReplyWindowClosed(why) => {
                let latest = store.latest_reply_token(entry.conversation).await?;
                if latest == entry.reply_token || !may_use_latest_token {
                    held_warnings.warn_once(&entry, &why);
                    limit_held(store, &connection.renderer, entry.conversation).await?;
                    return Ok(false);
                }
                entry.reply_token = latest;
            }
            // Sending them one by one finds the entry that was refused.
            _ if !packed.is_empty() => packed.clear(),
            // What cannot be edited is sent as a new message.
            _ if entry.message_in_slot.is_some() => entry.message_in_slot = None,
            // Even the notice of the refusal was refused.
            _ if was_refused => break None,
            error => {
                tracing::error!("{}: a reply was refused for good and is dropped: {error}", entry.address);
                metrics::MESSAGES_REFUSED.add(1);
                (entry.content, was_refused) =
                    (refusal_notice(&connection.renderer, &entry.content, &error), true);
            }
        }
    };
    // Only a prompt is edited again.
    let kept = message.filter(|_| abilities.can_edit && matches!(entry.content, Content::Prompt { .. }));
    packed.insert(0, entry);
    // Giving up here would send the entries a second time.
    while store.mark_sent(&packed, kept.clone()).await.is_err() {
        sleep(store::RETRY_INTERVAL).await;
    }
    Ok(true)
}

/// The entries after `first` that can go out in the same request.
async fn entries_to_pack(
    store: &Store,
    first: &OutboxEntry,
    messages_per_send: usize,
) -> Result<Vec<OutboxEntry>, StoreError> {
    if messages_per_send == 1 || !matches!(first.content, Content::Text { .. } | Content::Prompt { .. }) {
        return Ok(Vec::new());
    }
    // Deletions of previews that were never shown lie between the texts, and take no room.
    let waiting = store.outbox_entries(first.conversation, 3 * messages_per_send).await?;
    let mut messages = 1;
    let fits = |entry: &OutboxEntry| {
        messages += usize::from(!matches!(entry.content, Content::Delete));
        messages <= messages_per_send && !matches!(entry.content, Content::File { .. })
    };
    Ok(waiting.into_iter().skip(1).take_while(fits).collect())
}
