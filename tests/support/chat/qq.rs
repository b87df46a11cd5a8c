//! QQ's official Bot API and its gateway. Groups take no message that is not a reply, as is the default.

use std::collections::{HashMap, HashSet, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::scene::{items, merged, number, require, string};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Qq>::default(),
    tokens: &[("app_secret", SECRET)],
    other_secrets: &[ACCESS_TOKEN],
    settings: |url| json!({"base_url": url, "app_id": APP_ID}),
    clock: || 1,
};

const APP_ID: &str = "102000777";
const SECRET: &str = "qq-secret-for-loopback";
const ACCESS_TOKEN: &str = "qq-access-token-for-loopback";

#[derive(Default)]
struct Qq {
    /// Counts the logins, and is the current session's id.
    session: usize,
    /// The session's events. Their `s` counts from 1.
    events: Vec<Value>,
    /// How many of them the current socket has carried or skipped.
    carried: usize,
    is_logged_in: bool,
    control: VecDeque<Frame>,
    /// For each message or press that can be replied to, its chat and the `msg_seq` of its replies.
    replies: HashMap<String, (Chat, HashSet<u64>)>,
    open_presses: HashSet<String>,
    uploads: Vec<File>,
}

impl Qq {
    fn dispatch(&mut self, kind: &str, data: Value) {
        let id = format!("{kind}:{}", string(&data["id"]));
        self.events.push(json!({"op": 0, "s": self.events.len() + 1, "t": kind, "id": id, "d": data}));
    }

    fn call(&mut self, scene: &mut Scene, request: &Request) -> Result<Reply, String> {
        let args = &request.args;
        let body = match request.path.split('/').collect::<Vec<_>>()[1..] {
            ["users", "@me"] => json!({"id": "900", "username": "loopback_bot"}),
            ["gateway"] => json!({"url": format!("{}/websocket", scene.url.replacen("http", "ws", 1))}),
            ["interactions", id] => {
                scene.spinners -= usize::from(self.open_presses.remove(id));
                json!({})
            }
            ["v2", _, _, "files"] => {
                let bytes = BASE64_STANDARD.decode(string(&args["file_data"])).map_err(|_| "no base64")?;
                require(args["url"].is_null() && bytes.len() <= 5 << 20, "an address, or over 5 MB")?;
                self.uploads.push(File::new(&string(&args["file_name"]), "", bytes));
                json!({"file_info": (self.uploads.len() - 1).to_string()})
            }
            ["v2", kind, id, "messages"] => {
                let chat = Chat { id: id.into(), thread: None, group: kind == "groups" };
                require(id.starts_with(if chat.group { 'C' } else { 'A' }), "the wrong kind of openid")?;
                if args["msg_type"] != 6 {
                    return self.post(scene, chat, args);
                }
                require(!chat.group, "typing in a group")?;
                scene.typing.push(chat);
                json!({})
            }
            _ => return Err("the stand-in lacks this route".into()),
        };
        Ok(Reply::Json(200, body))
    }

    fn post(&mut self, scene: &mut Scene, chat: Chat, args: &Value) -> Result<Reply, String> {
        let (content, fault) = (self.content(args)?, scene.fault(&chat));
        match fault {
            Some(Fault::RateLimit) => return Ok(refusal(429, 22009)),
            // The worst failure that was reported: HTTP 200, and no message.
            Some(Fault::ServerError) => return Ok(Reply::Json(200, json!({}))),
            Some(Fault::HangUp) => return Ok(Reply::HangUp),
            Some(Fault::Blocked) => return Ok(refusal(400, 40054004)),
            Some(Fault::BadMarkup) if args["msg_type"] == 2 => return Ok(refusal(400, 40034011)),
            _ if content.markup.contains("unregistered.test") => return Ok(refusal(400, 40054010)),
            _ => {}
        }
        if let Some(id) = args["msg_id"].as_str().or(args["event_id"].as_str()) {
            let (origin, used) = self.replies.get_mut(id).ok_or("a reply to nothing")?;
            require(*origin == chat, "a reply to another chat's message")?;
            let sequence = args["msg_seq"].as_u64().unwrap_or(1);
            if used.contains(&sequence) {
                return Ok(refusal(400, 40054005));
            }
            if used.len() >= if chat.group { 5 } else { 4 } {
                return Ok(refusal(400, 40034128));
            }
            used.insert(sequence);
        } else if chat.group {
            return Ok(refusal(400, 40034105));
        }
        let receipt = json!({"id": scene.post(chat, content).to_string()});
        Ok(if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { Reply::Json(200, receipt) })
    }

    fn content(&self, args: &Value) -> Result<Message, String> {
        let mut message = Message { text: string(&args["content"]), ..Message::default() };
        message.markup.clone_from(&message.text);
        if args["msg_type"] == 2 {
            require(message.text.is_empty(), "content beside Markdown")?;
            message.markup = string(&args["markdown"]["content"]);
            message.text = markup::read_markdown(&message.markup);
            let button =
                |each: &Value| (string(&each["render_data"]["label"]), string(&each["action"]["data"]));
            message.buttons =
                items(&args["keyboard"]["content"]["rows"][0]["buttons"]).iter().map(button).collect();
        } else if args["msg_type"] == 7 {
            let upload = string(&args["media"]["file_info"]).parse::<usize>().map_err(|_| "no file_info")?;
            message.file = self.uploads.get(upload).cloned();
        }
        require(message.markup.chars().count() <= 5000, "over 5000 characters")?;
        require(!message.markup.to_lowercase().contains("<qqbot-"), "a tag that pings or runs a command")?;
        Ok(message)
    }

