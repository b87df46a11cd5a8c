//! The Telegram Bot API.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};

use super::scene::{RETRY_AFTER, items, merged, number, require, string};
use super::{Chat, Fault, Frame, Message, Reply, Request, Scene, StandIn, Wire, base_url, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Telegram>::default(),
    tokens: &[("token", TOKEN)],
    other_secrets: &[],
    settings: base_url,
    clock: || 100,
};

const TOKEN: &str = "7000000001:AAtelegramSecretForLoopback_00000000";
const BOT_NAME: &str = "loopback_bot";
const MAX_DOWNLOAD: usize = 20 << 20;

#[derive(Default)]
struct Telegram {
    /// Oldest first, until an offset confirms them.
    updates: VecDeque<Value>,
    last_update: u64,
}

impl Telegram {
    fn push(&mut self, kind: &str, payload: Value) {
        self.last_update += 1;
        let mut update = json!({"update_id": self.last_update});
        update[kind] = payload;
        self.updates.push_back(update);
    }

    fn call(&mut self, scene: &mut Scene, method: &str, request: &Request) -> Result<Reply, String> {
        let args = &request.args;
        let result = match method {
            "getupdates" => {
                while self
                    .updates
                    .front()
                    .is_some_and(|next| integer(&next["update_id"]) < integer(&args["offset"]))
                {
                    self.updates.pop_front();
                }
                scene.connected = true;
                let wait = Duration::from_secs(integer(&args["timeout"]));
                return Ok(Reply::Poll { wait, otherwise: json!({"ok": true, "result": []}) });
            }
            "sendmessage" | "senddocument" | "sendphoto" => return send(scene, request),
            "editmessagetext" => return edit(scene, args),
            "getfile" => return Ok(locate(scene, integer(&args["file_id"]))),
            "getme" => merged(
                person(None, false),
                &json!({
                    "can_join_groups": true, "can_read_all_group_messages": true, "has_main_web_app": false,
                    "supports_inline_queries": false, "can_connect_to_business": false,
                }),
            ),
            "getwebhookinfo" => {
                // As for a bot that another program has used.
                json!({
                    "url": "", "has_custom_certificate": false, "pending_update_count": 0,
                    "ip_address": "<unknown>", "allowed_updates": ["message", "a_newer_kind"],
                })
            }
            "deletewebhook" => {
                require(args["drop_pending_updates"] != true, "waiting messages were thrown away")?;
                json!(true)
            }
            "deletemessage" => {
                let Some(id) = scene.own(&target(args)?, integer(&args["message_id"])).map(|post| post.id)
                else {
                    return Ok(refusal(400, "Bad Request: message to delete not found"));
                };
                json!(scene.messages.remove(&id).is_some())
            }
            "sendchataction" => {
                scene.typing.push(target(args)?);
                json!(true)
            }
            "setmessagereaction" => {
                require(args["reaction"][0]["type"] == "emoji", "no emoji")?;
                if !scene.react(integer(&args["message_id"])) {
                    return Ok(refusal(400, "Bad Request: REACTION_INVALID"));
                }
                json!(true)
            }
            "answercallbackquery" => {
                scene.spinners = scene.spinners.saturating_sub(1);
                json!(true)
            }
            "setmycommands" => {
                scene.menu = items(&args["commands"]).iter().map(|entry| string(&entry["command"])).collect();
                json!(true)
            }
            _ => return Err("the stand-in lacks this method".into()),
        };
        Ok(success(result))
    }
}

impl Wire for Telegram {
    fn user(&self, n: u64) -> String {
        (5_000_000_000 + n).to_string()
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: self.user(n), thread: None, group: false }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: format!("-{}", 1_001_000_000_000 + n), thread: None, group: true }
    }

    fn thread(&self, group: &Chat, n: u64) -> Chat {
        Chat { thread: Some((10 + n).to_string()), ..group.clone() }
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        let mut object = object(message);
        if let Some(id) = message.reply_to {
            object["reply_to_message"] = self::object(&scene.messages[&id]);
        }
        self.push(if message.edits.is_empty() { "message" } else { "edited_message" }, object);
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        scene.spinners += 1;
        let query = json!({
            "id": scene.next_id().to_string(), "from": person(Some(user), false), "message": object(post),
            "chat_instance": post.chat.id, "data": payload,
        });
        self.push("callback_query", query);
    }

    fn unacknowledged(&self) -> usize {
        self.updates.len()
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        let path = request.path.replace("%3A", ":");
        if path.starts_with(&format!("/file/bot{TOKEN}/")) {
            return Reply::Download(scene.download(&path.replace("%2F", "/")));
        }
        let (token, method) = path.trim_start_matches("/bot").split_once('/').unwrap_or_default();
        if !scene.admits(token, TOKEN) {
            return refusal(401, "Unauthorized");
        }
        self.call(scene, &method.to_lowercase(), request).unwrap_or_else(|rule| {
            scene.violations.push(format!("{method}: {rule}"));
            refusal(400, &format!("Bad Request: {rule}"))
        })
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        let batch: Vec<_> = self.updates.iter().take(100).collect();
        (!batch.is_empty()).then(|| Frame::Json(json!({"ok": true, "result": batch})))
    }
}

