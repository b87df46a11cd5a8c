//! Feishu's messaging API and long connection, for one custom app.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::LazyLock;

use prost::Message as _;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::offers::Offers;
use super::scene::{RETRY_AFTER, items, merged, number, require, string};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Feishu>::default(),
    tokens: &[("app_secret", SECRET)],
    other_secrets: &[TICKET, TOKEN],
    settings: |url| json!({"base_url": url, "app_id": APP}),
    clock: || 100,
};

const APP: &str = "cli_loopback";
const SECRET: &str = "feishu-secret-for-loopback";
const TOKEN: &str = "t-tenant-token-for-loopback";
const TICKET: &str = "feishu-ticket-for-loopback";
const BOT: &str = "ou_bot";
const SERVICE: i32 = 77;
/// So small that most messages come in several frames.
const PIECE_BYTES: usize = 400;

#[derive(Clone, PartialEq, prost::Message)]
struct Packet {
    #[prost(int32, tag = "3")]
    service: i32,
    #[prost(int32, tag = "4")]
    method: i32,
    #[prost(btree_map = "string, string", tag = "5")]
    headers: BTreeMap<String, String>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
}

#[derive(Default)]
struct Feishu {
    offers: Offers,
    packets: VecDeque<Packet>,
    /// Each with the type of message that can show it.
    uploads: Vec<(&'static str, Message)>,
    posts_by_uuid: HashMap<String, u64>,
}

impl Feishu {
    fn call(&mut self, scene: &mut Scene, request: &Request) -> Result<Reply, String> {
        let (args, route): (_, Vec<_>) = (&request.args, request.path.split('/').skip(4).collect());
        let target = route
            .get(1)
            .and_then(|id| scene.messages.get(&id.strip_prefix("om_")?.trim_end_matches('f').parse().ok()?))
            .cloned();
        if request.method == "GET" && matches!(route[..], ["messages"] | ["messages", _]) {
            require(args["card_msg_content_type"] == "user_card_content", "cards would lack their words")?;
        }
        let data = match (request.method.as_str(), &route[..], target) {
            ("GET", ["info"], _) => {
                return Ok(Reply::Json(
                    200,
                    json!({"code": 0, "bot": {"open_id": BOT, "app_name": "loopback_bot"}}),
                ));
            }
            ("POST", ["messages"], _) => {
                let id = string(&args["receive_id"]);
                require(id.starts_with("oc_"), "no such chat")?;
                return self.post(scene, Chat { group: id.starts_with("oc_g"), id, thread: None }, args);
            }
            ("POST", [place @ ("files" | "images")], _) => {
                let file = request.file.clone().ok_or("no file")?;
                let (kind, key) = match *place {
                    "images" if !file.bytes.starts_with(b"\x89PNG") => return Ok(refusal(234_011)),
                    "images" => ("image", "image_key"),
                    _ if args["file_type"] == "opus" => ("audio", "file_key"),
                    _ => ("file", "file_key"),
                };
                let extra = json!({"is_photo": kind == "image", "is_voice": kind == "audio", "millis": args["duration"]});
                self.uploads.push((kind, Message { file: Some(file), extra, ..Message::default() }));
                json!({key: (self.uploads.len() - 1).to_string()})
            }
            ("GET", ["messages"], _) => {
                scene.thread_reads += 1;
                require(
                    args["container_id_type"] == "thread" && args["sort_type"] == "ByCreateTimeDesc",
                    "another list",
                )?;
                let size = string(&args["page_size"])
                    .parse()
                    .ok()
                    .filter(|size| *size <= 50)
                    .ok_or("a bad page size")?;
                let (thread, start) =
                    (string(&args["container_id"]), string(&args["page_token"]).parse().unwrap_or(0));
                let belongs = |each: &&Message| {
                    each.chat.thread.as_ref() == Some(&thread) || each.id == number(&thread)
                };
                let mut listed = scene.messages.values().rev().filter(belongs).skip(start).map(fetched);
                let page: Vec<_> = listed.by_ref().take(size).collect();
                json!({"items": page, "has_more": listed.next().is_some(), "page_token": (start + size).to_string()})
            }
            (_, ["messages", ..], None) => return Ok(refusal(230_011)),
            ("POST", ["messages", _, "reply"], Some(parent)) => return self.post(scene, parent.chat, args),
            ("POST", ["messages", _, "reactions"], Some(message)) => {
                return Ok(if scene.react(message.id) { success(&json!({})) } else { refusal(99_991_672) });
            }
            ("GET", ["messages", _, "resources", key], Some(holder)) => {
                require(key.starts_with("img") == (args["type"] == "image"), "the wrong type of resource")?;
                return Ok(Reply::Download(scene.download(&holder.id.to_string())));
            }
            ("GET", ["messages", _], Some(message)) => {
                scene.thread_reads += 1;
                let own = fetched(&message);
                let forwarded = items(&message.extra["forwards"]).iter();
                let forwarded = forwarded.map(|text| {
                    fetched(&Message { id: 0, text: string(text), extra: Value::Null, ..message.clone() })
                });
                json!({"items": std::iter::once(own).chain(forwarded).collect::<Vec<_>>()})
            }
            ("PATCH", ["messages", _], Some(Message { id, author: None, .. })) => {
                scene.rewrite(id, self.content("interactive", args)?);
                json!({})
            }
            ("DELETE", ["messages", _], Some(Message { id, author: None, .. })) => {
                scene.messages.remove(&id);
                json!({})
            }
            _ => return Err("the stand-in lacks this call".into()),
        };
        Ok(success(&data))
    }

