//! The terminal as a chat with one person. It has no settings.

#[cfg(feature = "terminal")]
pub(super) mod adapter;

use crate::Description;

pub(super) static DESCRIPTION: Description = Description::DEFAULT;
