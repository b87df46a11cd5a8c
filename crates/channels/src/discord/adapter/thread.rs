//! Finding the message that a thread began with.

use serde::Deserialize;
use serenity::all::ChannelId;
use serenity::http::{LightMethod, Request, Route};

use super::api::Api;
use super::event::Cited;
use crate::Error;

#[derive(Deserialize)]
struct Thread {
    parent_id: Option<ChannelId>,
}

/// A thread that was opened on a message has that message's id, and the message stays in the parent
/// channel. A forum post and a thread that was opened by itself begin with their own oldest message.
pub(super) async fn first_message(api: &Api, thread: ChannelId) -> Result<Option<Cited>, Error> {
    if let Thread { parent_id: Some(parent) } = api.get(Route::Channel { channel_id: thread }).await? {
        match api.get(Route::ChannelMessage { channel_id: parent, message_id: thread.get().into() }).await {
            Err(Error::MessageGone | Error::Refused(_)) => {}
            found => return found.map(Some),
        }
    }
    let request = Request::new(Route::ChannelMessages { channel_id: thread }, LightMethod::Get);
    let query = vec![("after", "0".into()), ("limit", "1".into())];
    Ok(api.call(request.params(Some(query))).await?.json::<Vec<Cited>>()?.pop())
}