    fn post(&mut self, scene: &mut Scene, chat: Chat, args: &Value) -> Result<Reply, String> {
        let (uuid, content) = (string(&args["uuid"]), self.content(&string(&args["msg_type"]), args)?);
        require((1..=50).contains(&uuid.len()), "the uuid is not 1 to 50 characters")?;
        let wait = vec![("x-ogw-ratelimit-reset", RETRY_AFTER.as_secs().to_string())];
        Ok(match scene.fault(&chat) {
            Some(Fault::RateLimit) => Reply::WithHeaders(429, wait, json!({"code": 99_991_400})),
            Some(Fault::ServerError) => Reply::BadGateway,
            Some(Fault::HangUp) => Reply::HangUp,
            Some(Fault::Blocked) => refusal(230_002),
            Some(Fault::BadMarkup) if args["msg_type"] == "interactive" => refusal(230_099),
            fault => {
                let id = *self.posts_by_uuid.entry(uuid).or_insert_with(|| scene.post(chat, content));
                let receipt = success(&json!({"message_id": format!("om_{id}")}));
                if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { receipt }
            }
        })
    }

    fn content(&self, kind: &str, args: &Value) -> Result<Message, String> {
        require(args.to_string().len() <= 30 << 10, "the request is over 30 KB")?;
        let content: Value = string(&args["content"]).parse().map_err(|_| "the content is not JSON text")?;
        let mut message = Message::default();
        match kind {
            "file" | "image" | "audio" => {
                let key = string(&content[if kind == "image" { "image_key" } else { "file_key" }]);
                let (uploaded_as, upload) = &self.uploads[key.parse::<usize>().map_err(|_| "no key")?];
                require(*uploaded_as == kind, "the upload has another type")?;
                return Ok(upload.clone());
            }
            "text" => (message.text, message.markup) = (string(&content["text"]), string(&content["text"])),
            _ => require(
                content["schema"] == "2.0" && content["config"]["update_multi"] == true,
                "not a shared card",
            )?,
        }
        for element in items(&content["body"]["elements"]) {
            let (label, markup) = (string(&element["text"]["content"]), string(&element["content"]));
            match string(&element["tag"]).as_str() {
                "markdown" => (message.text, message.markup) = (read_markdown(&markup), markup),
                "div" => (message.text, message.markup) = (label.clone(), label),
                "button" => message.buttons.push((label, element["behaviors"][0]["value"].to_string())),
                other => return Err(format!("the stand-in cannot read an element of type {other:?}")),
            }
        }
        require(!message.markup.contains("<at "), "a ping")?;
        let prose: String = message.markup.split("```").step_by(2).collect();
        require(prose.matches("|-").count() <= 5, "over five tables")?;
        Ok(message)
    }