fn send(scene: &mut Scene, request: &Request) -> Result<Reply, String> {
    let (args, chat) = (&request.args, target(&request.args)?);
    let content = match &request.file {
        Some(file) if file.bytes.is_empty() => return Err("file must be non-empty".into()),
        Some(file) => {
            let (is_photo, text) =
                (request.path.to_lowercase().ends_with("sendphoto"), string(&args["caption"]));
            if is_photo && image::guess_format(&file.bytes).is_err() {
                return Ok(refusal(400, "Bad Request: IMAGE_PROCESS_FAILED"));
            }
            require(text.encode_utf16().count() <= 1024, "the caption is too long")?;
            Message {
                file: Some(file.clone()),
                text,
                extra: json!({"is_photo": is_photo}),
                ..Message::default()
            }
        }
        None => content(args)?,
    };
    let asked = args["reply_parameters"]["message_id"].as_u64();
    let reply_to = asked.filter(|id| scene.messages.contains_key(id));
    require(
        reply_to == asked || args["reply_parameters"]["allow_sending_without_reply"] == true,
        "no such message",
    )?;
    let content = Message { reply_to, ..content };
    Ok(match scene.fault(&chat) {
        Some(Fault::RateLimit) => Reply::RateLimited(json!({
            "ok": false, "error_code": 429, "description": "Too Many Requests: retry after 1",
            "parameters": {"retry_after": RETRY_AFTER.as_secs()},
        })),
        Some(Fault::ServerError) => Reply::BadGateway,
        Some(Fault::HangUp) => Reply::HangUp,
        Some(Fault::Blocked) => refusal(403, "Forbidden: bot was blocked by the user"),
        Some(Fault::BadMarkup) if args["parse_mode"].is_string() => {
            refusal(400, "Bad Request: can't parse entities: Unmatched end tag at byte offset 0")
        }
        fault => {
            let id = scene.post(chat, content);
            if fault == Some(Fault::AnswerLost) {
                Reply::HangUp
            } else {
                let newer = json!({"entities": [{"type": "a_newer_kind", "offset": 0, "length": 1}]});
                success(merged(object(&scene.messages[&id]), &newer))
            }
        }
    })
}

fn edit(scene: &mut Scene, args: &Value) -> Result<Reply, String> {
    let (id, content) = (integer(&args["message_id"]), content(args)?);
    Ok(match scene.own(&target(args)?, id) {
        None => refusal(400, "Bad Request: message to edit not found"),
        Some(old) if old.markup == content.markup && old.buttons == content.buttons => refusal(
            400,
            "Bad Request: message is not modified: specified new message content and reply markup are \
             exactly the same as a current content and reply markup of the message",
        ),
        Some(_) => {
            scene.rewrite(id, content);
            success(object(&scene.messages[&id]))
        }
    })
}

fn locate(scene: &Scene, id: u64) -> Reply {
    match scene.messages.get(&id).and_then(|message| message.file.as_ref()).map(|file| file.bytes.len()) {
        None => refusal(400, "Bad Request: invalid file_id"),
        Some(size) if size > MAX_DOWNLOAD => refusal(400, "Bad Request: file is too big"),
        Some(size) => {
            success(merged(file_reference(id, size), &json!({"file_path": format!("documents/{id}")})))
        }
    }
}

fn target(args: &Value) -> Result<Chat, String> {
    let (id, thread) = (string(&args["chat_id"]), string(&args["message_thread_id"]));
    require(id.parse::<i64>().is_ok(), "chat not found")?;
    // Topics have ids below those of messages.
    require(integer(&args["message_thread_id"]) < 100, "message thread not found")?;
    Ok(Chat { group: id.starts_with('-'), thread: Some(thread).filter(|thread| !thread.is_empty()), id })
}

