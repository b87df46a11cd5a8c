//! LINE's Messaging API, with webhook redelivery on. A message's `extra` is laid over its event.

use std::collections::{HashMap, HashSet, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::scene::{items, merged, require, string};
use super::webhook::{hmac, seconds_now};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire, base_url};

const TOKEN: &str = "loopback/line+access/token=";
const SECRET: &str = "line-secret-for-loopback";
const BOT_MENTION: &str = "@loopback_bot";

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Line>::default(),
    tokens: &[("channel_access_token", TOKEN), ("channel_secret", SECRET)],
    other_secrets: &[],
    settings: base_url,
    clock: || 500_000,
};

#[derive(Default)]
struct Line {
    webhooks: VecDeque<Value>,
    unacknowledged: usize,
    /// The chat of each reply token that was ever issued.
    reply_tokens: HashMap<String, Chat>,
    spent_tokens: HashSet<String>,
    /// The body of each push, by its retry key.
    pushes: HashMap<String, Value>,
    /// Files that were asked for once. Audio is not ready at the first request.
    prepared: HashSet<String>,
}

impl Line {
    fn event(&mut self, id: &str, user: &str, chat: &Chat, kind: &str, content: Value) -> Value {
        let source = match kind {
            _ if !chat.group => json!({"type": "user", "userId": user}),
            "message" => json!({"type": "group", "groupId": chat.id, "userId": user}),
            _ => json!({"type": "group", "groupId": chat.id}),
        };
        self.reply_tokens.insert(format!("reply-{id}"), chat.clone());
        json!({
            "type": kind, kind: content, "source": source, "mode": "active", "timestamp": seconds_now() * 1000,
            "webhookEventId": format!("event-{id}"), "replyToken": format!("reply-{id}"),
        })
    }

    fn queue(&mut self, events: Vec<Value>) {
        self.unacknowledged += 1;
        self.webhooks.push_back(json!({"destination": self.user(999_999), "events": events}));
    }

    fn send(&mut self, scene: &mut Scene, request: &Request) -> Result<Reply, String> {
        let (args, token) = (&request.args, request.args["replyToken"].as_str());
        let key = request.headers.get("x-line-retry-key").map(|key| key.to_str().unwrap().to_owned());
        require(key.is_some() == token.is_none(), "a push needs a retry key, and a reply takes none")?;
        require(
            key.iter().all(|key| key.split('-').map(str::len).eq([8, 4, 4, 4, 12])),
            "the key is no UUID",
        )?;
        let chat = match token {
            Some(token) => self.reply_tokens.get(token).ok_or("a reply token that was never issued")?.clone(),
            None => {
                Chat { id: string(&args["to"]), thread: None, group: string(&args["to"]).starts_with('C') }
            }
        };
        let posts = items(&args["messages"]).iter().map(read_message).collect::<Result<Vec<_>, _>>()?;
        require((1..=5).contains(&posts.len()), "not 1 to 5 messages")?;
        if token.is_some_and(|token| scene.reply_tokens_expired || self.spent_tokens.contains(token)) {
            return Ok(error(400, "Invalid reply token"));
        }
        if let Some(first) = key.as_ref().and_then(|key| self.pushes.get(key)) {
            require(first == args, "a retry key was used for other content")?;
            return Ok(error(409, "The retry key is already accepted"));
        }
        if token.is_none() && scene.pushes_left == Some(0) {
            scene.turned_away += 1;
            return Ok(error(429, "You have reached your monthly limit."));
        }
        let fault = scene.fault(&chat);
        match fault {
            Some(Fault::RateLimit) => return Ok(error(429, "The API rate limit has been exceeded.")),
            Some(Fault::ServerError) => return Ok(error(500, "Internal server error")),
            Some(Fault::HangUp) => return Ok(Reply::HangUp),
            Some(Fault::Blocked) => {
                // The fault stands for one message, so it also meets that message when it comes alone.
                if posts.len() > 1 {
                    scene.faults.push_front(Fault::Blocked);
                }
                return Ok(error(400, "Failed to send messages"));
            }
            _ => {}
        }
        self.spent_tokens.extend(token.map(String::from));
        if let Some(key) = key {
            self.pushes.insert(key, args.clone());
            scene.pushes_left = scene.pushes_left.map(|left| left - 1);
        }
        let sent = posts.into_iter().map(|post| json!({"id": scene.post(chat.clone(), post).to_string()}));
        let answer = json!({"sentMessages": sent.collect::<Vec<_>>()});
        Ok(if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { Reply::Json(200, answer) })
    }

    fn content(&mut self, scene: &mut Scene, path: &str) -> Reply {
        let message = path.rsplit('/').next().and_then(|id| scene.messages.get(&id.parse().ok()?));
        let is_audio =
            message.and_then(|each| each.file.as_ref()).is_some_and(|file| file.mime.starts_with("audio/"));
        if is_audio && self.prepared.insert(path.into()) {
            return Reply::Json(202, json!({}));
        }
        Reply::Download(scene.download(path))
    }
}

