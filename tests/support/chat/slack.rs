//! Slack's Web API and Socket Mode, for one app in one workspace.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::scene::{items, merged, number, require, string};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire, base_url, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<Slack>::default(),
    tokens: &[("bot_token", BOT_TOKEN), ("app_token", APP_TOKEN)],
    other_secrets: &[TICKET],
    settings: base_url,
    clock,
};

const BOT_TOKEN: &str = "xoxb-slack-secret-for-loopback";
const APP_TOKEN: &str = "xapp-1-slack-secret-for-loopback";
const TICKET: &str = "socket-ticket-for-loopback";
const BOT_USER: &str = "UBOT0000000";
const BOT: &str = "B0000000001";
const TEAM: &str = "T0000000001";
const APP: &str = "A0000000001";
const RETRY_AFTER: Duration = Duration::from_secs(3);

fn clock() -> u64 {
    jiff::Timestamp::now().as_microsecond().unsigned_abs()
}

#[derive(Default)]
struct Slack {
    greeted: bool,
    /// Those not yet acknowledged, with the time of the last attempt on this socket.
    envelopes: BTreeMap<u64, (Value, Option<Instant>)>,
    last_envelope: u64,
    uploads: HashMap<String, File>,
}

impl Slack {
    fn enclose(&mut self, kind: &str, payload: Value) {
        self.last_envelope += 1;
        let id = self.last_envelope.to_string();
        let envelope =
            json!({"envelope_id": id, "type": kind, "accepts_response_payload": false, "payload": payload});
        self.envelopes.insert(self.last_envelope, (envelope, None));
    }

    fn emit(&mut self, event: Value) {
        let payload = json!({
            "type": "event_callback", "team_id": TEAM, "api_app_id": APP, "event": event,
            "event_id": format!("Ev{}", self.last_envelope), "event_time": clock() / 1_000_000,
        });
        self.enclose("events_api", payload);
    }

    fn call(&mut self, scene: &mut Scene, method: &str, args: &Value) -> Result<Reply, String> {
        let result = match method {
            "apps.connections.open" => {
                json!({"url": format!("{}/link/?ticket={TICKET}", scene.url.replacen("http", "ws", 1))})
            }
            "auth.test" => json!({
                "url": format!("{}/", scene.url), "team": "Team", "team_id": TEAM, "user": "loopback_bot",
                "user_id": BOT_USER, "bot_id": BOT,
            }),
            "users.info" if scene.failing_look_up == Some(string(&args["user"])) => {
                return Ok(refusal("internal_error"));
            }
            "users.info" => {
                let id = string(&args["user"]);
                let (name, nick) = (format!("user{}", number(&id)), format!("Nick{}", number(&id)));
                let profile = json!({"display_name": nick, "real_name": nick});
                // The stand-in's ids begin with W for guests from another workspace.
                let team = if id.starts_with('W') { "T0000000002" } else { TEAM };
                json!({"user": {"id": id, "team_id": team, "name": name, "real_name": nick, "profile": profile}})
            }
            "chat.postMessage" => {
                return Ok(self.post(scene, target(args, "channel")?, content(args)?, args));
            }
            "conversations.replies" => {
                scene.thread_reads += 1;
                replies(scene, args)?
            }
            "reactions.add" => {
                let id = find(scene, &args["timestamp"]).ok_or("no such message")?.id;
                if !scene.react(id) {
                    return Ok(refusal("missing_scope"));
                }
                json!({})
            }
            "files.info" => {
                let Some(holder) = find(scene, &args["file"]) else { return Ok(refusal("file_not_found")) };
                json!({"file": object(scene, holder)["files"][0]})
            }
            "chat.update" if scene.refused_edits.is_some() => {
                scene.refused_edits = scene.refused_edits.map(|count| count + 1);
                return Ok(Reply::WithHeaders(
                    429,
                    vec![("retry-after", "3600".into())],
                    json!({"ok": false}),
                ));
            }
            "chat.update" | "chat.delete" => return change(scene, method, args),
            "assistant.threads.setStatus" => {
                require(args["thread_ts"].is_string(), "a status needs a thread")?;
                let chat = target(args, "channel_id")?;
                scene.typing.retain(|other| *other != chat);
                scene.typing.extend((args["status"] != "").then_some(chat));
                json!({})
            }
            "files.getUploadURLExternal" => {
                require(string(&args["length"]).parse::<u64>().is_ok_and(|length| length > 0), "no length")?;
                let id = format!("F{}", scene.next_id());
                self.uploads.insert(id.clone(), File::new(&string(&args["filename"]), "", []));
                json!({"upload_url": format!("{}/upload/{id}", scene.url), "file_id": id})
            }
            "files.completeUploadExternal" => {
                let file = self.uploads.remove(&string(&list(&args["files"])[0]["id"]));
                require(file.as_ref().is_some_and(|file| !file.bytes.is_empty()), "nothing was uploaded")?;
                let caption = args.get("initial_comment").map(|text| content(&json!({"text": text})));
                let caption = caption.transpose()?.unwrap_or_default();
                return Ok(self.post(scene, target(args, "channel_id")?, Message { file, ..caption }, args));
            }
            _ => return Err("the stand-in lacks this method".into()),
        };
        Ok(success(&result))
    }

