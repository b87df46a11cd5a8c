//! DingTalk's Stream mode, session webhooks, robot API and cards, for one internal app.
//!
//! The real service loses a message that is sent while no socket is open. Here it waits, so that a test need not
//! time its messages, but no scenario that needs a backlog runs on this stand-in.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::offers::Offers;
use super::scene::{items, merged, number, require, string};
use super::{Chat, Fault, Frame, Message, Reply, Request, Scene, StandIn, Wire, markup};

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<DingTalk>::default(),
    tokens: &[("client_secret", SECRET)],
    other_secrets: &[TICKET, TOKEN],
    settings: |url| json!({"base_url": url, "client_id": CLIENT}),
    clock: || 100,
};

const CLIENT: &str = "ding_loopback_bot";
const SECRET: &str = "dingtalk-secret-for-loopback";
const TOKEN: &str = "dingtalk-token-for-loopback";
const TICKET: &str = "dingtalk-ticket-for-loopback";

#[derive(Default)]
struct DingTalk {
    offers: Offers,
    /// Each file with the type that it was uploaded as.
    uploads: Vec<(String, Vec<u8>)>,
    /// The post of each card.
    cards: HashMap<String, u64>,
}

impl DingTalk {
    /// The session is the id of the message that brought the webhook.
    fn webhook(scene: &mut Scene, session: &str, args: &Value) -> Result<Reply, String> {
        let failure = |code: u32| Ok(Reply::Json(200, json!({"errcode": code, "errmsg": "refused"})));
        let Some(origin) = session.parse().ok().and_then(|id| scene.messages.get(&id)) else {
            return failure(300_001);
        };
        // These faults hold for the API as well, which uses them up.
        match scene.faults.front() {
            Some(Fault::RateLimit) => return failure(130_101),
            Some(Fault::Blocked) => return failure(400_102),
            _ => require(args["at"].is_null(), "a ping")?,
        }
        let chat = origin.chat.clone();
        Ok(post(scene, chat, markdown(&args["markdown"])?, json!({"errcode": 0})))
    }

    fn call(&mut self, scene: &mut Scene, request: &Request) -> Result<Reply, String> {
        let args = &request.args;
        let result = match request.path.trim_start_matches("/v1.0/") {
            "/media/upload" => {
                let (kind, bytes) = (string(&args["type"]), request.file.clone().ok_or("no file")?.bytes);
                if kind == "image" && !bytes.starts_with(b"\x89PNG") {
                    return Ok(Reply::Json(200, json!({"errcode": 40_005})));
                }
                self.uploads.push((kind, bytes));
                json!({"errcode": 0, "media_id": (self.uploads.len() - 1).to_string()})
            }
            "robot/messageFiles/download" => {
                json!({"downloadUrl": format!("{}/files/{}", scene.url, string(&args["downloadCode"]))})
            }
            route @ ("robot/oToMessages/batchSend" | "robot/groupMessages/send") => {
                require(args["robotCode"] == CLIENT, "the wrong robot code")?;
                let is_group = route.contains("group");
                let chat = self.chat(&string(if is_group {
                    &args["openConversationId"]
                } else {
                    &args["userIds"][0]
                }));
                require(chat.group == is_group, "the wrong route for this chat")?;
                let fields: Value =
                    string(&args["msgParam"]).parse().map_err(|_| "msgParam is not JSON text")?;
                let content = match string(&args["msgKey"]).as_str() {
                    "sampleFile" => self.media("file", &fields["mediaId"], &fields)?,
                    "sampleImageMsg" => self.media("image", &fields["photoURL"], &fields)?,
                    "sampleAudio" => self.media("voice", &fields["mediaId"], &fields)?,
                    _ => markdown(&fields)?,
                };
                return Ok(post(scene, chat, content, json!({"processQueryKey": "key"})));
            }
            "card/instances/createAndDeliver" if scene.refuse_cards => {
                return Ok(refusal(403, "Forbidden.AccessDenied.AccessTokenPermissionDenied"));
            }
            "card/instances/createAndDeliver" => {
                require(args["callbackType"] == "STREAM", "the card cannot call back")?;
                let chat = self.chat(string(&args["openSpaceId"]).rsplit('.').next().unwrap());
                let reply = post(scene, chat.clone(), card(args)?, json!({"success": true}));
                self.cards.extend(
                    scene.posts(&chat).next_back().map(|post| (string(&args["outTrackId"]), post.id)),
                );
                return Ok(reply);
            }
            "card/instances" => {
                scene.rewrite(
                    *self.cards.get(&string(&args["outTrackId"])).ok_or("no such card")?,
                    card(args)?,
                );
                json!({"success": true})
            }
            _ => return Err("the stand-in lacks this call".into()),
        };
        Ok(Reply::Json(200, result))
    }

