//! Reading a thread's earlier messages.

use serde::Deserialize;

use super::api::Api;
use super::event::Earlier;
use crate::{Chat, Error, Thread};

/// How many messages are asked for at once, and how many of the newest are kept.
const PAGE: usize = 200;
const MAX_PAGES: usize = 25;

#[derive(Deserialize)]
struct Page {
    messages: Vec<Earlier>,
    response_metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    next_cursor: Option<String>,
}

/// Slack lists a thread from its oldest message, so the newest are on the last page.
pub(super) async fn read(
    api: &Api,
    chat: &Chat,
    (after, before): (Option<&str>, &str),
    bot_id: &str,
) -> Result<Thread, Error> {
    let (mut thread, mut cursor, limit) = (Thread::default(), None::<String>, PAGE.to_string());
    let Some(root) = chat.thread.as_deref() else { return Ok(thread) };
    for _ in 0..MAX_PAGES {
        let mut query =
            vec![("channel", chat.id.as_str()), ("ts", root), ("latest", before), ("limit", limit.as_str())];
        query.extend(after.map(|after| ("oldest", after)));
        query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
        let Page { messages, response_metadata } = api.get("conversations.replies", &query).await?;
        for message in messages.into_iter().filter_map(|each| each.message(bot_id)) {
            // The first message is listed whatever the bounds are.
            if message.id != root {
                thread.messages.push(message);
            } else if after.is_none() {
                thread.start = Some(message);
            }
        }
        let excess = thread.messages.len().saturating_sub(PAGE);
        thread.messages.drain(..excess);
        thread.has_more |= excess > 0;
        cursor = response_metadata.and_then(|metadata| metadata.next_cursor).filter(|next| !next.is_empty());
        if cursor.is_none() {
            return Ok(thread);
        }
    }
    Err(Error::Refused(format!("the thread has more than {} messages", PAGE * MAX_PAGES)))
}
