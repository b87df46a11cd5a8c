//! A OneBot v11 implementation that behaves like NapCat.
//!
//! A real one drops events while no socket is open. Here they wait for the next socket, as if each person waited
//! for the bot to be back before writing.

use std::collections::{HashSet, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::scene::{items, merged, number, require, string};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<OneBot>::default(),
    tokens: &[("access_token", TOKEN)],
    other_secrets: &[],
    settings: |url| json!({"ws_url": url.replacen("http", "ws", 1)}),
    clock: || 1,
};

const TOKEN: &str = "onebot-secret-for-loopback";
const BOT: u64 = 3_100_000_999;
const FIRST_USER: u64 = 2_600_000_000;
const FIRST_GROUP: u64 = 800_000_000;

#[derive(Default)]
struct OneBot {
    events: VecDeque<Value>,
    answers: VecDeque<Frame>,
    /// The texts that met [`Fault::Blocked`]. They fail however often they are sent.
    blocked: HashSet<String>,
}

enum Outcome {
    Done(Value),
    Failed,
    HangUp,
}

impl OneBot {
    fn call(&mut self, scene: &mut Scene, action: &str, params: &Value) -> Result<Outcome, String> {
        let find = |key: &str| string(&params[key]).parse().ok().and_then(|id: u64| scene.messages.get(&id));
        Ok(Outcome::Done(match action {
            "get_login_info" => json!({"user_id": BOT, "nickname": "loopback_bot"}),
            "get_status" => json!({"online": true, "good": true}),
            "get_msg" => {
                let found = find("message_id").map(|each| event(scene, each));
                scene.thread_reads += 1;
                return Ok(found.map_or(Outcome::Failed, Outcome::Done));
            }
            "get_forward_msg" => {
                scene.thread_reads += 1;
                json!({"messages": [{"message": format!("bundle {}", string(&params["id"]))}]})
            }
            "get_record" => {
                let file =
                    find("file").and_then(|message| message.file.as_ref()).ok_or("no such voice note")?;
                json!({"file": "/napcat/voice.mp3", "base64": BASE64_STANDARD.encode(&file.bytes)})
            }
            "get_private_file_url" | "get_group_file_url" => {
                json!({"url": format!("{}/file/{}", scene.url, string(&params["file_id"]))})
            }
            "set_msg_emoji_like" => {
                if !scene.react(params["message_id"].as_u64().ok_or("no message")?) {
                    return Ok(Outcome::Failed);
                }
                Value::Null
            }
            "set_input_status" => {
                scene.typing.push(target(action, params)?);
                Value::Null
            }
            "send_private_msg" | "send_group_msg" => {
                return Ok(self.post(scene, target(action, params)?, content(&params["message"])?));
            }
            "upload_private_file" | "upload_group_file" => {
                let content = Message { file: Some(file(params)?), ..Message::default() };
                return Ok(self.post(scene, target(action, params)?, content));
            }
            _ => return Err("the stand-in lacks this action".into()),
        }))
    }

    fn post(&mut self, scene: &mut Scene, chat: Chat, content: Message) -> Outcome {
        if self.blocked.contains(&content.text) {
            return Outcome::Failed;
        }
        match scene.fault(&chat) {
            Some(Fault::RateLimit | Fault::ServerError) => Outcome::Failed,
            Some(Fault::HangUp) => Outcome::HangUp,
            Some(Fault::Blocked) => {
                self.blocked.insert(content.text);
                Outcome::Failed
            }
            fault => {
                let id = scene.post(chat, content);
                self.events.push_back(merged(
                    event(scene, &scene.messages[&id]),
                    &json!({"post_type": "message_sent"}),
                ));
                if fault == Some(Fault::AnswerLost) {
                    Outcome::HangUp
                } else {
                    Outcome::Done(json!({"message_id": id}))
                }
            }
        }
    }
}

