//! Chat platforms behind one trait and one message shape.
//!
//! An adapter only translates: who is heard, chat commands and retries belong to the caller.

#![forbid(unsafe_code)]
// Some of the shared code has no caller among the platforms of a given build.
#![cfg_attr(not(feature = "default"), allow(dead_code))]

mod channel;
mod description;
mod error;
mod inbound;
mod markdown;
mod outbound;
// The explicit path makes the platforms' folders siblings of this file.
#[path = "registry.rs"]
mod registry;
mod thread;
mod translate;
#[cfg(feature = "transport")]
mod transport;
mod webhook;

pub use channel::{Abilities, Channel, Finding, Identity, Inbox, KnownChat, MenuEntry, NotStored};
pub use description::{Description, Key, KeyKind, UserId};
pub use error::Error;
pub use inbound::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};
pub use outbound::{Button, Chunks, FileSource, Outbound, Part, Tone, Upload};
pub use registry::*;
pub use thread::{EarlierMessage, Thread};
#[cfg(feature = "transport")]
pub use transport::{Endpoint, ProxyLookup};
pub use webhook::{Webhook, WebhookRequest};
