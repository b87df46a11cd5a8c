//! What the adapters' translations have in common.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::{Attachment, AttachmentKind, Error};

/// The pause before events that could not be stored are offered again.
pub(crate) const STORE_RETRY: Duration = Duration::from_secs(1);

/// Reads one event, so that one which makes no sense is skipped alone. The log gets none of its words.
pub(crate) fn parse<'a, T: Deserialize<'a>>(platform: &str, json: &'a str) -> Option<T> {
    serde_json::from_str(json)
        .inspect_err(|error| tracing::warn!(platform, column = error.column(), "skipped an unreadable event"))
        .ok()
}

/// Turns an id that went through the caller back into the platform's type.
#[cfg_attr(not(any(feature = "telegram", feature = "discord")), expect(dead_code))]
pub(crate) fn parse_id<T: FromStr>(id: &str) -> Result<T, Error> {
    id.parse().map_err(|_| Error::Refused(format!("{id:?} is not an id on this platform")))
}

/// Returns what follows a removed mention, less the space that would now be doubled.
pub(crate) fn after_mention<'a>(before: &str, after: &'a str) -> &'a str {
    if before.ends_with([' ', '\n']) { after.strip_prefix(' ').unwrap_or(after) } else { after }
}

/// Something that was sent, but has no file to fetch.
pub(crate) fn fileless(kind: AttachmentKind, name: &str) -> Attachment {
    Attachment { kind, name: name.to_owned(), size: None, reference: String::new() }
}