    fn post(&mut self, scene: &mut Scene, chat: Chat, content: Message, args: &Value) -> Reply {
        match scene.fault(&chat) {
            Some(Fault::RateLimit) => Reply::RateLimited(json!({"ok": false, "error": "ratelimited"})),
            Some(Fault::ServerError) => Reply::BadGateway,
            Some(Fault::HangUp) => Reply::HangUp,
            Some(Fault::Blocked) => refusal("channel_not_found"),
            Some(Fault::BadMarkup) if args["mrkdwn"] != false => refusal("invalid_blocks"),
            fault => {
                let id = scene.post(chat, content);
                // A bot hears itself.
                self.announce(scene, &scene.messages[&id]);
                if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { receipt(scene, id) }
            }
        }
    }
}

impl Wire for Slack {
    fn user(&self, n: u64) -> String {
        format!("U{n:010}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: format!("D{n:010}"), thread: None, group: false }
    }

    fn group(&self, n: u64) -> Chat {
        Chat { id: format!("C{n:010}"), thread: None, group: true }
    }

    fn thread(&self, group: &Chat, n: u64) -> Chat {
        Chat { thread: Some(ts(1_700_000_000_000_000 + n)), ..group.clone() }
    }

    fn thread_on(&mut self, message: &Message) -> Chat {
        Chat { thread: Some(ts(message.id)), ..message.chat.clone() }
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        let kind = if message.chat.group { "channel" } else { "im" };
        let place = json!({"channel": message.chat.id, "channel_type": kind, "event_ts": ts(message.id)});
        let object = object(scene, message);
        if !message.edits.is_empty() {
            let change = json!({"type": "message", "subtype": "message_changed", "ts": ts(clock()), "message": object});
            return self.emit(merged(change, &place));
        }
        let mut events = vec![merged(object, &place)];
        // A mention in a channel comes twice, in either order.
        if message.mention && message.chat.group {
            let twin = merged(
                events[0].clone(),
                &json!({"type": "app_mention", "subtype": null, "channel_type": null}),
            );
            events.insert(usize::from(self.last_envelope.is_multiple_of(2)), twin);
        }
        events.into_iter().for_each(|event| self.emit(event));
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let (now, name) = (ts(scene.next_id()), format!("user{}", number(user)));
        let container = json!({"type": "message", "message_ts": ts(post.id), "channel_id": post.chat.id});
        let press = json!({
            "type": "block_actions", "api_app_id": APP, "team": {"id": TEAM}, "trigger_id": now,
            "user": {"id": user, "username": name, "name": name, "team_id": TEAM},
            "channel": {"id": post.chat.id, "name": if post.chat.group { "room" } else { "directmessage" }},
            "container": merged(container, &json!({"thread_ts": post.chat.thread})),
            "message": object(scene, post),
            "actions": [merged(serde_json::from_str(payload).unwrap(), &json!({"action_ts": now, "block_id": "b"}))],
        });
        scene.spinners += 1;
        self.enclose("interactive", press);
    }

    fn unacknowledged(&self) -> usize {
        self.envelopes.len()
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        if let Some(id) = request.path.strip_prefix("/upload/") {
            let (Some(file), Some(sent)) = (self.uploads.get_mut(id), &request.file) else {
                return Reply::Download(None);
            };
            file.bytes.clone_from(&sent.bytes);
            return Reply::Download(Some(b"OK".into()));
        }
        let method = request.path.strip_prefix("/api/");
        let token = if method == Some("apps.connections.open") { APP_TOKEN } else { BOT_TOKEN };
        match (method, scene.admits(request.authorization.trim_start_matches("Bearer "), token)) {
            (None, true) => Reply::Download(scene.download(&request.path)),
            (None, false) => Reply::Download(Some(b"<html>Sign in</html>".into())),
            (Some(_), false) => refusal("invalid_auth"),
            (Some(method), true) => self.call(scene, method, &request.args).unwrap_or_else(|rule| {
                scene.violations.push(format!("{method}: {rule}"));
                refusal("invalid_arguments")
            }),
        }
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        if !std::mem::replace(&mut self.greeted, true) {
            return Some(Frame::Json(json!({
                "type": "hello", "num_connections": 1, "connection_info": {"app_id": APP}, "debug_info": {"host": "a"},
            })));
        }
        let mut waiting = self.envelopes.values_mut();
        let (envelope, tried) =
            waiting.find(|(_, tried)| tried.is_none_or(|at| at.elapsed() > RETRY_AFTER))?;
        *tried = Some(Instant::now());
        Some(Frame::Json(envelope.clone()))
    }

    fn socket_opened(&mut self, scene: &mut Scene) {
        (self.greeted, scene.connected) = (false, true);
        self.envelopes.values_mut().for_each(|(_, tried)| *tried = None);
    }

    fn socket_heard(&mut self, scene: &mut Scene, frame: &Value) {
        let acknowledged =
            string(&frame["envelope_id"]).parse().ok().and_then(|id| self.envelopes.remove(&id));
        if acknowledged.is_some_and(|(envelope, _)| envelope["type"] == "interactive") {
            scene.spinners -= 1;
        }
    }
}

fn change(scene: &mut Scene, method: &str, args: &Value) -> Result<Reply, String> {
    let id = string(&args["ts"]).replace('.', "").parse().unwrap_or(0);
    if scene.own(&target(args, "channel")?, id).is_none() {
        return Ok(refusal("message_not_found"));
    }
    if method == "chat.delete" {
        scene.messages.remove(&id);
        return Ok(success(&json!({"channel": args["channel"], "ts": args["ts"]})));
    }
    require(string(&args["text"]).len() <= 4000, "the text is over 4000 bytes")?;
    scene.rewrite(id, Message { link_previews: false, ..content(args)? });
    Ok(receipt(scene, id))
}

/// A page of a thread, oldest first. Its first message is always on it, and the others come 40 at a time.
fn replies(scene: &Scene, args: &Value) -> Result<Value, String> {
    let (chat, number) =
        (target(args, "channel")?, |key: &str| string(&args[key]).replace('.', "").parse::<u64>().ok());
    let (after, before) =
        (number("cursor").or(number("oldest")).unwrap_or(0), number("latest").unwrap_or(u64::MAX));
    let is_listed = |message: &&Message| {
        let in_thread = message.chat.id == chat.id && message.chat.thread.as_deref() == args["ts"].as_str();
        in_thread && after < message.id && message.id < before
    };
    let page: Vec<_> = scene.messages.values().filter(is_listed).take(40).collect();
    let cursor = page.get(39).map(|last| last.id.to_string()).unwrap_or_default();
    let messages: Vec<_> =
        find(scene, &args["ts"]).into_iter().chain(page).map(|each| object(scene, each)).collect();
    Ok(json!({"messages": messages, "response_metadata": {"next_cursor": cursor}}))
}

/// The message with this `ts`, or with the file of this id.
fn find<'a>(scene: &'a Scene, id: &Value) -> Option<&'a Message> {
    scene.messages.get(&string(id).replace(['.', 'F'], "").parse().ok()?)
}

