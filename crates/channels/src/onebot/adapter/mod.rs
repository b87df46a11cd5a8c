//! The [`Channel`] for OneBot v11, over its forward WebSocket.

mod content;
mod event;
mod files;
mod link;
mod quotes;
mod segments;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Url;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use self::event::{GROUP, own_id};
use self::link::{LOGGED_OUT, Link};
use self::quotes::Cited;
use self::segments::word;
use crate::description::Values;
use crate::translate::parse_id;
use crate::transport::http::{CALL_DEADLINE, Http, TRANSFER_DEADLINE};
use crate::transport::inline_file::base64_of;
use crate::transport::pending::Pending;
use crate::transport::socket::Socket;
use crate::{
    Abilities, Channel, Chat, Endpoint, Error, Finding, Identity, Inbox, Message, Outbound, Platform, Upload,
};

/// NapCat has one code for passing and for lasting failures, so a failed send is repeated after each of these pauses.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
const OK_EMOJI: &str = "124";

pub(super) fn open(values: Values, endpoint: Endpoint) -> Result<Box<dyn Channel>, Error> {
    let url = Url::parse(values.get("ws_url").trim()).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"));
    let url =
        url.ok_or_else(|| Error::Refused("ws_url must be an address such as ws://127.0.0.1:3001".into()))?;
    Ok(Box::new(OneBot {
        http: Http::new("OneBot", &url.as_str().replacen("ws", "http", 1), endpoint)?,
        token: Some(values.get("access_token").trim().to_owned()).filter(|token| !token.is_empty()),
        link: Mutex::default(),
        messages: Arc::default(),
        uploading: Mutex::default(),
    }))
}

struct OneBot {
    /// Its origin is `ws_url`.
    http: Http,
    token: Option<String>,
    link: Mutex<Option<Arc<Link>>>,
    messages: Arc<Pending<Arc<str>>>,
    /// A file is held in memory while it is sent, so they go one at a time.
    uploading: Mutex<()>,
}

impl OneBot {
    /// Opens a socket unless one is open.
    async fn connect(&self) -> Result<Arc<Link>, Error> {
        let mut current = self.link.lock().await;
        if let Some(link) = current.as_ref().filter(|link| link.is_open()) {
            return Ok(Arc::clone(link));
        }
        let socket = Socket::connect_with_token(&self.http, &self.http.origin, self.token.as_deref()).await?;
        Ok(Arc::clone(current.insert(Arc::new(Link::new(socket, Arc::clone(&self.messages))))))
    }

    /// Sends never open a socket, since their retries would undo the pause between connections.
    async fn link(&self) -> Result<Arc<Link>, Error> {
        let open = self.link.lock().await.clone().filter(|link| link.is_open());
        open.ok_or_else(|| Error::Outage("there is no connection to OneBot".into()))
    }

    async fn call(&self, action: &str, params: Value, deadline: Duration) -> Result<Value, Error> {
        self.link().await?.call(action, params, deadline).await
    }

    /// An implementation that cannot tell counts as logged in.
    async fn is_logged_out(&self) -> Result<bool, Error> {
        match self.call("get_status", json!({}), CALL_DEADLINE).await {
            Err(Error::Refused(_)) => Ok(false),
            status => Ok(status?["online"] == false),
        }
    }

    /// Sends something to a chat, and repeats a send that fails.
    async fn post(
        &self,
        chat: &Chat,
        action: &str,
        params: Value,
        deadline: Duration,
    ) -> Result<Value, Error> {
        let (action, params) = addressed(chat, action, params)?;
        for pause in RETRY_PAUSES {
            match self.call(&action, params.clone(), deadline).await {
                Err(Error::Refused(_)) if self.is_logged_out().await? => {
                    return Err(Error::Outage(LOGGED_OUT.into()));
                }
                Err(Error::Refused(_)) => sleep(pause).await,
                other => return other,
            }
        }
        self.call(&action, params, deadline).await
    }

    async fn store_messages(&self, inbox: &dyn Inbox) -> Error {
        loop {
            let frames = self.messages.oldest().await;
            let events = frames.iter().filter_map(|frame| event::translate(frame)).collect();
            self.messages.store(inbox, events, frames.len()).await;
        }
    }
}

