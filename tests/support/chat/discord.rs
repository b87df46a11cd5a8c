//! Discord's REST API and gateway, for one bot in one guild.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use super::scene::{RETRY_AFTER, items, merged, number, require, string};
use super::{Chat, Fault, Frame, Message, Reply, Request, Scene, StandIn, Wire, base_url, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Discord>::default(),
    tokens: &[("token", TOKEN)],
    other_secrets: &[],
    settings: base_url,
    clock,
};

const TOKEN: &str = "MTEwMDAwMDAwMDAwMDAwMDAwMQ.GaaaaA.discordSecretForLoopback000";
const BOT: &str = "1100000000000000001";
const GUILD: &str = "1200000000000000001";
// An id's first two digits tell what it stands for.
const DIRECT: &str = "13";
const ROOM: &str = "14";
const THREAD: &str = "15";
const USER: &str = "19";
const SOME_DAY: &str = "2025-01-01T00:00:00+00:00";
const SUPPRESS_EMBEDS: u64 = 1 << 2;
const MESSAGE_CONTENT: u64 = 1 << 15;

fn clock() -> u64 {
    (jiff::Timestamp::now().as_millisecond().unsigned_abs() - 1_420_070_400_000) << 22
}

#[derive(Default)]
struct Discord {
    session: u64,
    /// The session's events; the first has sequence number 1.
    events: Vec<Value>,
    /// How many of them the socket has carried, once it belongs to the session.
    written: Option<usize>,
    /// How many of them any socket has carried.
    carried: usize,
    control: VecDeque<Frame>,
    nonces: HashMap<String, u64>,
    /// The channel of each thread that was opened on a message, whose id the thread shares.
    parents: HashMap<String, String>,
    /// By token.
    interactions: HashMap<String, Interaction>,
}

struct Interaction {
    chat: Chat,
    /// The message with the button, or the first answer.
    original: Option<u64>,
    answered: bool,
}

impl Discord {
    fn dispatch(&mut self, name: &str, data: Value) {
        self.events.push(json!({"op": 0, "s": self.events.len() + 1, "t": name, "d": data}));
    }

    fn identify(&mut self, scene: &mut Scene, intents: u64) {
        scene.logins.push(intents);
        if scene.content_intent_off && intents & MESSAGE_CONTENT != 0 {
            return self.control.push_back(Frame::Close(4014));
        }
        self.session += 1;
        self.events.clear();
        self.carried = 0;
        let ready = json!({
            "v": 10, "user": person(None, false), "session_id": self.session.to_string(), "shard": [0, 1],
            "resume_gateway_url": socket_url(scene), "application": {"id": BOT, "flags": 0},
            "guilds": [{"id": GUILD, "unavailable": true}],
        });
        self.dispatch("READY", ready);
        let roles =
            json!([{"id": "1"}, {"id": "2", "tags": {"bot_id": "7"}}, {"id": "3", "tags": {"bot_id": BOT}}]);
        self.dispatch("GUILD_CREATE", json!({"id": GUILD, "roles": roles}));
        (self.written, scene.connected) = (Some(0), true);
    }

    fn resume(&mut self, scene: &mut Scene, data: &Value) {
        scene.resumes += 1;
        if scene.refuse_resume {
            self.control.push_back(Frame::Close(4000));
        } else if data["session_id"] == self.session.to_string().as_str() {
            self.dispatch("RESUMED", json!({}));
            (self.written, scene.connected) = (data["seq"].as_u64().map(|seq| seq as usize), true);
        } else {
            self.control.push_back(Frame::Json(json!({"op": 9, "d": false})));
        }
    }