fn target(args: &Value, key: &str) -> Result<Chat, String> {
    let id = string(&args[key]);
    require(id.starts_with(['C', 'D']), "no such channel")?;
    Ok(Chat { group: id.starts_with('C'), thread: args["thread_ts"].as_str().map(str::to_owned), id })
}

fn content(args: &Value) -> Result<Message, String> {
    let (text, blocks) = (string(&args["text"]), list(&args["blocks"]));
    let mut message = Message { link_previews: args["unfurl_links"] != false, ..Message::default() };
    // Each piece is markup and what a reader sees of it.
    let mut pieces = Vec::new();
    require(items(&blocks).len() <= 50, "over 50 blocks")?;
    for block in items(&blocks) {
        match block["type"].as_str().unwrap_or("") {
            "section" => pieces.push(text_object(&block["text"])?),
            "context" => pieces.push(text_object(&block["elements"][0])?),
            "markdown" => {
                let markup = string(&block["text"]);
                require(markup.chars().count() <= 12_000, "a markdown block is over 12,000 characters")?;
                pieces.push((markup.clone(), markup::unescape(&markup::read_markdown(&markup))));
            }
            // A press reports the whole element, so that is the payload.
            "actions" => message.buttons.extend(
                items(&block["elements"])
                    .iter()
                    .map(|button| (string(&button["text"]["text"]), button.to_string())),
            ),
            other => return Err(format!("the stand-in cannot read a block of type {other:?}")),
        }
    }
    if items(&blocks).is_empty() {
        require((1..=4000).contains(&text.chars().count()), "the text is not 1 to 4000 characters")?;
        let read = if args["mrkdwn"] == false { markup::unescape } else { markup::read_mrkdwn };
        pieces.push((text.clone(), read(&text)));
    }
    let (markup, shown): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
    (message.markup, message.text) = (markup.join("\n"), shown.join("\n"));
    require(!text.contains("<!") && !message.markup.contains("<!"), "a mass ping")?;
    Ok(message)
}

