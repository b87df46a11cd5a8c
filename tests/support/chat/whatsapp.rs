//! Meta's Cloud API for one business number. A message's `extra` is laid over its object in the webhook.

use std::collections::{HashMap, VecDeque};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::scene::{items, merged, number, require, string};
use super::webhook::{hmac, seconds_now};
use super::{Chat, Fault, File, Frame, Message, Reply, Request, Scene, StandIn, Wire};

const TOKEN: &str = "EAAloopbackAccessToken";
const APP_SECRET: &str = "app-secret-for-loopback";
const NUMBER_ID: &str = "100200300";

pub(super) const STAND_IN: StandIn = StandIn {
    wire: || Box::<WhatsApp>::default(),
    tokens: &[("access_token", TOKEN), ("app_secret", APP_SECRET), ("verify_token", "verify+me&loopback")],
    other_secrets: &[],
    settings: |url| json!({"base_url": url, "phone_number_id": NUMBER_ID}),
    clock: || 700_000,
};

#[derive(Default)]
struct WhatsApp {
    webhooks: VecDeque<Value>,
    delayed_statuses: Vec<Value>,
    unacknowledged: usize,
    uploads: HashMap<String, File>,
}

impl WhatsApp {
    /// The update comes second in its batch, behind one that is of no interest.
    fn queue(&mut self, update: Value) {
        let update = merged(update, &json!({"metadata": {"phone_number_id": NUMBER_ID}}));
        let entries = [("account_alerts", json!({})), ("messages", update)]
            .map(|(field, value)| json!({"changes": [{"field": field, "value": value}]}));
        self.unacknowledged += 1;
        self.webhooks.push_back(json!({"object": "whatsapp_business_account", "entry": entries}));
    }

    fn hear(&mut self, id: u64, user: &str, kind: &str, content: Value, extra: &Value) {
        let n = number(user);
        let scoped_id = format!("US.{n:012}");
        let message = json!({
            "id": format!("wamid.{id}"), "from": user, "from_user_id": scoped_id,
            "timestamp": seconds_now().to_string(), "type": kind, kind: content,
        });
        let profile = json!({"name": format!("Nick{n}"), "username": format!("user{n}")});
        let contact = json!({"wa_id": user, "user_id": scoped_id, "profile": profile});
        self.queue(json!({"contacts": [contact], "messages": [merged(message, extra)]}));
    }

    fn send(&mut self, scene: &mut Scene, args: &Value) -> Result<Reply, String> {
        let to =
            args["to"].as_str().map(|to| to.strip_prefix('+').ok_or("`to` lacks its plus")).transpose()?;
        let id =
            to.or(args["recipient"].as_str().filter(|id| id.starts_with("US."))).ok_or("no recipient")?;
        // As on a test number, whose list has these numbers without their extra digit.
        if id.starts_with("521") || id.starts_with("549") {
            return Ok(error(400, 131_030, "Recipient phone number not in allowed list"));
        }
        let (chat, post) = (Chat { id: id.into(), ..Chat::default() }, self.read_message(args)?);
        let fault = scene.fault(&chat);
        match fault {
            Some(Fault::RateLimit) => return Ok(error(400, 130_429, "Rate limit hit")),
            Some(Fault::ServerError) => return Ok(error(500, 131_000, "Something went wrong")),
            Some(Fault::HangUp) => return Ok(Reply::HangUp),
            _ => {}
        }
        let failure = match fault {
            Some(Fault::Blocked) => Some((131_026, "Message undeliverable")),
            _ => scene.reply_tokens_expired.then_some((131_047, "Re-engagement message")),
        };
        let (number, outcome) = match failure {
            Some((code, title)) => {
                (scene.next_id(), json!({"status": "failed", "errors": [{"code": code, "title": title}]}))
            }
            None => (scene.post(chat, post), json!({"status": "delivered"})),
        };
        let message_id = format!("wamid.{number}");
        let status = json!({"id": message_id, "recipient_id": id, "biz_opaque_callback_data": args["biz_opaque_callback_data"]});
        let update = json!({"statuses": [merged(status, &outcome)]});
        if scene.statuses_delayed {
            self.delayed_statuses.push(update)
        } else {
            self.queue(update)
        }
        let answer = json!({"messages": [{"id": message_id}]});
        Ok(if fault == Some(Fault::AnswerLost) { Reply::HangUp } else { Reply::Json(200, answer) })
    }

    fn read_message(&self, args: &Value) -> Result<Message, String> {
        let kind = string(&args["type"]);
        let (content, mut post) = (&args[&kind], Message::default());
        let choice = |each: &Value| (string(&each["title"]), string(&each["id"]));
        let (text, limit) = match (kind.as_str(), content["type"].as_str()) {
            ("text", _) => (&content["body"], 4096),
            ("interactive", Some("button")) => {
                post.buttons =
                    items(&content["action"]["buttons"]).iter().map(|each| choice(&each["reply"])).collect();
                (&content["body"]["text"], 1024)
            }
            ("interactive", Some("list")) => {
                post.buttons = items(&content["action"]["sections"][0]["rows"]).iter().map(choice).collect();
                post.extra = json!("list_reply");
                (&content["body"]["text"], 4096)
            }
            ("document" | "image" | "audio", _) => {
                require(kind != "audio" || content["caption"].is_null(), "audio with a caption")?;
                post.extra = json!({"is_photo": kind == "image", "is_voice": content["voice"]});
                let file = self.uploads.get(&string(&content["id"])).ok_or("no such media id")?;
                post.file = Some(File { name: string(&content["filename"]), ..file.clone() });
                (&content["caption"], 1024)
            }
            _ => return Err(format!("a message of the type {kind}")),
        };
        (post.markup, post.link_previews) = (string(text), content["preview_url"] == true);
        require(post.markup.encode_utf16().count() <= limit, "a text that is too long")?;
        require(!post.markup.is_empty() || post.file.is_some(), "an empty text")?;
        Ok(Message { text: as_shown(&post.markup), ..post })
    }

