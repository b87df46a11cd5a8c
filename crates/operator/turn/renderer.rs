//! Turning Markdown into outbox entries, without knowing the platform.

use std::sync::Arc;

use crate::config::redact;
use crate::store::{Content, FileBody, Outgoing, Tone};

/// In UTF-16 units. Every platform takes this much beside a file.
const MAX_CAPTION: usize = 1000;
/// Rendering more than this on the runtime's thread would delay the other chats.
const MAX_INLINE_BYTES: usize = 4 << 10;

/// Renders Markdown into the parts of a reply, each as markup and as plain text.
type Render = dyn Fn(&str) -> Vec<(String, String)> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Renderer {
    pub(crate) render: Arc<Render>,
    /// Zero if the chat takes no files.
    pub(crate) max_upload: u64,
    /// A longer reply goes as a file, if the chat takes one of that size.
    pub(crate) max_parts: usize,
    pub(crate) has_buttons: bool,
    pub(crate) has_captions: bool,
    /// What people type before a chat command on this platform.
    pub(crate) command_prefix: char,
}

impl Renderer {
    pub(crate) fn parts(&self, markdown: &str) -> Vec<(String, String)> {
        (self.render)(&redact(markdown))
    }

    /// The plain text of a file's caption, unless it is empty or too long, or the platform shows none.
    pub(super) fn caption(&self, markdown: &str) -> Option<String> {
        let parts = if markdown.len() <= MAX_INLINE_BYTES { self.parts(markdown) } else { Vec::new() };
        let [(_, plain)] = <[_; 1]>::try_from(parts).ok()?;
        (self.has_captions && plain.encode_utf16().count() <= MAX_CAPTION).then_some(plain)
    }

    /// A chat command as it is typed, in Markdown.
    pub(super) fn command(&self, words: &str) -> String {
        format!("`{}{words}`", self.command_prefix)
    }

    pub(super) fn replies(&self, tone: Tone, markdown: &str) -> Vec<Outgoing> {
        let parts = self.parts(markdown);
        if parts.len() > self.max_parts && markdown.len() as u64 <= self.max_upload {
            let mut replies = self.replies(tone, "That is too long for the chat, so here it is as a file.");
            replies.push(Outgoing::file(
                "reply.md",
                None,
                FileBody::Bytes(redact(markdown).into_owned().into_bytes()),
            ));
            return replies;
        }
        let text = |(markup, plain)| Outgoing { slot: None, content: Content::Text { markup, plain, tone } };
        parts.into_iter().map(text).collect()
    }

    pub(super) async fn long_replies(&self, tone: Tone, markdown: &str) -> Vec<Outgoing> {
        if markdown.len() <= MAX_INLINE_BYTES {
            return self.replies(tone, markdown);
        }
        let (renderer, markdown) = (self.clone(), markdown.to_owned());
        tokio::task::spawn_blocking(move || renderer.replies(tone, &markdown)).await.unwrap_or_default()
    }
}
