//! Chat platforms behind one trait and one message shape.
//!
//! An adapter only translates: who is heard, chat commands and retries belong to the caller.

#![forbid(unsafe_code)]

mod channel;
#[cfg(feature = "discord")]
mod discord;
mod error;
mod inbound;
mod markdown;
mod outbound;
mod registry;
#[cfg(feature = "slack")]
mod slack;
#[cfg(feature = "telegram")]
mod telegram;
#[cfg(feature = "terminal")]
mod terminal;
#[cfg(any(feature = "discord", feature = "slack", feature = "telegram"))]
mod translate;
#[cfg(any(feature = "discord", feature = "slack", feature = "telegram"))]
mod transport;

pub use channel::{Abilities, Channel, Finding, Identity, Inbox, KnownChat, MenuEntry, NotStored, Platform};
#[cfg(feature = "discord")]
pub use discord::discord;
pub use error::Error;
pub use inbound::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};
pub use outbound::{Button, Chunks, FileSource, Outbound, Part, Tone, Upload};
pub use registry::render;
#[cfg(feature = "slack")]
pub use slack::{SLACK_MANIFEST, slack};
#[cfg(feature = "telegram")]
pub use telegram::telegram;
#[cfg(feature = "terminal")]
pub use terminal::{terminal, terminal_once};
#[cfg(any(feature = "discord", feature = "slack", feature = "telegram"))]
pub use transport::{Endpoint, ProxyLookup};