#[async_trait]
impl Channel for OneBot {
    fn platform(&self) -> Platform {
        Platform::OneBot
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            typing_interval: Duration::from_secs(8),
            max_upload_bytes: 10 << 20,
            sends_over_connection: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        let account = self.connect().await?.call("get_login_info", json!({}), CALL_DEADLINE).await?;
        let id = word(&account["user_id"]).ok_or_else(|| Error::Outage(LOGGED_OUT.into()))?;
        Ok(Identity { name: word(&account["nickname"]).unwrap_or_else(|| id.clone()), id, invite_url: None })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        self.connect().await?;
        let logged_out = self.is_logged_out().await?.then(|| Finding {
            fatal: true,
            problem: LOGGED_OUT.into(),
            remedy: "log it in again in the OneBot implementation".into(),
        });
        let unprotected = self.token.is_none().then(|| Finding {
            fatal: false,
            problem:
                "no access_token is set, so any program that reaches ws_url may be able to use the account"
                    .into(),
            remedy: "give the WebSocket server a token, and put it in access_token".into(),
        });
        Ok(logged_out.into_iter().chain(unprotected).collect())
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        let link = self.connect().await?;
        let bot = self.identify().await?;
        if self.is_logged_out().await? {
            return Err(Error::Outage(LOGGED_OUT.into()));
        }
        inbox.connected(&bot);
        Err(tokio::select! {
            error = link.ended() => error,
            error = self.store_messages(&*inbox) => error,
        })
    }

    async fn send(&self, chat: &Chat, message: &Outbound<'_>, _key: &str) -> Result<String, Error> {
        let text = segments::text(&message.part.plain);
        let id_of = |sent: Value| word(&sent["message_id"]).unwrap_or_default();
        if let Some(question) = message.reply_to {
            let reply = json!({"type": "reply", "data": {"id": own_id(question)}});
            let (action, params) = addressed(chat, "send_*_msg", json!({"message": [reply, text]}))?;
            match self.call(&action, params, CALL_DEADLINE).await {
                // The question may have been recalled.
                Err(Error::Refused(_)) => {}
                sent => return sent.map(id_of),
            }
        }
        self.post(chat, "send_*_msg", json!({"message": [text]}), CALL_DEADLINE).await.map(id_of)
    }

    fn shows_typing(&self, chat: &Chat) -> bool {
        !chat.id.starts_with(GROUP)
    }

    /// This is an extension of NapCat's, as are reactions.
    async fn typing(&self, chat: &Chat) -> Result<(), Error> {
        let params = json!({"user_id": parse_id::<i64>(&chat.id)?, "event_type": 1});
        self.call("set_input_status", params, CALL_DEADLINE).await.map(drop)
    }

    async fn react(&self, _chat: &Chat, message_id: &str) -> Result<(), Error> {
        let params = json!({"message_id": parse_id::<i64>(own_id(message_id))?, "emoji_id": OK_EMOJI});
        self.call("set_msg_emoji_like", params, CALL_DEADLINE).await.map(drop)
    }

    /// The content goes with the call, so the implementation is never told a path or an address to fetch.
    async fn upload(&self, chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        let _turn = self.uploading.lock().await;
        let data = json!({"name": file.name, "file": format!("base64://{}", base64_of(file).await?)});
        let in_message =
            |kind: &str, data: Value| ("send_*_msg", json!({"message": [{"type": kind, "data": data}]}));
        let (action, params) = match file.extension().as_str() {
            "png" | "jpg" | "jpeg" | "gif" => in_message("image", data),
            "silk" | "amr" => in_message("record", data),
            _ => ("upload_*_file", data),
        };
        self.post(chat, action, params, TRANSFER_DEADLINE).await.map(drop)
    }

    async fn download(&self, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        files::download(&*self.link().await?, &self.http, reference, max_bytes).await
    }

    fn may_be_addressed(&self, message: &Message) -> bool {
        Cited::of(message).is_some_and(|cited| cited.reply_to.is_some())
    }

    async fn look_up_details(&self, message: &mut Message) -> Result<(), Error> {
        if let Some(cited) = Cited::of(message) {
            cited.fetch_into(&*self.link().await?, message).await;
        }
        Ok(())
    }
}

/// Fills in an action that exists for both kinds of chat. The `*` in its name stands for `private` or `group`.
fn addressed(chat: &Chat, action: &str, mut params: Value) -> Result<(String, Value), Error> {
    let (kind, key, number) = match chat.id.strip_prefix(GROUP) {
        Some(group) => ("group", "group_id", group),
        None => ("private", "user_id", chat.id.as_str()),
    };
    params[key] = parse_id::<i64>(number)?.into();
    Ok((action.replace('*', kind), params))
}
