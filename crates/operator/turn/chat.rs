//! What a turn needs from its chat platform. Replies do not go this way: they are committed to the outbox.

use async_trait::async_trait;

use super::renderer::Renderer;

#[async_trait]
pub(crate) trait Chat: Send + Sync {
    fn renderer(&self) -> &Renderer;

    /// Fetches an attachment. It has waited out short outages and rate limits before it fails.
    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, DownloadError>;
}

pub(crate) enum DownloadError {
    TooLarge,
    Failed(String),
}
