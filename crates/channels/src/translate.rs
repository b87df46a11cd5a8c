//! What the adapters' translations have in common.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::{Attachment, AttachmentKind, Error};

/// The pause before events that could not be stored are offered again.
pub(crate) const STORE_RETRY: Duration = Duration::from_secs(1);

/// Returns once the event may be acknowledged. While the store fails, later events wait unread.
pub(crate) async fn deliver_until_stored(inbox: &dyn crate::Inbox, event: crate::Event) {
    while inbox.deliver(vec![event.clone()]).await.is_err() {
        tokio::time::sleep(STORE_RETRY).await;
    }
}

/// Reads one event, so that one which makes no sense is skipped alone. The log gets none of its words.
pub(crate) fn parse<'a, T: Deserialize<'a>>(platform: &str, json: &'a str) -> Option<T> {
    serde_json::from_str(json)
        .inspect_err(|error| tracing::warn!(platform, column = error.column(), "skipped an unreadable event"))
        .ok()
}

/// Turns an id that went through the caller back into the platform's type.
pub(crate) fn parse_id<T: FromStr>(id: &str) -> Result<T, Error> {
    id.parse().map_err(|_| Error::Refused(format!("{id:?} is not an id on this platform")))
}

/// Returns what follows a removed mention, less the space that would now be doubled.
pub(crate) fn after_mention<'a>(before: &str, after: &'a str) -> &'a str {
    if before.ends_with([' ', '\n']) { after.strip_prefix(' ').unwrap_or(after) } else { after }
}

/// Something that was sent, but has no file to fetch.
pub(crate) fn fileless(kind: AttachmentKind, name: &str) -> Attachment {
    Attachment { kind, name: name.to_owned(), size: None, reference: String::new(), quoted: false }
}

/// Marks a file as coming from a message that was replied to or forwarded.
pub(crate) fn quoted_file(file: Attachment) -> Attachment {
    Attachment { quoted: true, ..file }
}

/// A string that may be missing.
pub(crate) fn text_of(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A number, which some platforms write as a string.
pub(crate) fn number_of(value: &serde_json::Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// The items of a list that may be missing.
pub(crate) fn items(list: &serde_json::Value) -> &[serde_json::Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Puts each piece that is not empty on a line of its own.
pub(crate) fn lines(pieces: impl IntoIterator<Item = String>) -> String {
    pieces.into_iter().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("\n")
}

impl crate::Message {
    /// Adds what the sender put in beside the text, such as a table. It never becomes part of a command.
    pub(crate) fn add_own_content(&mut self, content: String) {
        if !self.text.starts_with(['/', '!']) && !content.starts_with(['/', '!']) {
            self.text = lines([std::mem::take(&mut self.text), content]);
        } else if !content.is_empty() {
            self.quotes.push(crate::Quote { forwarded: false, author: None, text: content });
        }
    }

    /// Takes a quoted message's files. The quote names them, so that the model knows whose they are.
    pub(crate) fn add_quoted_files(&mut self, quote: &mut crate::Quote, files: Vec<Attachment>) {
        quote.text = crate::thread::with_file_names(std::mem::take(&mut quote.text), &files);
        self.attachments.extend(files.into_iter().map(quoted_file));
    }
}

/// Tells the model that the message quotes something, although its words are unknown.
pub(crate) fn unreadable_quote(forwarded: bool) -> crate::Quote {
    crate::Quote { forwarded, author: None, text: "(It could not be read.)".into() }
}