    fn interact(&mut self, scene: &mut Scene, user: &str, chat: &Chat, post: Option<&Message>, data: Value) {
        let id = scene.next_id().to_string();
        let mut event = json!({
            "id": id, "token": format!("token{id}"), "application_id": BOT, "type": if post.is_some() { 3 } else { 2 },
            "data": data, "channel_id": chat.id, "channel": channel(&chat.id), "version": 1, "locale": "en-US",
            "entitlements": [], "attachment_size_limit": 10 << 20, "authorizing_integration_owners": {},
        });
        if let Some(post) = post {
            event["message"] = object(scene, post);
        }
        let user = json!({"user": person(Some(user), false)});
        let sender =
            if chat.group { json!({"guild_id": GUILD, "member": merged(member(), &user)}) } else { user };
        let interaction =
            Interaction { chat: chat.clone(), original: post.map(|post| post.id), answered: false };
        self.interactions.insert(format!("token{id}"), interaction);
        scene.spinners += 1;
        self.dispatch("INTERACTION_CREATE", merged(event, &sender));
    }

    fn route(&mut self, scene: &mut Scene, path: &[&str], request: &Request) -> Result<Reply, String> {
        let args = &request.args;
        let body = match (request.method.as_str(), path) {
            ("GET", ["gateway", ..]) => json!({
                "url": socket_url(scene), "shards": 1,
                "session_start_limit": {
                    "total": 1000, "remaining": if scene.logins_run_low { 1 } else { 999 },
                    "reset_after": 1, "max_concurrency": 1,
                },
            }),
            ("GET", ["users", "@me"]) => person(None, false),
            ("GET", [.., "applications", "@me"]) => json!({
                "id": BOT, "name": "bot", "description": "", "verify_key": "", "flags": 1 << 19,
                "bot_public": false, "bot_require_code_grant": false,
            }),
            ("PUT", ["applications", BOT, "commands"]) => register(scene, args)?,
            ("GET", ["channels", id]) => match self.parents.get(*id) {
                Some(parent) => json!({"id": id, "type": 11, "guild_id": GUILD, "parent_id": parent}),
                None => channel(id),
            },
            ("GET", ["channels", id, "messages", message]) => {
                scene.thread_reads += 1;
                let message = message.parse().ok().and_then(|message| scene.messages.get(&message));
                let Some(message) = message.filter(|message| message.chat.id == *id) else {
                    return Ok(refusal(404, 10008, "Unknown Message"));
                };
                object(scene, message)
            }
            ("GET", ["channels", id, "messages"]) => history(scene, id, args)?,
            ("POST", ["channels", id, "messages"]) => return self.create(scene, chat(id), request),
            ("POST", ["channels", id, "typing"]) => {
                scene.typing.push(chat(id));
                return Ok(Reply::NoContent);
            }
            ("PUT", ["channels", _, "messages", message, "reactions", _, "@me"]) => {
                let may_react = scene.react(message.parse().map_err(|_| "no such message")?);
                return Ok(if may_react {
                    Reply::NoContent
                } else {
                    refusal(403, 50013, "Missing Permissions")
                });
            }
            (_, ["channels", id, "messages", message]) => {
                return change(scene, &chat(id), message.parse().ok(), request);
            }
            ("POST", ["interactions", _, token, "callback"]) => return self.acknowledge(scene, token, args),
            (_, ["webhooks", BOT, token, "messages", _]) => {
                let interaction = self.interactions.get(*token).ok_or("no such interaction")?;
                return change(scene, &interaction.chat, interaction.original, request);
            }
            _ => return Err("the stand-in lacks this route".into()),
        };
        Ok(Reply::Json(200, body))
    }