    fn log_in(&mut self, scene: &mut Scene, is_resume: bool, data: &Value) {
        if !scene.admits(&string(&data["token"]), &format!("QQBot {ACCESS_TOKEN}")) {
            return self.control.push_back(Frame::Close(4004));
        }
        if !is_resume {
            scene.logins.extend(data["intents"].as_u64());
            (self.session, self.events, self.carried) = (self.session + 1, Vec::new(), 0);
            self.dispatch("READY", json!({"session_id": self.session.to_string()}));
        } else if scene.refuse_resume || data["session_id"] != json!(self.session.to_string()) {
            return self.control.extend([Frame::Json(json!({"op": 9, "d": false})), Frame::Close(4006)]);
        } else {
            scene.resumes += 1;
            self.carried = data["seq"].as_u64().unwrap() as usize;
            self.dispatch("RESUMED", json!(""));
        }
        (self.is_logged_in, scene.connected) = (true, true);
    }
}

impl Wire for Qq {
    fn user(&self, n: u64) -> String {
        format!("A{n:031}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: self.user(n), ..Chat::default() }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: format!("C{n:031}"), thread: None, group: true }
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        let (id, chat, user) =
            (format!("ROBOT1.0_{}", message.id), &message.chat, message.author.clone().unwrap());
        let mut data = json!({
            "id": id, "content": message.text,
            "author": {"bot": message.from_another_bot, "username": format!("Nick{}", number(&user))},
        });
        data["author"][if chat.group { "member_openid" } else { "user_openid" }] = json!(user);
        if chat.group {
            (data["group_openid"], data["content"]) = (json!(chat.id), json!(format!(" {}", message.text)));
        }
        if let Some(file) = &message.file {
            let url = format!("{}/file/{}", scene.url, message.id);
            data["attachments"] = match file.mime.as_str() {
                "audio/ogg" => json!([{"content_type": "voice", "url": "silk.test/1", "voice_wav_url": url}]),
                _ => {
                    json!([{"content_type": "file", "url": url, "filename": file.name, "size": file.bytes.len()}])
                }
            };
        }
        let kind = match (chat.group, message.mention) {
            (false, _) => "C2C_MESSAGE_CREATE",
            (true, true) => "GROUP_AT_MESSAGE_CREATE",
            (true, false) => "GROUP_MESSAGE_CREATE",
        };
        self.replies.entry(id).or_insert((chat.clone(), HashSet::new()));
        self.dispatch(kind, merged(data, &message.extra));
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let id = format!("press-{}", scene.next_id());
        let who = match post.chat.group {
            true => json!({"group_openid": post.chat.id, "group_member_openid": user}),
            false => json!({"user_openid": user}),
        };
        self.replies.insert(format!("INTERACTION_CREATE:{id}"), (post.chat.clone(), HashSet::new()));
        self.dispatch(
            "INTERACTION_CREATE",
            merged(json!({"id": id, "data": {"resolved": {"button_data": payload}}}), &who),
        );
        self.open_presses.insert(id);
        scene.spinners += 1;
    }

    fn unacknowledged(&self) -> usize {
        self.events.len() - self.carried
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        if request.path.starts_with("/file/") {
            return Reply::Download(scene.download(&request.path));
        }
        if request.path == "/app/getAppAccessToken" {
            return match request.args["appId"] == APP_ID
                && scene.admits(&string(&request.args["clientSecret"]), SECRET)
            {
                true => Reply::Json(200, json!({"access_token": ACCESS_TOKEN, "expires_in": "7200"})),
                false => refusal(200, 100016),
            };
        }
        if !scene.admits(&request.authorization, &format!("QQBot {ACCESS_TOKEN}")) {
            return refusal(500, 11244);
        }
        self.call(scene, request).unwrap_or_else(|rule| {
            scene.violations.push(format!("{}: {rule}", request.path));
            refusal(400, 12002)
        })
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        self.control.pop_front().or_else(|| {
            let event = self.events.get(self.carried).filter(|_| self.is_logged_in)?;
            self.carried += 1;
            Some(Frame::Json(event.clone()))
        })
    }

    fn login_prompt(&self, scene: &Scene) -> Option<Value> {
        Some(
            json!({"op": 10, "d": {"heartbeat_interval": scene.heartbeat.map_or(41_250, |each| each.as_millis())}}),
        )
    }

    fn socket_opened(&mut self, _: &mut Scene) {
        self.is_logged_in = false;
        self.control.clear();
    }

    fn socket_heard(&mut self, scene: &mut Scene, frame: &Value) {
        match frame["op"].as_u64() {
            Some(1) => self.control.push_back(Frame::Json(json!({"op": 11}))),
            Some(op @ (2 | 6)) => self.log_in(scene, op == 6, &frame["d"]),
            _ => scene.violations.push(format!("an unknown frame: {frame}")),
        }
    }
}

fn refusal(status: u16, code: u64) -> Reply {
    Reply::Json(status, json!({"code": code, "message": "refused"}))
}