    fn emit(&mut self, kind: &str, id: u64, event: Value) {
        let header = json!({"event_type": kind, "event_id": format!("event{id}"), "app_id": APP});
        self.offers
            .add(json!({"schema": "2.0", "header": header, "event": event}), kind == "card.action.trigger");
    }
}

impl Wire for Feishu {
    fn user(&self, n: u64) -> String {
        format!("ou_{n:032}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: format!("oc_d{n:08}"), ..Chat::default() }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: format!("oc_g{n:08}"), thread: None, group: true }
    }

    fn thread(&self, group: &Chat, n: u64) -> Chat {
        Chat { thread: Some(format!("omt_{n:06}")), ..group.clone() }
    }

    fn announce(&mut self, _scene: &Scene, message: &Message) {
        if let Some((file, text)) = message.split_at_document() {
            self.announce(
                _scene,
                &Message { extra: json!({"message_id": format!("om_{}f", file.id)}), ..file },
            );
            return self.announce(_scene, &text);
        }
        if !message.edits.is_empty() {
            return;
        }
        let ((kind, content), chat) = (body(message), &message.chat);
        let root = root(chat);
        let mention = json!({"key": "@_user_1", "name": "loopback_bot", "id": {"open_id": BOT}});
        let object = json!({
            "message_id": format!("om_{}", message.id), "message_type": kind, "content": content.to_string(),
            "chat_id": chat.id, "chat_type": if chat.group { "group" } else { "p2p" }, "thread_id": chat.thread,
            "root_id": root.map(|id| format!("om_{id}")), "parent_id": message.reply_to.or(root).map(|id| format!("om_{id}")),
            "mentions": Vec::from_iter(message.mention.then_some(mention)),
        });
        let kind = if message.from_another_bot { "bot" } else { "user" };
        let sender = json!({"sender_type": kind, "sender_id": {"open_id": message.author}});
        let event = json!({"sender": sender, "message": merged(object, &message.extra)});
        self.emit("im.message.receive_v1", message.id, event);
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let press = json!({
            "operator": {"open_id": user}, "action": {"tag": "button", "value": payload.parse::<Value>().unwrap()},
            "context": {"open_message_id": format!("om_{}", post.id), "open_chat_id": post.chat.id},
        });
        scene.spinners += 1;
        self.emit("card.action.trigger", scene.next_id(), press);
    }

    fn unacknowledged(&self) -> usize {
        self.offers.count()
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        let (args, token) = (&request.args, format!("{TOKEN}{}", scene.access_token_number));
        let mut admits =
            |id: &str, secret: &str| scene.admits(&string(&args[secret]), SECRET) && args[id] == APP;
        match request.path.as_str() {
            "/callback/ws/endpoint" if admits("AppID", "AppSecret") => {
                let url = format!(
                    "{}/ws?service_id={SERVICE}&ticket={TICKET}",
                    scene.url.replacen("http", "ws", 1)
                );
                success(&json!({"URL": url, "ClientConfig": {"PingInterval": 120}}))
            }
            "/callback/ws/endpoint" => refusal(1_000_040_345),
            "/open-apis/auth/v3/tenant_access_token/internal" => {
                let issued = json!({"code": 0, "tenant_access_token": token, "expire": 7200});
                if admits("app_id", "app_secret") { Reply::Json(200, issued) } else { refusal(10_014) }
            }
            _ if request.authorization != format!("Bearer {token}") => refusal(99_991_663),
            path => {
                scene.metered_calls += 1;
                self.call(scene, request).unwrap_or_else(|rule| {
                    scene.violations.push(format!("{} {path}: {rule}", request.method));
                    refusal(230_001)
                })
            }
        }
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        if self.packets.is_empty() {
            let (id, event, _) = self.offers.next()?;
            let bytes = event.to_string().into_bytes();
            let sum = bytes.len().div_ceil(PIECE_BYTES);
            for (seq, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
                let headers =
                    [("message_id", id.clone()), ("seq", seq.to_string()), ("sum", sum.to_string())];
                let headers = headers.map(|(key, value)| (key.to_owned(), value)).into();
                self.packets.push_back(Packet {
                    service: SERVICE,
                    method: 1,
                    headers,
                    payload: piece.into(),
                });
            }
        }
        self.packets.pop_front().map(|packet| Frame::Binary(packet.encode_to_vec()))
    }

    fn socket_opened(&mut self, scene: &mut Scene) {
        scene.connected = true;
        self.packets.clear();
        self.offers.repeat_now();
    }

    fn socket_heard_bytes(&mut self, scene: &mut Scene, frame: &[u8]) {
        match Packet::decode(frame) {
            Ok(ping @ Packet { service: SERVICE, method: 0, .. }) if ping.headers["type"] == "ping" => {
                self.packets.push_back(Packet { headers: [("type".into(), "pong".into())].into(), ..ping });
            }
            Ok(packet) if packet.payload == br#"{"code":200}"# => {
                self.offers.acknowledge(scene, &packet.headers["message_id"]);
            }
            _ => scene.violations.push("a frame is neither a ping nor an acknowledgement".into()),
        }
    }
}

/// The message on which a thread was opened.
fn root(chat: &Chat) -> Option<u64> {
    chat.thread.as_deref().map(number).filter(|root| *root >= 100)
}

/// A message as the API returns it.
fn fetched(message: &Message) -> Value {
    let (kind, content) = if message.author.is_none() && message.file.is_none() {
        let elements = json!([{"tag": "markdown", "content": message.text}]);
        ("interactive", json!({"schema": "2.0", "body": {"elements": elements}}))
    } else {
        body(message)
    };
    let sender = match &message.author {
        Some(user) => json!({"id": user, "sender_type": "user"}),
        None => json!({"id": APP, "sender_type": "app"}),
    };
    json!({
        "message_id": format!("om_{}", message.id), "root_id": root(&message.chat).map(|id| format!("om_{id}")),
        "msg_type": message.extra["message_type"].as_str().unwrap_or(kind), "body": {"content": content.to_string()},
        "sender": sender,
    })
}

/// A message's type and content. Only a picture can come with text.
fn body(message: &Message) -> (&'static str, Value) {
    let text = format!("{}{}", if message.mention { "@_user_1 " } else { "" }, message.text);
    match &message.file {
        None => ("text", json!({"text": text})),
        Some(file) if file.mime.starts_with("image/") => (
            "post",
            json!({"content": [[{"tag": "text", "text": text}], [{"tag": "img", "image_key": "img_1"}]]}),
        ),
        Some(file) if file.mime.starts_with("audio/") => ("audio", json!({"file_key": "file_1"})),
        Some(file) => ("file", json!({"file_key": "file_1", "file_name": file.name})),
    }
}

fn read_markdown(markup: &str) -> String {
    static ENTITY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"&#(\d+);").unwrap());
    let sign = |found: &Captures<'_>| char::from(found[1].parse::<u8>().unwrap()).to_string();
    ENTITY.replace_all(&markup::read_markdown(markup), sign).into_owned()
}

fn success(data: &Value) -> Reply {
    Reply::Json(200, json!({"code": 0, "msg": "success", "data": data}))
}

fn refusal(code: u32) -> Reply {
    Reply::Json(400, json!({"code": code, "msg": "refused"}))
}