    fn create(&mut self, scene: &mut Scene, chat: Chat, request: &Request) -> Result<Reply, String> {
        let reference = &request.args["message_reference"];
        let asked = string(&reference["message_id"]).parse::<u64>().ok();
        if asked.is_some() && scene.few_permissions {
            return Ok(refusal(400, 160_002, "Cannot reply without permission to read message history"));
        }
        let reply_to = asked.filter(|id| scene.messages.contains_key(id));
        require(reply_to == asked || reference["fail_if_not_exists"] == false, "no such message")?;
        let content = Message { reply_to, ..content(&request.args, request.file.clone())? };
        let nonce = string(&request.args["nonce"]);
        require(nonce.len() <= 25, "the nonce is over 25 characters")?;
        let fault = scene.fault(&chat);
        match fault {
            Some(Fault::RateLimit) => {
                let wait = RETRY_AFTER.as_secs_f64();
                return Ok(Reply::RateLimited(
                    json!({"message": "Rate limited", "retry_after": wait, "global": false}),
                ));
            }
            Some(Fault::ServerError) => return Ok(Reply::BadGateway),
            Some(Fault::HangUp) => return Ok(Reply::HangUp),
            Some(Fault::Blocked) => return Ok(refusal(403, 50007, "Cannot send messages to this user")),
            _ => {}
        }
        let earlier = self.nonces.get(&nonce).filter(|id| scene.messages.contains_key(id));
        let id = match earlier {
            Some(id) if request.args["enforce_nonce"] == true => *id,
            _ => scene.post(chat, content),
        };
        self.nonces.insert(nonce, id);
        // A bot hears itself.
        self.announce(scene, &scene.messages[&id]);
        let bucket = vec![
            ("x-ratelimit-remaining", if scene.one_post_per_bucket { 0 } else { 99 }.to_string()),
            ("x-ratelimit-reset-after", RETRY_AFTER.as_secs_f64().to_string()),
        ];
        let created = Reply::WithHeaders(200, bucket, object(scene, &scene.messages[&id]));
        Ok(if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { created })
    }

    fn acknowledge(&mut self, scene: &mut Scene, token: &str, args: &Value) -> Result<Reply, String> {
        let interaction = self.interactions.get_mut(token).ok_or("no such interaction")?;
        require(!std::mem::replace(&mut interaction.answered, true), "it was acknowledged twice")?;
        scene.spinners -= 1;
        let first = match (args["type"].as_u64(), interaction.original) {
            (Some(4), _) => content(&args["data"], None)?,
            (Some(5), _) => Message { text: "thinking...".into(), ..Message::default() },
            (Some(6), Some(_)) => return Ok(Reply::NoContent),
            _ => return Err("wrong type of callback".into()),
        };
        interaction.original = Some(scene.post(interaction.chat.clone(), first));
        Ok(Reply::NoContent)
    }
}

impl Wire for Discord {
    fn user(&self, n: u64) -> String {
        format!("{USER}{n:017}")
    }

    fn direct(&self, n: u64) -> Chat {
        chat(&format!("{DIRECT}{n:017}"))
    }

    fn group(&self, n: u64) -> Chat {
        chat(&format!("{ROOM}{n:017}"))
    }

    fn thread(&self, group: &Chat, n: u64) -> Chat {
        chat(&format!("{THREAD}{n:011}{:06}", number(&group.id)))
    }

    fn thread_on(&mut self, message: &Message) -> Chat {
        self.parents.insert(message.id.to_string(), message.chat.id.clone());
        Chat { id: message.id.to_string(), thread: None, group: true }
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        let place =
            if message.chat.group { json!({"guild_id": GUILD, "member": member()}) } else { json!({}) };
        let name = if message.edits.is_empty() { "MESSAGE_CREATE" } else { "MESSAGE_UPDATE" };
        self.dispatch(name, merged(object(scene, message), &place));
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        self.interact(
            scene,
            user,
            &post.chat,
            Some(post),
            json!({"component_type": 2, "custom_id": payload}),
        );
    }

    fn pick(&mut self, scene: &mut Scene, message: Message) {
        let (name, argument) = message.text[1..].split_once(' ').unwrap_or((&message.text[1..], ""));
        let options = if argument.is_empty() {
            json!([])
        } else {
            json!([{"name": "command", "type": 3, "value": argument}])
        };
        let data = json!({"id": "1", "name": name, "type": 1, "options": options});
        self.interact(scene, message.author.as_deref().unwrap(), &message.chat, None, data);
    }

