//! Sending messages and files within QQ's reply windows.

use reqwest::Method;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::api::{Answer, Api, field};
use super::event::GROUP;
use crate::registry::qq::markup::without_tags;
use crate::transport::inline_file::base64_of;
use crate::{Button, Chat, Error, Outbound, Upload};

const TEXT: u8 = 0;
const MARKDOWN: u8 = 2;
const TYPING: u8 = 6;
const MEDIA: u8 = 7;

const ALREADY_SENT: u64 = 40054005;
/// The message that is replied to is too old, is unknown, or has had all its replies.
const CANNOT_REPLY: [u64; 3] = [40034005, 40034024, 40034128];
const LINK_REFUSED: [u64; 2] = [304003, 40054010];

/// Buttons show only under Markdown, and not for every bot.
const WITHOUT_BUTTONS: &str = "\n\nYou can also answer with /approve or /deny.";
const LINKS_CHANGED: &str = "\n\n(QQ refuses links from this bot, so I put brackets into them.)";

pub(super) async fn text(api: &Api, chat: &Chat, message: &Outbound<'_>, key: &str) -> Result<String, Error> {
    let hint = if message.buttons.is_empty() { "" } else { WITHOUT_BUTTONS };
    let [markup, plain] = [&message.part.markup, &message.part.plain].map(|text| without_tags(text) + hint);
    let mut body = if message.plain {
        json!({"msg_type": TEXT, "content": plain})
    } else {
        json!({"msg_type": MARKDOWN, "markdown": {"content": markup}})
    };
    let has_keyboard = !message.plain && !message.buttons.is_empty();
    if has_keyboard {
        body["keyboard"] = keyboard(message.buttons);
    }
    let mut answer = post(api, chat, body, key).await?;
    if LINK_REFUSED.contains(&answer.code) {
        let body = json!({"msg_type": TEXT, "content": without_links(&plain) + LINKS_CHANGED});
        answer = post(api, chat, body, key).await?;
    }
    message_id(answer).map_err(|error| match error {
        Error::Refused(why) if has_keyboard => Error::BadMarkup(why),
        other => other,
    })
}

pub(super) async fn file(api: &Api, chat: &Chat, file: &Upload<'_>, key: &str) -> Result<(), Error> {
    let file_type = match file.extension().as_str() {
        "png" | "jpg" | "jpeg" => 1,
        "mp4" => 2,
        "silk" => 3,
        _ => 4,
    };
    let mut body = json!({"file_type": file_type, "file_name": file.name, "srv_send_msg": false});
    body["file_data"] = base64_of(file).await?.into();
    let stored = api.call(Method::POST, &route(chat, "files"), Some(&body)).await?.into_body()?;
    let body = json!({"msg_type": MEDIA, "media": {"file_info": field(&stored, "file_info")?}});
    message_id(post(api, chat, body, key).await?).map(drop)
}

/// It names no message, so that it cannot use up a reply.
pub(super) async fn typing(api: &Api, chat: &Chat) -> Result<(), Error> {
    let body = json!({"msg_type": TYPING, "input_notify": {"input_type": 1, "input_second": 60}});
    api.call(Method::POST, &route(chat, "messages"), Some(&body)).await?.into_body().map(drop)
}

/// Posts a reply, or else a message of the bot's own accord, which people and groups may have turned off.
async fn post(api: &Api, chat: &Chat, body: Value, key: &str) -> Result<Answer, Error> {
    let path = route(chat, "messages");
    if let Some((name, id)) = chat.reply_token.as_deref().and_then(|token| token.split_once('=')) {
        let mut reply = body.clone();
        (reply[name], reply["msg_seq"]) = (id.into(), sequence_number(key).into());
        let answer = api.call(Method::POST, &path, Some(&reply)).await?;
        if !CANNOT_REPLY.contains(&answer.code) {
            return Ok(answer);
        }
    }
    api.call(Method::POST, &path, Some(&body)).await
}

/// Only an id shows that a message was posted; HTTP 200 does not. QQ does not repeat the id of an earlier attempt.
fn message_id(answer: Answer) -> Result<String, Error> {
    if answer.code == ALREADY_SENT { Ok(String::new()) } else { field(&answer.into_body()?, "id") }
}

/// QQ drops a reply whose number it has seen, so the number must differ between replies and survive a restart.
fn sequence_number(key: &str) -> u32 {
    let hash = digest(&SHA256, key.as_bytes());
    (u32::from_be_bytes(std::array::from_fn(|at| hash.as_ref()[at])) >> 1).max(1)
}

fn route(chat: &Chat, action: &str) -> String {
    match chat.id.strip_prefix(GROUP) {
        Some(group) => format!("/v2/groups/{group}/{action}"),
        None => format!("/v2/users/{}/{action}", chat.id),
    }
}

fn keyboard(buttons: &[Button]) -> Value {
    let row = buttons.iter().map(|Button { label, payload }| {
        json!({
            "id": label,
            "render_data": {"label": label, "visited_label": label, "style": 1},
            // A callback that anyone may click. The caller decides whose click counts.
            "action": {"type": 1, "permission": {"type": 2}, "data": payload},
        })
    });
    json!({"content": {"rows": [{"buttons": Vec::from_iter(row)}]}})
}

fn without_links(text: &str) -> String {
    let word = |word: &str| match word.split_once("://") {
        Some(_) => word.replace("://", "[:]//").replace('.', "[.]"),
        None => word.to_owned(),
    };
    text.split_inclusive(char::is_whitespace).map(word).collect()
}
