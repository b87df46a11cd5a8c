//! Reading a thread's earlier messages, and the one that it began with.

use serde::Deserialize;
use serenity::all::{ChannelId, MessageId};
use serenity::http::{LightMethod, Request, Route};

use super::api::Api;
use super::event::Cited;
use crate::{EarlierMessage, Error, Thread};

/// The most that one request returns.
const PAGE: usize = 100;

#[derive(Deserialize)]
struct Room {
    parent_id: Option<ChannelId>,
}

pub(super) async fn read(
    api: &Api,
    thread: ChannelId,
    after: Option<u64>,
    before: MessageId,
) -> Result<Thread, Error> {
    let start = async { if after.is_none() { first_message(api, thread).await } else { Ok(None) } };
    // Discord takes only one of the two bounds.
    let (start, mut page) = tokio::try_join!(start, list(api, thread, ("before", before.to_string()), PAGE))?;
    page.retain(|message| message.number() > after);
    page.sort_by_key(Cited::number);
    let (start, has_more) = (start.and_then(Cited::earlier), page.len() == PAGE);
    let is_start = |message: &EarlierMessage| start.as_ref().is_some_and(|start| start.id == message.id);
    let messages = page.into_iter().filter_map(Cited::earlier).filter(|message| !is_start(message)).collect();
    Ok(Thread { start, messages, has_more })
}

/// A thread that was opened on a message has that message's id, and the message stays in the parent
/// channel. A forum post and a thread that was opened by itself begin with their own oldest message.
async fn first_message(api: &Api, thread: ChannelId) -> Result<Option<Cited>, Error> {
    if let Room { parent_id: Some(parent) } = api.get(Route::Channel { channel_id: thread }).await? {
        match api.get(Route::ChannelMessage { channel_id: parent, message_id: thread.get().into() }).await {
            Err(Error::MessageGone | Error::Refused(_)) => {}
            found => return found.map(Some),
        }
    }
    Ok(list(api, thread, ("after", "0".into()), 1).await?.pop())
}

async fn list(
    api: &Api,
    thread: ChannelId,
    bound: (&'static str, String),
    limit: usize,
) -> Result<Vec<Cited>, Error> {
    let request = Request::new(Route::ChannelMessages { channel_id: thread }, LightMethod::Get);
    api.call(request.params(Some(vec![bound, ("limit", limit.to_string())]))).await?.json()
}