    fn unacknowledged(&self) -> usize {
        self.events.len() - self.carried
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        let path = request.path.replace("%40", "@");
        let Some(route) = path.strip_prefix("/api/v10/") else {
            return Reply::Download(scene.download(&path));
        };
        let route: Vec<_> = route.split('/').collect();
        let open = matches!(route[..], ["gateway"] | ["interactions" | "webhooks", ..]);
        if !open && !scene.admits(&request.authorization, &format!("Bot {TOKEN}")) {
            return refusal(401, 0, "401: Unauthorized");
        }
        self.route(scene, &route, request).unwrap_or_else(|rule| {
            scene.violations.push(format!("{} {path}: {rule}", request.method));
            refusal(400, 50035, "Invalid Form Body")
        })
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        self.control.pop_front().or_else(|| {
            let written = self.written.as_mut()?;
            let event = self.events.get(*written)?.clone();
            *written += 1;
            self.carried = self.carried.max(*written);
            Some(Frame::Json(event))
        })
    }

    fn login_prompt(&self, scene: &Scene) -> Option<Value> {
        let interval = scene.heartbeat.map_or(41_250, |interval| interval.as_millis());
        Some(json!({"op": 10, "d": {"heartbeat_interval": interval}}))
    }

    fn socket_opened(&mut self, _: &mut Scene) {
        self.control.clear();
        self.written = None;
    }

    fn socket_heard(&mut self, scene: &mut Scene, frame: &Value) {
        let token = string(&frame["d"]["token"]);
        match frame["op"].as_u64() {
            Some(1) => self.control.push_back(Frame::Json(json!({"op": 11}))),
            Some(2 | 6) if !scene.admits(token.trim_start_matches("Bot "), TOKEN) => {
                self.control.push_back(Frame::Close(4004));
            }
            Some(2) => self.identify(scene, frame["d"]["intents"].as_u64().unwrap_or(0)),
            Some(6) => self.resume(scene, &frame["d"]),
            Some(3) => {}
            op => scene.violations.push(format!("gateway: unknown op {op:?}")),
        }
    }
}

fn register(scene: &mut Scene, commands: &Value) -> Result<Value, String> {
    let described = |command: &Value| (1..=100).contains(&string(&command["description"]).chars().count());
    require(items(commands).iter().all(described), "a description is not 1 to 100 characters")?;
    scene.menu = items(commands).iter().map(|command| string(&command["name"])).collect();
    let ids = json!({"id": "1", "application_id": BOT, "version": "1", "type": 1});
    Ok(items(commands).iter().map(|command| merged(ids.clone(), command)).collect())
}

/// The messages just before or just after the given one, newest first.
fn history(scene: &Scene, channel: &str, args: &Value) -> Result<Value, String> {
    let (after, limit) =
        (string(&args["after"]).parse().unwrap_or(0), string(&args["limit"]).parse().unwrap_or(50));
    require((1..=100).contains(&limit), "the limit is not 1 to 100")?;
    if let Ok(before) = string(&args["before"]).parse::<u64>() {
        let earlier = scene.messages.range(..before).rev().map(|(_, message)| message);
        let page = earlier.filter(|message| message.chat.id == channel).take(limit);
        return Ok(page.map(|message| object(scene, message)).collect());
    }
    let later = scene.messages.range(after + 1..).map(|(_, message)| message);
    let page: Vec<_> = later.filter(|message| message.chat.id == channel).take(limit).collect();
    Ok(page.into_iter().rev().map(|message| object(scene, message)).collect())
}

fn change(scene: &mut Scene, chat: &Chat, id: Option<u64>, request: &Request) -> Result<Reply, String> {
    let Some(old) = id.and_then(|id| scene.own(chat, id)).cloned() else {
        return Ok(refusal(404, 10008, "Unknown Message"));
    };
    if request.method == "DELETE" {
        scene.messages.remove(&old.id);
        return Ok(Reply::NoContent);
    }
    let mut content = content(&request.args, None)?;
    // What an edit leaves out stays as it was.
    content.link_previews &= request.args.get("flags").is_some();
    if request.args.get("components").is_none() {
        content.buttons = old.buttons;
    }
    scene.rewrite(old.id, content);
    Ok(Reply::Json(200, object(scene, &scene.messages[&old.id])))
}

