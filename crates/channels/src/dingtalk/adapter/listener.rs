//! Stream mode: read a frame, store its event, and only then acknowledge it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::Api;
use super::event;
use crate::translate::{deliver_until_stored, parse, text_of};
use crate::transport::socket::{self, Frame, Socket};
use crate::{Error, Event, Identity, Inbox};

const MESSAGES: &str = "/v1.0/im/bot/messages/get";
const PRESSES: &str = "/v1.0/card/instances/callback";
/// DingTalk asks for a new socket now and then. Requests this close together are a failure.
const MIN_RENEWAL_GAP: Duration = Duration::from_secs(5);

/// A routine renewal has no pause, since a message that is sent while no socket is open is lost.
pub(super) async fn listen(api: &Api, bot: &Identity, inbox: &dyn Inbox) -> Result<(), Error> {
    let mut renewed = None::<Instant>;
    loop {
        let url = api.socket_url(&[("CALLBACK", MESSAGES), ("CALLBACK", PRESSES)]).await?;
        let socket = Socket::connect(&api.http, &url).await?;
        inbox.connected(bot);
        serve(socket, inbox).await?;
        if renewed.is_some_and(|at| at.elapsed() < MIN_RENEWAL_GAP) {
            return Err(Error::Outage("DingTalk keeps asking for a new socket".into()));
        }
        renewed = Some(Instant::now());
    }
}

/// Returns `Ok` when DingTalk asks for a new socket.
async fn serve(mut socket: Socket, inbox: &dyn Inbox) -> Result<(), Error> {
    loop {
        let frame = match socket.next_while_alive().await? {
            Frame::Text(text) => parse::<Value>("dingtalk", &text).unwrap_or_default(),
            Frame::Closed(code) => return Err(socket::closed(code)),
            _ => continue,
        };
        let (topic, id) = (text_of(&frame["headers"]["topic"]), text_of(&frame["headers"]["messageId"]));
        let data = text_of(&frame["data"]);
        let event = match topic {
            "disconnect" => return Ok(()),
            "ping" => None,
            MESSAGES => {
                parse::<Value>("dingtalk", data).and_then(|data| event::message(&data)).map(Event::Message)
            }
            PRESSES => {
                parse::<Value>("dingtalk", data).and_then(|data| event::press(&data, id)).map(Event::Press)
            }
            _ => {
                tracing::debug!(platform = "dingtalk", topic, "skipped an event of an unknown kind");
                None
            }
        };
        if let Some(event) = event {
            deliver_until_stored(inbox, event).await;
        }
        if !id.is_empty() {
            let headers = json!({"messageId": id, "contentType": "application/json"});
            let data = if topic == "ping" { data } else { r#"{"response":null}"# };
            socket.send(&json!({"code": 200, "message": "OK", "headers": headers, "data": data})).await?;
        }
    }
}
