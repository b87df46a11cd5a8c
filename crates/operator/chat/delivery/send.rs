//! Translating outbox entries into one call of a channel.

use std::{fmt, io};

use futures_util::TryStreamExt;
use operator_channels as channels;
use operator_channels::{Button, Channel, Chat, Chunks, Error, FileSource, Outbound, Part, Upload};

use crate::chat::connection::platform_chat;
use crate::metrics;
use crate::store::{Content, FileBody, OutboxEntry, Store, StoredFile, Tone};
use crate::turn::button_payload;

/// Makes one attempt to send `entry`, and the texts of `packed` with it. Returns the id of a text that was sent alone.
pub(super) async fn entry(
    store: &Store,
    channel: &dyn Channel,
    entry: &OutboxEntry,
    packed: &[OutboxEntry],
    as_plain: bool,
) -> Result<Option<String>, Error> {
    let (chat, existing) =
        (platform_chat(&entry.address, entry.reply_token.clone()), entry.message_in_slot.as_deref());
    if let Content::File { name, caption, body } = &entry.content {
        upload(store, channel, &chat, name, caption.as_deref(), body, &entry.key).await?;
        metrics::MESSAGES_SENT.add(1);
        return Ok(None);
    }
    let has_buttons = channel.abilities().has_buttons;
    let texts: Vec<_> =
        [entry].into_iter().chain(packed).filter_map(|each| Text::of(&each.content, has_buttons)).collect();
    let mut messages: Vec<_> = texts.iter().map(|text| text.outbound(as_plain)).collect();
    if let Some(first) = messages.first_mut() {
        first.reply_to = entry.reply_to.as_deref();
    }
    let id = match (&messages[..], existing) {
        ([], None) => return Ok(None),
        ([], Some(id)) => return channel.delete(&chat, id).await.map(|()| None),
        ([message], _) => Some(text(channel, &chat, existing, message, &entry.key).await?),
        (messages, _) => {
            // After a restart more messages may be packed, and the platform must not take them for a repeat.
            let key = format!("{}{}", entry.key, messages.len());
            channel.send_together(&chat, messages, &key).await?;
            None
        }
    };
    metrics::MESSAGES_SENT.add(messages.len() as u64);
    Ok(id)
}

async fn upload(
    store: &Store,
    channel: &dyn Channel,
    chat: &Chat,
    name: &str,
    caption: Option<&str>,
    body: &FileBody,
    key: &str,
) -> Result<(), Error> {
    let source;
    let mut file = match body {
        FileBody::Bytes(bytes) => Upload::new(name, bytes),
        FileBody::Stored(stored) => {
            source = FileInStore(store, stored);
            Upload::streamed(name, &source)
        }
    };
    file.caption = caption;
    channel.upload(chat, &file, key).await
}

/// Owns what an [`Outbound`] borrows.
struct Text {
    part: Part,
    tone: channels::Tone,
    buttons: Vec<Button>,
}

impl Text {
    /// None for a file or a deletion.
    fn of(content: &Content, has_buttons: bool) -> Option<Self> {
        let (markup, plain, tone, buttons) = match content {
            Content::Text { markup, plain, tone } => (markup, plain, *tone, Vec::new()),
            Content::Prompt { markup, plain, token } if has_buttons => {
                let button = |label, approve| Button::new(label, button_payload(approve, token));
                (markup, plain, Tone::Notice, vec![button("Approve", true), button("Deny", false)])
            }
            Content::Prompt { markup, plain, .. } => (markup, plain, Tone::Notice, Vec::new()),
            Content::File { .. } | Content::Delete => return None,
        };
        let tone = match tone {
            Tone::Answer => channels::Tone::Answer,
            Tone::Notice => channels::Tone::Notice,
            Tone::Failure => channels::Tone::Failure,
        };
        Some(Self { part: Part::new(markup.clone(), plain.clone()), tone, buttons })
    }

    fn outbound(&self, as_plain: bool) -> Outbound<'_> {
        let mut message = Outbound::new(&self.part, self.tone);
        (message.plain, message.buttons) = (as_plain, &self.buttons);
        message
    }
}

/// Edits the message `existing`, or sends a new one. Returns its id.
pub(super) async fn text(
    channel: &dyn Channel,
    chat: &Chat,
    existing: Option<&str>,
    message: &Outbound<'_>,
    key: &str,
) -> Result<String, Error> {
    if let Some(id) = existing {
        return channel.edit(chat, id, message).await.map(|()| id.to_owned());
    }
    match channel.send(chat, message, key).await {
        // A reply can need a permission that a plain message does not.
        Err(Error::Refused(_) | Error::MessageGone) if message.reply_to.is_some() => {
            let mut message = *message;
            message.reply_to = None;
            channel.send(chat, &message, key).await
        }
        result => result,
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
