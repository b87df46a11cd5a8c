//! What a turn needs from its chat platform. Replies do not go this way: they are committed to the outbox.

use async_trait::async_trait;

use super::agent::Agent;
use super::renderer::Renderer;
use crate::store::{Attachment, StoreError, Turn};

#[async_trait]
pub(crate) trait Chat: Send + Sync {
    fn renderer(&self) -> &Renderer;

    /// What the model has not seen of the turn's thread. If the platform fails, the text says so.
    async fn read_thread(&self, agent: &Agent, turn: &Turn) -> Result<ThreadContext, StoreError>;

    /// Fetches an attachment. It has waited out short outages and rate limits before it fails.
    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, DownloadError>;
}

pub(crate) struct ThreadContext {
    /// It goes after the text of the turn's message.
    pub(crate) text: String,
    /// The files of the message that began the thread.
    pub(crate) attachments: Vec<Attachment>,
    /// The message up to which the thread has now been read. None if reading failed.
    pub(crate) read_to: Option<String>,
}

pub(crate) enum DownloadError {
    TooLarge,
    Failed(String),
}
