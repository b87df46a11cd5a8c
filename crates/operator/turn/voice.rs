//! Turning Markdown into the outbox's items, without knowing the platform.

use crate::config::redact;
use crate::store::{Content, FileBody, Outgoing, Tone};

/// A longer reply goes as a file.
const MAX_PARTS: usize = 10;

/// Renders Markdown into the parts of a reply, each as markup and as plain text.
type Render = dyn Fn(&str) -> Vec<(String, String)> + Send + Sync;

/// How a conversation's platform is spoken to.
pub(crate) struct Voice {
    pub(crate) render: Box<Render>,
    pub(crate) max_upload: u64,
    /// What people type before a chat command here.
    pub(crate) command_prefix: char,
}

impl Voice {
    pub(crate) fn parts(&self, markdown: &str) -> Vec<(String, String)> {
        (self.render)(&redact(markdown))
    }

    /// A chat command as it is typed, in Markdown.
    pub(crate) fn command(&self, words: &str) -> String {
        format!("`{}{words}`", self.command_prefix)
    }

    pub(crate) fn say(&self, tone: Tone, markdown: &str) -> Vec<Outgoing> {
        let parts = self.parts(markdown);
        if parts.len() > MAX_PARTS {
            let mut replies = self.say(tone, "That is too long for the chat, so here it is as a file.");
            replies.push(file("reply.md", FileBody::Bytes(redact(markdown).into_owned().into_bytes())));
            return replies;
        }
        let text = |(markup, plain)| Outgoing { slot: None, content: Content::Text { markup, plain, tone } };
        parts.into_iter().map(text).collect()
    }
}

pub(super) fn file(name: &str, body: FileBody) -> Outgoing {
    Outgoing { slot: None, content: Content::File { name: name.into(), body } }
}

/// Lets the replies take the place of a preview, if one was sent: a text grows out of it, and anything else removes it.
pub(super) fn replace_preview(replies: &mut Vec<Outgoing>, preview: String) {
    match replies.first_mut() {
        Some(Outgoing { slot: slot @ None, content: Content::Text { .. } }) => *slot = Some(preview),
        _ => replies.insert(0, Outgoing { slot: Some(preview), content: Content::Withdraw }),
    }
}