    fn upload(&mut self, scene: &mut Scene, request: &Request) -> Result<Reply, String> {
        let (id, mime) = (scene.next_id().to_string(), string(&request.args["type"]));
        require(
            ["text/plain", "application/pdf", "image/png", "audio/ogg"].contains(&mime.as_str()),
            "an unsupported type",
        )?;
        self.uploads.insert(id.clone(), File { mime, ..request.file.clone().ok_or("no file")? });
        Ok(Reply::Json(200, json!({"id": id})))
    }
}

impl Wire for WhatsApp {
    fn user(&self, n: u64) -> String {
        format!("15550{n:06}")
    }

    fn direct(&self, n: u64) -> Chat {
        Chat { id: self.user(n), ..Chat::default() }
    }

    /// Ogg audio stands for a voice note.
    fn announce(&mut self, _: &Scene, message: &Message) {
        let (kind, content) = match &message.file {
            None => ("text", json!({"body": message.text})),
            Some(file) => {
                let (kind, fields) = match file.mime.as_str() {
                    "audio/ogg" => ("audio", json!({"voice": true})),
                    "image/jpeg" => ("image", json!({"caption": message.text})),
                    _ => ("document", json!({"caption": message.text, "filename": file.name})),
                };
                (kind, merged(json!({"id": message.id.to_string(), "mime_type": file.mime}), &fields))
            }
        };
        self.hear(message.id, message.author.as_ref().unwrap(), kind, content, &message.extra);
    }

    fn press(&mut self, scene: &mut Scene, user: &str, post: &Message, payload: &str) {
        let kind = post.extra.as_str().unwrap_or("button_reply");
        self.hear(
            scene.next_id(),
            user,
            "interactive",
            json!({"type": kind, kind: {"id": payload}}),
            &Value::Null,
        );
    }

    fn unacknowledged(&self) -> usize {
        self.unacknowledged
    }

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply {
        if !scene.admits(&request.authorization, &format!("Bearer {TOKEN}")) {
            return error(401, 190, &format!("Malformed access token {}", request.authorization));
        }
        let (path, args): (Vec<_>, _) = (request.path.split('/').skip(1).collect(), &request.args);
        let reply = match path[..] {
            ["files", id] => Ok(Reply::Download(scene.download(id))),
            [_, NUMBER_ID] => {
                scene.connected = true;
                Ok(Reply::Json(
                    200,
                    json!({"verified_name": "loopback_bot", "display_phone_number": "+1 555-0199"}),
                ))
            }
            [_, id] => Ok(describe_media(scene, id).unwrap_or_else(|| error(400, 100, "No such object"))),
            _ if args["messaging_product"] != "whatsapp" => Err("messaging_product is missing".into()),
            [_, NUMBER_ID, "media"] => self.upload(scene, request),
            [_, NUMBER_ID, "messages"] if args["status"] == "read" => show_typing(scene, args),
            [_, NUMBER_ID, "messages"] => self.send(scene, args),
            _ => Err(format!("no route {}", request.path)),
        };
        reply.unwrap_or_else(|rule| {
            scene.violations.push(rule);
            error(400, 100, "Invalid parameter")
        })
    }

    fn outgoing(&mut self, scene: &Scene) -> Option<Frame> {
        if !scene.statuses_delayed {
            // Meta promises no order, so the newest comes first.
            std::mem::take(&mut self.delayed_statuses)
                .into_iter()
                .rev()
                .for_each(|update| self.queue(update));
        }
        let body = self.webhooks.pop_front()?.to_string().into_bytes();
        let hex: String = hmac(APP_SECRET, &body).iter().map(|byte| format!("{byte:02x}")).collect();
        Some(Frame::Webhook { signature: ("x-hub-signature-256", format!("sha256={hex}")), body })
    }

    fn webhook_acknowledged(&mut self) {
        self.unacknowledged -= 1;
    }
}

fn error(status: u16, code: u64, message: &str) -> Reply {
    Reply::Json(status, json!({"error": {"code": code, "message": message}}))
}

fn describe_media(scene: &Scene, id: &str) -> Option<Reply> {
    let size = scene.messages.get(&id.parse().ok()?)?.file.as_ref()?.bytes.len();
    Some(Reply::Json(200, json!({"url": format!("{}/files/{id}", scene.url), "file_size": size.to_string()})))
}

/// A press is not among the scene's messages, so typing after one shows nowhere.
fn show_typing(scene: &mut Scene, args: &Value) -> Result<Reply, String> {
    let id = args["message_id"].as_str().and_then(|id| id.strip_prefix("wamid.")?.parse().ok());
    let chat =
        scene.messages.get(&id.ok_or("no message to mark as read")?).map(|message| message.chat.clone());
    scene.typing.extend(chat);
    Ok(Reply::Json(200, json!({"success": true})))
}

fn as_shown(markup: &str) -> String {
    static MARKS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"```\n?((?s).*?)\n?```|`([^`\n]+)`|\*([^*\n]+)\*").unwrap());
    MARKS.replace_all(markup, "$1$2$3").into_owned()
}