fn content(args: &Value, file: Option<super::File>) -> Result<Message, String> {
    let markup = string(&args["content"]);
    require(markup.chars().count() <= 2000, "the content is over 2000 characters")?;
    require(!markup.trim().is_empty() || file.is_some(), "the message is empty")?;
    require(file.as_ref().is_none_or(|file| file.bytes.len() <= 10 << 20), "the file is over 10 MiB")?;
    let disarmed =
        args["allowed_mentions"].is_object() && items(&args["allowed_mentions"]["parse"]).is_empty();
    require(
        disarmed || !["@everyone", "@here", "<@&"].iter().any(|ping| markup.contains(ping)),
        "a mass ping",
    )?;
    let keys = items(&args["components"]).iter().flat_map(|row| items(&row["components"]));
    let buttons: Vec<_> = keys.map(|key| (string(&key["label"]), string(&key["custom_id"]))).collect();
    require(buttons.iter().all(|(_, id)| (1..=100).contains(&id.len())), "a custom_id is not 1 to 100 long")?;
    let link_previews = args["flags"].as_u64().unwrap_or(0) & SUPPRESS_EMBEDS == 0;
    Ok(Message {
        text: markup::read_markdown(&markup),
        markup,
        file,
        buttons,
        link_previews,
        ..Message::default()
    })
}

fn chat(id: &str) -> Chat {
    Chat { id: id.into(), thread: None, group: !id.starts_with(DIRECT) }
}

fn channel(id: &str) -> Value {
    let n = number(id);
    let room = json!({"id": id, "type": 0, "guild_id": GUILD, "name": "room", "position": 0});
    match &id[..2] {
        DIRECT => {
            json!({"id": id, "type": 1, "recipients": [person(Some(&format!("{USER}{n:017}")), false)]})
        }
        THREAD => merged(room, &json!({"type": 11, "parent_id": format!("{ROOM}{n:017}")})),
        _ => room,
    }
}

fn person(user: Option<&str>, bot: bool) -> Value {
    let Some(id) = user else { return json!({"id": BOT, "username": "loopback_bot", "bot": true}) };
    let n = number(id);
    json!({"id": id, "username": format!("user{n}"), "global_name": format!("Nick{n}"), "bot": bot})
}

fn member() -> Value {
    json!({"roles": [], "joined_at": SOME_DAY, "deaf": false, "mute": false, "flags": 0})
}

fn object(scene: &Scene, message: &Message) -> Value {
    let id = message.id.to_string();
    let mut object = json!({
        "id": id, "type": 0, "channel_id": message.chat.id, "content": message.text,
        "author": person(message.author.as_deref(), message.from_another_bot),
        "timestamp": jiff::Timestamp::now().to_string(), "tts": false, "pinned": false, "mention_everyone": false,
        "mentions": [], "mention_roles": [], "embeds": [], "attachments": [],
    });
    if message.mention {
        object["content"] = json!(format!("<@{BOT}> {}", message.text));
        object["mentions"] = json!([person(None, false)]);
    }
    if let Some(file) = &message.file {
        let url = format!("{}/attachments/{id}?ex=7fffffff&hm=0", scene.url);
        object["attachments"] = json!([{
            "id": id, "filename": file.name, "size": file.bytes.len(), "content_type": file.mime,
            "url": url, "proxy_url": url,
        }]);
        if file.mime == "audio/ogg" {
            object["flags"] = json!(1 << 13);
            object["attachments"][0]["duration_secs"] = json!(1.0);
        }
    }
    if let Some(quoted) = message.reply_to {
        object["type"] = json!(19);
        object["message_reference"] =
            json!({"message_id": quoted.to_string(), "channel_id": message.chat.id});
        object["referenced_message"] =
            json!(scene.messages.get(&quoted).map(|quoted| self::object(scene, quoted)));
    }
    merged(object, &message.extra)
}

fn socket_url(scene: &Scene) -> String {
    scene.url.replacen("http", "ws", 1)
}

fn refusal(status: u16, code: u32, message: &str) -> Reply {
    Reply::Json(status, json!({"code": code, "message": message}))
}