impl Wire for OneBot {
    fn user(&self, n: u64) -> String {
        (FIRST_USER + n).to_string()
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: self.user(n), ..Chat::default() }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: (FIRST_GROUP + n).to_string(), thread: None, group: true }
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        self.events.push_back(event(scene, message));
    }

    fn unacknowledged(&self) -> usize {
        self.events.len()
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        if !request.authorization.is_empty() {
            scene.violations.push("the token was sent with a download".into());
        }
        Reply::Download(scene.download(&request.path))
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        self.events.pop_front().map(Frame::Json).or_else(|| self.answers.pop_front())
    }

    fn admits_socket(&self, scene: &mut Scene, authorization: &str) -> bool {
        scene.admits(authorization, &format!("Bearer {TOKEN}"))
    }

    fn socket_opened(&mut self, scene: &mut Scene) {
        self.answers.clear();
        scene.connected = true;
    }

    fn socket_heard(&mut self, scene: &mut Scene, frame: &Value) {
        let (action, echo) = (string(&frame["action"]), &frame["echo"]);
        let outcome = self.call(scene, &action, &frame["params"]).unwrap_or_else(|rule| {
            scene.violations.push(format!("{action}: {rule}"));
            Outcome::Failed
        });
        self.answers.push_back(match outcome {
            Outcome::Done(data) => {
                Frame::Json(json!({"status": "ok", "retcode": 0, "data": data, "echo": echo}))
            }
            Outcome::Failed => {
                Frame::Json(json!({"status": "failed", "retcode": 1200, "message": "no", "echo": echo}))
            }
            Outcome::HangUp => Frame::Close(1011),
        });
    }
}

fn target(action: &str, params: &Value) -> Result<Chat, String> {
    let group = action.contains("group");
    let id = params[if group { "group_id" } else { "user_id" }].as_u64().ok_or("no number")?;
    require(group == (id < FIRST_USER), "a group's number for a person's, or the reverse")?;
    Ok(Chat { id: id.to_string(), thread: None, group })
}

fn content(segments: &Value) -> Result<Message, String> {
    require(segments.is_array(), "a string, in which CQ codes are carried out")?;
    let mut message = Message::default();
    for segment in items(segments) {
        match segment["type"].as_str() {
            Some("text") => message.text += &string(&segment["data"]["text"]),
            Some("reply") => message.reply_to = string(&segment["data"]["id"]).parse().ok(),
            Some("image" | "record") => message.file = Some(file(&segment["data"])?),
            _ => return Err(format!("a segment that may ping someone: {segment}")),
        }
    }
    require(message.text.chars().count() <= 4500, "over 4500 characters")?;
    Ok(Message { markup: message.text.clone(), ..message })
}

fn file(data: &Value) -> Result<File, String> {
    let source = string(&data["file"]);
    let encoded = source.strip_prefix("base64://").ok_or("a path or an address to fetch")?;
    Ok(File::new(&string(&data["name"]), "", BASE64_STANDARD.decode(encoded).map_err(|_| "no base64")?))
}

fn event(scene: &Scene, message: &Message) -> Value {
    let segment = |kind: &str, data: Value| json!({"type": kind, "data": data});
    let mut segments =
        Vec::from_iter(message.reply_to.map(|id| segment("reply", json!({"id": id.to_string()}))));
    segments.extend(message.mention.then(|| segment("at", json!({"qq": BOT.to_string()}))));
    segments.push(segment("text", json!({"text": message.text})));
    segments.extend(message.file.as_ref().map(|file| match file.mime.as_str() {
        "audio/ogg" => segment("record", json!({"file": message.id.to_string()})),
        "image/jpeg" => {
            segment("image", json!({"file": file.name, "url": format!("{}/file/{}", scene.url, message.id)}))
        }
        _ => segment(
            "file",
            json!({"file": file.name, "file_id": message.id, "file_size": file.bytes.len().to_string()}),
        ),
    }));
    // Other bots look like people, so the account's own messages stand in for theirs.
    let user =
        message.author.as_ref().filter(|_| !message.from_another_bot).map_or(BOT, |id| id.parse().unwrap());
    let mut event = json!({
        "post_type": "message", "message_type": "private", "time": 1_800_000_000, "self_id": BOT, "user_id": user,
        "message_id": message.id, "message": segments,
        "sender": {"user_id": user, "nickname": format!("Nick{}", number(&user.to_string())), "card": ""},
    });
    if message.chat.group {
        (event["message_type"], event["group_id"]) =
            (json!("group"), json!(message.chat.id.parse::<u64>().unwrap()));
    }
    merged(event, &message.extra)
}