impl Wire for Line {
    fn user(&self, n: u64) -> String {
        format!("Uab{n:030}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: self.user(n), ..Chat::default() }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: format!("Cab{n:030}"), thread: None, group: true }
    }

    /// A file has no caption, so its text follows as a second event. A chat never holds a second bot.
    fn announce(&mut self, _: &Scene, message: &Message) {
        let file = message.file.as_ref().map(|file| file_object(message.id, file));
        let text = (file.is_none() || !message.text.is_empty()).then(|| text_object(message));
        let user = message.author.clone().unwrap();
        let events = file.into_iter().chain(text).enumerate().map(|(n, content)| {
            let event = self.event(&format!("{}-{n}", message.id), &user, &message.chat, "message", content);
            merged(event, &message.extra)
        });
        let events = events.collect();
        if !message.from_another_bot {
            self.queue(events);
        }
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let action: Value = payload.parse().unwrap();
        let id = scene.next_id().to_string();
        let event = match string(&action["type"]).as_str() {
            "postback" => self.event(&id, user, &post.chat, "postback", json!({"data": action["data"]})),
            _ => {
                self.event(&id, user, &post.chat, "message", json!({"type": "text", "text": action["text"]}))
            }
        };
        self.queue(vec![event]);
    }

    fn unacknowledged(&self) -> usize {
        self.unacknowledged
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        if !scene.admits(&request.authorization, &format!("Bearer {TOKEN}")) {
            return error(401, "Authentication failed");
        }
        let ok = |body| Ok(Reply::Json(200, body));
        let reply = match request.path.trim_start_matches("/v2/bot/") {
            "info" => {
                scene.connected = true;
                ok(
                    json!({"userId": self.user(999_999), "basicId": "@loopback", "displayName": "loopback_bot"}),
                )
            }
            "channel/webhook/endpoint" => {
                ok(json!({"endpoint": "https://bot.test/webhook/line", "active": true}))
            }
            "message/quota" => ok(json!({"type": "limited", "value": 200})),
            "message/quota/consumption" => ok(json!({"totalUsage": 200 - scene.pushes_left.unwrap_or(200)})),
            "message/reply" | "message/push" => self.send(scene, request),
            "chat/loading/start" => {
                let id = string(&request.args["chatId"]);
                scene.typing.push(Chat { id: id.clone(), ..Chat::default() });
                require(id.starts_with('U'), "loading in a group").map(|()| Reply::Json(202, json!({})))
            }
            path => match path.strip_suffix("/content") {
                Some(path) => Ok(self.content(scene, path)),
                None => Err(format!("no route {path}")),
            },
        };
        reply.unwrap_or_else(|rule| {
            scene.violations.push(rule);
            error(400, "The request body has 1 error(s)")
        })
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        let body = self.webhooks.pop_front()?.to_string().into_bytes();
        Some(Frame::Webhook {
            signature: ("x-line-signature", BASE64_STANDARD.encode(hmac(SECRET, &body))),
            body,
        })
    }

    fn webhook_acknowledged(&mut self) {
        self.unacknowledged -= 1;
    }
}

fn error(status: u16, message: &str) -> Reply {
    Reply::Json(status, json!({"message": message}))
}

fn text_object(message: &Message) -> Value {
    let mut object = json!({"type": "text", "id": message.id.to_string(), "text": message.text});
    if message.mention && message.chat.group {
        object["text"] = json!(format!("{BOT_MENTION} {}", message.text));
        object["mention"] =
            json!({"mentionees": [{"index": 0, "length": BOT_MENTION.len(), "isSelf": true}]});
    }
    merged(object, &json!({"quotedMessageId": message.reply_to.map(|id| id.to_string())}))
}

/// Ogg audio stands for a voice note.
fn file_object(id: u64, file: &File) -> Value {
    let id = id.to_string();
    match file.mime.as_str() {
        "image/jpeg" => json!({"type": "image", "id": id, "contentProvider": {"type": "line"}}),
        "audio/ogg" => json!({"type": "audio", "id": id, "contentProvider": {"type": "line"}}),
        _ => json!({"type": "file", "id": id, "fileName": file.name, "fileSize": file.bytes.len()}),
    }
}

/// A button's payload is its whole action.
fn read_message(object: &Value) -> Result<Message, String> {
    require(object["quickReply"].is_null(), "a quick reply, which the next message would hide")?;
    let (text, buttons) = match string(&object["type"]).as_str() {
        "text" => (string(&object["text"]), &Value::Null),
        "flex" => {
            require(
                (1..=1500).contains(&string(&object["altText"]).encode_utf16().count()),
                "a bad altText",
            )?;
            let bubble = &object["contents"];
            (string(&bubble["body"]["contents"][0]["text"]), &bubble["footer"]["contents"])
        }
        other => return Err(format!("a message of the type {other}")),
    };
    require((1..=5000).contains(&text.encode_utf16().count()), "a text that is empty or too long")?;
    let buttons =
        items(buttons).iter().map(|each| (string(&each["action"]["label"]), each["action"].to_string()));
    Ok(Message { markup: text.clone(), text, buttons: buttons.collect(), ..Message::default() })
}