fn content(args: &Value) -> Result<Message, String> {
    let markup = string(&args["text"]);
    let text = match args["parse_mode"].as_str() {
        None => markup.clone(),
        Some("HTML") => markup::read_html(&markup)?,
        Some(other) => return Err(format!("the stand-in cannot read {other}")),
    };
    require(!text.trim().is_empty(), "message text is empty")?;
    require(text.trim().encode_utf16().count() <= 4096, "message is too long")?;
    let keys = items(&args["reply_markup"]["inline_keyboard"]).iter().flat_map(items);
    let buttons: Vec<_> = keys.map(|key| (string(&key["text"]), string(&key["callback_data"]))).collect();
    require(buttons.iter().all(|(_, data)| (1..=64).contains(&data.len())), "BUTTON_DATA_INVALID")?;
    let link_previews = args["link_preview_options"]["is_disabled"] != true;
    Ok(Message { text: text.trim().into(), markup, buttons, link_previews, ..Message::default() })
}

fn person(user: Option<&str>, is_bot: bool) -> Value {
    let Some(user) = user else {
        return json!({"id": 7_000_000_001_u64, "is_bot": true, "first_name": "Bot", "username": BOT_NAME});
    };
    let (id, n) = (user.parse::<u64>().unwrap(), number(user));
    json!({"id": id, "is_bot": is_bot, "first_name": format!("Nick{n}"), "username": format!("user{n}")})
}

fn object(message: &Message) -> Value {
    let Message { id, chat, .. } = message;
    let mut object = json!({"message_id": id, "date": jiff::Timestamp::now().as_second()});
    object["from"] = person(message.author.as_deref(), message.from_another_bot);
    object["chat"] = match (chat.id.parse::<i64>().unwrap(), chat.group) {
        (id, true) => {
            json!({"id": id, "type": "supergroup", "title": "Group", "is_forum": chat.thread.is_some()})
        }
        (id, false) => json!({"id": id, "type": "private", "first_name": "Nick"}),
    };
    if let Some(topic) = &chat.thread {
        let topic: u64 = topic.parse().unwrap();
        object = merged(object, &json!({"message_thread_id": topic, "is_topic_message": true}));
        // Whatever is said in a topic looks like a reply to the message that opened it.
        let opener =
            json!({"message_id": topic, "forum_topic_created": {"name": "Topic", "icon_color": 7_322_096}});
        object["reply_to_message"] = merged(object.clone(), &opener);
    }
    let text = if message.mention { format!("@{BOT_NAME} {}", message.text) } else { message.text.clone() };
    let (text_key, entities_key) =
        if message.file.is_some() { ("caption", "caption_entities") } else { ("text", "entities") };
    if !text.is_empty() {
        object[entities_key] = entities(&text);
        object[text_key] = json!(text);
    }
    if let Some(file) = &message.file {
        let (key, details) = match file.mime.as_str() {
            "image/jpeg" => ("photo", json!({"width": 1, "height": 1})),
            "audio/ogg" => ("voice", json!({"duration": 1, "mime_type": file.mime})),
            "" => ("document", json!({"file_name": file.name})),
            mime => ("document", json!({"file_name": file.name, "mime_type": mime})),
        };
        let attached = merged(file_reference(*id, file.bytes.len()), &details);
        object[key] = if key == "photo" { json!([attached]) } else { attached };
    }
    merged(object, &message.extra)
}

fn entities(text: &str) -> Value {
    let (mut offset, mut found) = (0, Vec::new());
    for word in text.split([' ', '\n']) {
        let length = word.encode_utf16().count();
        match word.chars().next() {
            Some('@') => found.push(json!({"type": "mention", "offset": offset, "length": length})),
            Some('/') => found.push(json!({"type": "bot_command", "offset": offset, "length": length})),
            _ => {}
        }
        offset += length + 1;
    }
    Value::Array(found)
}

fn file_reference(id: u64, size: usize) -> Value {
    json!({"file_id": id.to_string(), "file_unique_id": format!("u{id}"), "file_size": size})
}

/// Forms carry numbers as text.
fn integer(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

fn success(result: Value) -> Reply {
    Reply::Json(200, json!({"ok": true, "result": result}))
}

fn refusal(code: u16, description: &str) -> Reply {
    Reply::Json(code, json!({"ok": false, "error_code": code, "description": description}))
}
