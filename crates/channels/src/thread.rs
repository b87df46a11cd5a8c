//! What was written in a thread before the message that is being answered.

use crate::translate::lines;
use crate::{Attachment, Sender};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Thread {
    /// The message that began the thread, if it was asked for and still exists.
    pub start: Option<EarlierMessage>,
    /// The newest of the others, oldest first.
    pub messages: Vec<EarlierMessage>,
    /// Whether there may be older ones than these.
    pub has_more: bool,
}

/// A message by a person or by any bot, this one included.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EarlierMessage {
    /// As in [`crate::Message::id`].
    pub id: String,
    /// A bot has no username, since it may post under any name.
    pub sender: Sender,
    pub is_from_bot: bool,
    /// All that a reader sees, with the names of the files.
    pub text: String,
    pub attachments: Vec<Attachment>,
}

/// The text of an earlier message that has these files.
pub(crate) fn with_file_names(text: String, files: &[Attachment]) -> String {
    lines([text].into_iter().chain(files.iter().map(|file| format!("[File: {}]", file.name))))
}
