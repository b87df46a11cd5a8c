//! What a turn may ask of its channel.

use std::time::Duration;

use async_trait::async_trait;
use operator_channels::Error;
use tokio::time::sleep;

use super::connection::Connection;
use super::thread;
use crate::backoff::Backoff;
use crate::store::{StoreError, Turn};
use crate::turn::{Agent, Chat, DownloadError, Renderer, ThreadContext};

const DOWNLOAD_ATTEMPTS: u32 = 5;
const LONGEST_DOWNLOAD_WAIT: Duration = Duration::from_secs(30);

#[async_trait]
impl Chat for Connection {
    fn renderer(&self) -> &Renderer {
        &self.renderer
    }

    async fn read_thread(&self, agent: &Agent, turn: &Turn) -> Result<ThreadContext, StoreError> {
        thread::read(self, agent, turn).await
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, DownloadError> {
        let (mut backoff, mut attempt) = (Backoff::up_to(LONGEST_DOWNLOAD_WAIT), 1);
        loop {
            let may_retry = attempt < DOWNLOAD_ATTEMPTS;
            let wait = match self.channel.download(reference, max_bytes).await {
                Ok(bytes) => return Ok(bytes),
                Err(Error::Outage(_)) if may_retry => backoff.next(),
                Err(Error::RateLimited { wait, .. }) if may_retry && wait <= LONGEST_DOWNLOAD_WAIT => wait,
                Err(Error::TooLarge) => return Err(DownloadError::TooLarge),
                Err(error) => return Err(DownloadError::Failed(error.to_string())),
            };
            attempt += 1;
            sleep(wait).await;
        }
    }
}
