//! The HTTP transport of revision 2024-11-05, which the SDK has dropped. One event stream names the address
//! to post messages to, and then carries every answer.

use std::io;

use futures_util::StreamExt;
use reqwest::header::ACCEPT;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use url::Url;

use super::http::{self, EVENT_STREAM, Error, Events};

pub(super) struct Transport {
    client: reqwest::Client,
    endpoint: Url,
    events: Events,
}

impl Transport {
    pub(super) async fn connect(client: reqwest::Client, url: &str) -> Result<Self, Error> {
        let invalid = |why: &str| Error::Io(io::Error::other(why));
        let response = http::exchange(client.get(url).header(ACCEPT, EVENT_STREAM), false).await?;
        if !http::is_event_stream(&response) {
            return Err(invalid("the answer is not an event stream"));
        }
        let (base, mut events) = (response.url().clone(), http::events(response));
        while let Some(event) = events.next().await.transpose()? {
            if event.event.as_deref() == Some("endpoint") {
                let endpoint = base.join(event.data.unwrap_or_default().trim()).ok();
                // No other host may see the headers.
                let endpoint = endpoint.filter(|endpoint| endpoint.origin() == base.origin());
                let endpoint =
                    endpoint.ok_or_else(|| invalid("its endpoint is not on the same origin as its url"))?;
                return Ok(Self { client, endpoint, events });
            }
        }
        Err(invalid("the event stream named no endpoint"))
    }
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let request = self.client.post(self.endpoint.clone()).json(&message);
        async { http::exchange(request, false).await.map(drop) }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            if let Some(message) = event.data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        Ok(())
    }
}
