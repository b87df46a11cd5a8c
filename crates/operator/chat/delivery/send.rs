//! Translating an outbox entry into one call of a channel.

use std::{fmt, io};

use futures_util::TryStreamExt;
use operator_channels as channels;
use operator_channels::{Button, Channel, Chat, Chunks, Error, FileSource, Outbound, Part, Upload};

use crate::chat::connection::platform_chat;
use crate::metrics;
use crate::store::{Content, FileBody, OutboxEntry, Store, StoredFile, Tone};
use crate::turn::button_payload;

/// Makes one attempt. Returns the id of the text message that is now in the chat.
pub(super) async fn entry(
    store: &Store,
    channel: &dyn Channel,
    entry: &OutboxEntry,
    as_plain: bool,
) -> Result<Option<String>, Error> {
    let chat = platform_chat(&entry.address);
    let (markup, plain, tone, buttons) = match (&entry.content, &entry.message_in_slot) {
        (Content::Delete, None) => return Ok(None),
        (Content::Delete, Some(message)) => return channel.delete(&chat, message).await.map(|()| None),
        (Content::File { name, body }, _) => {
            match body {
                FileBody::Bytes(bytes) => {
                    channel.upload(&chat, &Upload::new(name, bytes), &entry.key).await?
                }
                FileBody::Stored(file) => {
                    channel
                        .upload(&chat, &Upload::streamed(name, &FileInStore(store, file)), &entry.key)
                        .await?;
                }
            }
            metrics::MESSAGES_SENT.add(1);
            return Ok(None);
        }
        (Content::Text { markup, plain, tone }, _) => (markup, plain, *tone, Vec::new()),
        (Content::Prompt { markup, plain, token }, _) => {
            let button = |label, approve| Button::new(label, button_payload(approve, token));
            (markup, plain, Tone::Notice, vec![button("Approve", true), button("Deny", false)])
        }
    };
    let tone = match tone {
        Tone::Answer => channels::Tone::Answer,
        Tone::Notice => channels::Tone::Notice,
        Tone::Failure => channels::Tone::Failure,
    };
    let part = Part::new(markup.clone(), plain.clone());
    let mut message = Outbound::new(&part, tone);
    (message.plain, message.buttons) = (as_plain, &buttons);
    let id = text(channel, &chat, entry.message_in_slot.as_deref(), &message, &entry.key).await?;
    metrics::MESSAGES_SENT.add(1);
    Ok(Some(id))
}

/// Edits the message `existing`, or sends a new one. Returns its id.
pub(super) async fn text(
    channel: &dyn Channel,
    chat: &Chat,
    existing: Option<&str>,
    message: &Outbound<'_>,
    key: &str,
) -> Result<String, Error> {
    match existing {
        Some(id) => channel.edit(chat, id, message).await.map(|()| id.to_owned()),
        None => channel.send(chat, message, key).await,
    }
}

struct FileInStore<'a>(&'a Store, &'a StoredFile);

impl fmt::Debug for FileInStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

impl FileSource for FileInStore<'_> {
    fn size(&self) -> u64 {
        self.1.size
    }

    fn chunks(&self) -> Chunks {
        Box::pin(self.0.read_file(self.1).map_err(io::Error::other))
    }
}