fn text_object(object: &Value) -> Result<(String, String), String> {
    let markup = string(&object["text"]);
    require((1..=3000).contains(&markup.chars().count()), "a text object is not 1 to 3000 characters")?;
    if object["type"] == "plain_text" {
        return Ok((markup.clone(), markup::unescape(&markup)));
    }
    let bare_ping = ["@channel", "@here", "@everyone"].iter().any(|ping| markup.contains(ping));
    require(!bare_ping || object["verbatim"] == true, "a mass ping")?;
    Ok((markup.clone(), markup::read_mrkdwn(&markup)))
}

fn object(scene: &Scene, message: &Message) -> Value {
    let mention = if message.mention { format!("<@{BOT_USER}> ") } else { String::new() };
    let mut object = json!({
        "type": "message", "ts": ts(message.id), "team": TEAM, "user": message.author.as_deref().unwrap_or(BOT_USER),
        "text": mention + &markup::escape(&message.text),
    });
    if message.author.is_none() || message.from_another_bot {
        object["bot_id"] = json!(if message.from_another_bot { "B0000000002" } else { BOT });
    }
    if let Some(thread) = message.chat.thread.clone().or(message.reply_to.map(ts)) {
        object["thread_ts"] = json!(thread);
    }
    if let Some(file) = &message.file {
        let url = format!("{}/files-pri/{}", scene.url, message.id);
        object["subtype"] = json!("file_share");
        object["files"] = json!([{
            "id": format!("F{}", message.id), "name": file.name, "mimetype": file.mime, "size": file.bytes.len(),
            "url_private": url, "url_private_download": url,
        }]);
        if file.mime == "audio/ogg" {
            object["files"][0]["subtype"] = json!("slack_audio");
        }
    }
    merged(object, &message.extra)
}

fn receipt(scene: &Scene, id: u64) -> Reply {
    let post = &scene.messages[&id];
    success(&json!({"channel": post.chat.id, "ts": ts(id), "message": object(scene, post), "files": []}))
}

/// Forms carry lists as JSON text.
fn list(value: &Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| value.clone())
}

fn ts(id: u64) -> String {
    format!("{}.{:06}", id / 1_000_000, id % 1_000_000)
}

fn success(fields: &Value) -> Reply {
    Reply::Json(200, merged(json!({"ok": true}), fields))
}

fn refusal(error: &str) -> Reply {
    Reply::Json(200, json!({"ok": false, "error": error}))
}
