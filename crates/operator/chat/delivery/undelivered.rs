//! Replies that have not reached their chat: held ones, refused ones, and those that fail after they were accepted.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use operator_channels::Error;

use crate::chat::connection::Connection;
use crate::metrics;
use crate::store::{Content, ConversationId, FileBody, OutboxEntry, Store, StoreError, Tone};
use crate::text::code_span;
use crate::turn::Renderer;

const MAX_HELD_MESSAGES: usize = 50;
const MAX_HELD_FILE_BYTES: u64 = 200 << 20;
/// Deletions of previews lie between the messages, so there are more entries than messages.
const ENTRIES_READ: usize = 10 * MAX_HELD_MESSAGES;
const DROPPED: &str = "Too many replies were waiting for you to write, so I dropped the oldest.";
const WARNINGS_REMEMBERED: usize = 256;

/// The keys of the held replies that the log has warned of, newest first. A held reply is tried again whenever its
/// conversation has work.
#[derive(Default)]
pub(super) struct HeldWarnings(Mutex<VecDeque<String>>);

impl HeldWarnings {
    pub(super) fn warn_once(&self, entry: &OutboxEntry, why: &str) {
        let mut keys = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !keys.contains(&entry.key) {
            tracing::warn!("{}: the reply is held until the person writes again: {why}", entry.address);
            keys.push_front(entry.key.clone());
            keys.truncate(WARNINGS_REMEMBERED);
        }
    }
}

/// Keeps the newest of a conversation's held replies, behind a notice that the others were dropped.
pub(super) async fn limit_held(
    store: &Store,
    renderer: &Renderer,
    conversation: ConversationId,
) -> Result<(), StoreError> {
    let entries = store.outbox_entries(conversation, ENTRIES_READ).await?;
    let (mut messages, mut bytes) = (0, 0);
    let is_too_much = |entry: &OutboxEntry| {
        messages += usize::from(!matches!(entry.content, Content::Delete));
        if let Content::File { body: FileBody::Stored(file), .. } = &entry.content {
            bytes += file.size;
        }
        messages > MAX_HELD_MESSAGES || bytes > MAX_HELD_FILE_BYTES
    };
    let Some(last) = entries.iter().rposition(is_too_much) else { return Ok(()) };
    let oldest = &entries[0];
    if last == 0 && matches!(&oldest.content, Content::Text { plain, .. } if plain == DROPPED) {
        return Ok(());
    }
    tracing::error!("{}: the oldest held replies were dropped, since too many were waiting", oldest.address);
    store.replace_content(oldest, failure(renderer, DROPPED)).await?;
    store.mark_sent(&entries[1..=last], None).await
}

/// Acts on a failure that came after its send had ended. Returns the conversation that now has something to send.
pub(in crate::chat) async fn failed_late(
    store: &Store,
    connection: &Connection,
    key: String,
    error: &Error,
    reply_token: Option<String>,
) -> Result<Option<ConversationId>, StoreError> {
    let Some(mut reply) = store.sent_reply(key.clone()).await? else { return Ok(None) };
    // Only these two wait for a change. Any other repeat could fail and be repeated without end.
    let can_wait = matches!(error, Error::ReplyWindowClosed(_) | Error::TokenRejected(_));
    if !can_wait || matches!(reply.content, Content::File { .. }) {
        metrics::MESSAGES_REFUSED.add(1);
        if matches!(reply.content, Content::Text { tone: Tone::Failure, .. }) {
            return Ok(None);
        }
        reply.content = refusal_notice(&connection.renderer, &reply.content, error);
    }
    let conversation = reply.conversation;
    store.follow_up(key, reply, reply_token).await?;
    if let Error::TokenRejected(why) = error {
        connection.mark_rejected(why);
    }
    Ok(Some(conversation))
}

/// What is sent in place of content that the platform will never take.
pub(super) fn refusal_notice(renderer: &Renderer, content: &Content, error: &Error) -> Content {
    let what = match content {
        Content::File { name, .. } => &code_span(name),
        Content::Prompt { .. } => "a request for approval",
        Content::Text { .. } | Content::Delete => "a reply",
    };
    failure(renderer, &format!("I could not send {what}: {}", code_span(&error.to_string())))
}

fn failure(renderer: &Renderer, markdown: &str) -> Content {
    let (markup, plain) = renderer.parts(markdown).into_iter().next().unwrap_or_default();
    Content::Text { markup, plain, tone: Tone::Failure }
}
