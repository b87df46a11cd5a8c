//! Chat platforms behind one trait and one message shape.
//!
//! An adapter only translates: who is heard, chat commands and retries belong to the caller.

#![forbid(unsafe_code)]

mod channel;
mod error;
mod inbound;
mod markdown;
mod outbound;
#[cfg(feature = "terminal")]
mod terminal;

pub use channel::{Abilities, Channel, Finding, Identity, Inbox, KnownChat, MenuEntry, NotStored, Platform};
pub use error::Error;
pub use inbound::{Attachment, AttachmentKind, Chat, Event, Message, Place, Press, Quote, Sender};
pub use markdown::render;
pub use outbound::{Button, Outbound, Part, Tone, Upload};
#[cfg(feature = "terminal")]
pub use terminal::{terminal, terminal_once};
