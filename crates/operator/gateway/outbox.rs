//! Sending a conversation's replies, in order, through rate limits and outages.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::TryStreamExt;
use operator_channels as channels;
use operator_channels::{Chunks, Error, FileSource, Outbound, Part, Upload};
use tokio::time::sleep;

use super::lanes::Live;
use super::link::{Link, chat};
use super::{Backoff, Gateway, STORE_RETRY, commands};
use crate::metrics;
use crate::store::{Content, FileBody, Parcel, Store, StoreError, StoredFile, Tone};
use crate::text::code_span;

const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(24 * 3600);

enum Delivery {
    /// With the message's id, if one now stands in the chat.
    Over(Option<String>),
    /// It stays in the outbox until the channel connects again.
    Held,
}

impl Gateway {
    /// Previews go out from here too, so that they can never overtake a reply.
    pub(super) async fn empty_outbox(self: &Arc<Self>, live: &Live) -> Result<(), StoreError> {
        while let Some(mut parcel) = self.store.next_parcel(live.id).await? {
            if parcel.standing.is_some() {
                live.preview.lock().await.make_way().await;
            }
            let Delivery::Over(message) = self.deliver(live, &mut parcel).await? else { return Ok(()) };
            let standing = message.filter(|_| matches!(parcel.content, Content::Prompt { .. }));
            // Going back to the outbox instead would send it again.
            while self.store.mark_sent(live.id, &parcel, standing.clone()).await.is_err() {
                sleep(STORE_RETRY).await;
            }
        }
        Box::pin(self.show_activity(live)).await
    }

    async fn deliver(&self, live: &Live, parcel: &mut Parcel) -> Result<Delivery, StoreError> {
        let (mut backoff, mut plain, mut refused) = (Backoff::up_to(LONGEST_BACKOFF), false, false);
        loop {
            let Some(link) = self.link(&live.channel).filter(|link| !link.is_rejected()) else {
                return Ok(Delivery::Held);
            };
            link.sit_out_pause().await;
            let error = match attempt(&self.store, &link, parcel, plain).await {
                Ok(message) => return Ok(Delivery::Over(message)),
                Err(error) => error,
            };
            tracing::warn!("{}: a reply was not sent yet: {error}", parcel.address);
            match error {
                Error::RateLimited { wait, all_chats } => sit_out(&link, wait, all_chats).await,
                Error::Outage(_) => sleep(backoff.next()).await,
                Error::TokenRejected(why) => self.reject_token(&link, &why),
                Error::BadMarkup(_) if !plain => plain = true,
                Error::ChatMoved(to) if to != parcel.address.chat => {
                    let from = std::mem::replace(&mut parcel.address.chat, to.clone());
                    self.store.move_chat(link.name.clone(), from, to).await?;
                    parcel.standing = None;
                }
                // What cannot be edited is sent anew.
                _ if parcel.standing.is_some() => parcel.standing = None,
                // Not even the excuse gets through.
                _ if refused => return Ok(Delivery::Over(None)),
                error => {
                    tracing::error!(
                        "{}: a reply was refused for good and is dropped: {error}",
                        parcel.address
                    );
                    metrics::MESSAGES_REFUSED.add(1);
                    (parcel.content, refused) = (excuse(&link, &parcel.content, &error), true);
                }
            }
        }
    }
}

/// What is sent in place of content that the platform will never take.
fn excuse(link: &Link, content: &Content, error: &Error) -> Content {
    let what = match content {
        Content::File { name, .. } => &code_span(name),
        Content::Prompt { .. } => "a request for approval",
        Content::Text { .. } | Content::Withdraw => "a reply",
    };
    let why = format!("I could not send {what}: {}", code_span(&error.to_string()));
    let (markup, plain) = link.voice.parts(&why).into_iter().next().unwrap_or_default();
    Content::Text { markup, plain, tone: Tone::Failure }
}

pub(super) async fn sit_out(link: &Link, wait: Duration, all_chats: bool) {
    let wait = wait.min(LONGEST_RATE_LIMIT);
    if all_chats {
        link.pause(wait);
    }
    sleep(wait).await;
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

async fn attempt(
    store: &Store,
    link: &Link,
    parcel: &Parcel,
    as_plain: bool,
) -> Result<Option<String>, Error> {
    let chat = chat(&parcel.address);
    let (markup, plain, tone, buttons) = match (&parcel.content, &parcel.standing) {
        (Content::Withdraw, None) => return Ok(None),
        (Content::Withdraw, Some(message)) => {
            return link.channel.delete(&chat, message).await.map(|()| None);
        }
        (Content::File { name, body }, _) => {
            match body {
                FileBody::Bytes(bytes) => {
                    link.channel.upload(&chat, &Upload::new(name, bytes), &parcel.key).await?
                }
                FileBody::Stored(file) => {
                    let bytes: Vec<u8> = FileInStore(store, file)
                        .chunks()
                        .try_concat()
                        .await
                        .map_err(|error| Error::Outage(error.to_string()))?;
                    link.channel.upload(&chat, &Upload::new(name, &bytes), &parcel.key).await?
                }
            }
            metrics::MESSAGES_SENT.add(1);
            return Ok(None);
        }
        (Content::Text { markup, plain, tone }, _) => (markup, plain, *tone, Vec::new()),
        (Content::Prompt { markup, plain, token }, _) => {
            (markup, plain, Tone::Notice, commands::buttons(token))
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
    let id = put(link, &chat, parcel.standing.as_deref(), &message, &parcel.key).await?;
    metrics::MESSAGES_SENT.add(1);
    Ok(Some(id))
}

/// Edits the message that is `standing`, or sends a new one. Returns its id.
pub(super) async fn put(
    link: &Link,
    chat: &channels::Chat,
    standing: Option<&str>,
    message: &Outbound<'_>,
    key: &str,
) -> Result<String, Error> {
    match standing {
        Some(id) => link.channel.edit(chat, id, message).await.map(|()| id.to_owned()),
        None => link.channel.send(chat, message, key).await,
    }
}