    fn media(&self, kind: &str, id: &Value, fields: &Value) -> Result<Message, String> {
        let (uploaded_as, bytes) = &self.uploads[string(id).parse::<usize>().map_err(|_| "no media id")?];
        require(uploaded_as == kind, "the upload has another type")?;
        let file = Some(super::File::new(&string(&fields["fileName"]), "", bytes.clone()));
        let extra =
            json!({"is_photo": kind == "image", "is_voice": kind == "voice", "millis": fields["duration"]});
        Ok(Message { file, extra, ..Message::default() })
    }

    /// The API names a direct chat by the person's staff id.
    fn chat(&self, id: &str) -> Chat {
        if id.starts_with("cid") {
            Chat { id: id.into(), thread: None, group: true }
        } else {
            self.direct(number(id))
        }
    }
}

impl Wire for DingTalk {
    fn user(&self, n: u64) -> String {
        format!("09{n:010}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: format!("cid/direct+{n}="), ..Chat::default() }
    }

    fn group(&self, n: u64) -> Chat {
        self.chat(&format!("cid/group+{n}=="))
    }

    fn announce(&mut self, scene: &Scene, message: &Message) {
        if let Some((file, text)) = message.split_at_document() {
            self.announce(scene, &Message { extra: json!({"msgId": format!("file{}", file.id)}), ..file });
            return self.announce(scene, &text);
        }
        if message.from_another_bot || !message.edits.is_empty() || message.chat.group && !message.mention {
            return;
        }
        let (code, mention) = (message.id.to_string(), if message.mention { " " } else { "" });
        let body = match &message.file {
            None => json!({"msgtype": "text", "text": {"content": format!("{mention}{}", message.text)}}),
            Some(file) if file.mime.starts_with("image/") => {
                let name = message.mention.then(|| json!({"text": "@loopback_bot"}));
                let parts = [json!({"text": message.text}), json!({"type": "picture", "downloadCode": code})];
                json!({"msgtype": "richText", "content": {"richText": name.into_iter().chain(parts).collect::<Vec<_>>()}})
            }
            Some(file) if file.mime.starts_with("audio/") => {
                json!({"msgtype": "audio", "content": {"downloadCode": code}})
            }
            Some(file) => {
                json!({"msgtype": "file", "content": {"downloadCode": code, "fileName": file.name}})
            }
        };
        let author = message.author.as_deref().unwrap();
        let event = json!({
            "msgId": format!("msg{code}=="), "conversationId": message.chat.id,
            "conversationType": if message.chat.group { "2" } else { "1" },
            "senderStaffId": author, "senderNick": format!("Nick{}", number(author)),
            "sessionWebhook": format!("{}/session/{code}", scene.url),
            "sessionWebhookExpiredTime": jiff::Timestamp::now().as_millisecond() + 5_400_000,
        });
        self.offers.add(merged(merged(event, &body), &message.extra), false);
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let (card, _) = self.cards.iter().find(|(_, id)| **id == post.id).unwrap();
        let content = json!({"cardPrivateData": {"actionIds": [payload]}}).to_string();
        scene.spinners += 1;
        self.offers.add(json!({"outTrackId": card, "userId": user, "content": content}), true);
    }

    fn unacknowledged(&self) -> usize {
        self.offers.count()
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        let (args, path) = (&request.args, request.path.as_str());
        let token = format!("{TOKEN}{}", scene.access_token_number);
        let has_token =
            request.headers.get("x-acs-dingtalk-access-token").is_some_and(|given| *given == token);
        let mut log_in = |id: &str, secret: &str, answer: Value| {
            let is_admitted = scene.admits(&string(&args[secret]), SECRET) && args[id] == CLIENT;
            if is_admitted { Reply::Json(200, answer) } else { refusal(401, "authFailed") }
        };
        let result = match path {
            "/v1.0/oauth2/accessToken" => {
                Ok(log_in("appKey", "appSecret", json!({"accessToken": token, "expireIn": 7200})))
            }
            "/v1.0/gateway/connections/open" => Ok(match log_in("clientId", "clientSecret", json!({})) {
                Reply::Json(200, _) => Reply::Json(
                    200,
                    json!({"endpoint": scene.url.replacen("http", "ws", 1) + "/connect", "ticket": TICKET}),
                ),
                refused => refused,
            }),
            _ if path.starts_with("/files/") => Ok(Reply::Download(scene.download(path))),
            _ if path.starts_with("/session/") => {
                Self::webhook(scene, path.trim_start_matches("/session/"), args)
            }
            "/media/upload" if args["access_token"] != token => {
                Ok(Reply::Json(200, json!({"errcode": 40_014})))
            }
            _ if path.starts_with("/v1.0") && !has_token => Ok(refusal(400, "InvalidAuthentication")),
            _ => {
                scene.metered_calls += 1;
                self.call(scene, request)
            }
        };
        result.unwrap_or_else(|rule| {
            scene.violations.push(format!("{path}: {rule}"));
            refusal(400, "invalidParameter")
        })
    }

    fn outgoing(&mut self, _: &Scene) -> Option<Frame> {
        let (id, event, is_press) = self.offers.next()?;
        let topic = if is_press { "/v1.0/card/instances/callback" } else { "/v1.0/im/bot/messages/get" };
        let headers = json!({"topic": topic, "messageId": id});
        Some(Frame::Json(json!({"type": "CALLBACK", "headers": headers, "data": event.to_string()})))
    }

    fn socket_opened(&mut self, scene: &mut Scene) {
        scene.connected = true;
        self.offers.repeat_now();
    }

    fn socket_heard(&mut self, scene: &mut Scene, frame: &Value) {
        match string(&frame["headers"]["messageId"]).as_str() {
            _ if frame["code"] != 200 => scene.violations.push("a frame is no acknowledgement".into()),
            "ping" if !string(&frame["data"]).contains("opaque") => {
                scene.violations.push("a pong lacks its data".into())
            }
            id => self.offers.acknowledge(scene, id),
        }
    }
}

fn post(scene: &mut Scene, chat: Chat, content: Message, receipt: Value) -> Reply {
    match scene.fault(&chat) {
        Some(Fault::RateLimit) => refusal(400, "send.too.fast"),
        Some(Fault::Blocked) => refusal(400, "bot.forbidden.sendMessage"),
        Some(Fault::ServerError) => Reply::BadGateway,
        Some(Fault::HangUp) => Reply::HangUp,
        fault => {
            scene.post(chat, content);
            if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { Reply::Json(200, receipt) }
        }
    }
}

fn markdown(fields: &Value) -> Result<Message, String> {
    require(fields.to_string().len() <= 15_000, "the message is over 15,000 bytes")?;
    require(!string(&fields["title"]).is_empty(), "the title is missing")?;
    Ok(shown(string(&fields["text"])))
}

fn card(args: &Value) -> Result<Message, String> {
    let fields = &args["cardData"]["cardParamMap"];
    let layout: Value =
        string(&fields["sys_full_json_obj"]).parse().map_err(|_| "the layout is not JSON text")?;
    let buttons =
        items(&layout["msgButtons"]).iter().map(|button| (string(&button["text"]), string(&button["id"])));
    Ok(Message { buttons: buttons.collect(), ..shown(string(&fields["markdown"])) })
}

fn shown(markup: String) -> Message {
    Message { text: markup::read_markdown(&markup).replace("  \n", "\n"), markup, ..Message::default() }
}

fn refusal(status: u16, code: &str) -> Reply {
    Reply::Json(status, json!({"code": code, "message": "refused"}))
}
