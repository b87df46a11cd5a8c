//! The chat platforms on loopback, as the people in a chat see them.
//!
//! [`Scene`] holds what is the same everywhere, a [`Wire`] translates for one platform, and `transport`
//! moves the bytes. A request that the real service would refuse is refused, and noted as a violation.

mod markup;
mod offers;
mod platforms;
mod scene;
mod transport;
mod webhook;

use std::sync::Arc;

pub(crate) use platforms::Ability;
use platforms::{StandIn, base_url, stand_ins};
pub(crate) use scene::{Chat, Fault, File, Message, Scene};
use serde_json::{Value, json};
pub(crate) use transport::Frame;
use transport::{Reply, Request};

use super::server::{Port, Server};
use super::wait::Watched;

stand_ins! { $
    Telegram in telegram: Backlog Buttons Captions Connection Edits Forwards Groups Threads Typing Uploads Usernames,
    Discord in discord: Backlog Buttons Captions Connection Edits Forwards Groups Threads Typing Uploads Usernames,
    Slack in slack: Backlog Buttons Captions Connection Edits Forwards Groups Threads Typing Uploads Usernames,
    WhatsApp in whatsapp: Backlog Buttons Captions Forwards Typing Uploads Webhook,
    Line in line: Backlog Buttons Groups Typing Webhook,
    Feishu in feishu: Backlog Buttons Connection Edits Forwards Groups Threads Uploads,
    DingTalk in dingtalk: Buttons Connection Edits Forwards Groups Uploads,
    Qq in qq: Backlog Buttons Captions Connection Forwards Groups Typing Uploads,
    OneBot in onebot: Connection Forwards Groups Typing Uploads,
}

impl Platform {
    pub(crate) fn with(ability: Ability) -> Vec<Self> {
        Self::ALL.iter().copied().filter(|platform| platform.has(ability)).collect()
    }

    /// A part of the path from which the stand-in serves files.
    pub(crate) fn download_path(self) -> &'static str {
        match self {
            Self::Discord => "/attachments/",
            Self::Line => "/content",
            _ => "/file",
        }
    }

    /// Whether the bot opens a WebSocket.
    pub(crate) fn has_socket(self) -> bool {
        self.has(Ability::Connection) && self != Self::Telegram
    }

    /// Each token under its key in the config.
    pub(crate) fn tokens(self) -> &'static [(&'static str, &'static str)] {
        self.stand_in().tokens
    }

    /// What must never be printed. Only the tokens' ends are given, since those survive URL encoding.
    pub(crate) fn secrets(self) -> Vec<&'static str> {
        let ends = self.tokens().iter().filter_map(|(_, token)| token.rsplit([':', '.']).next());
        ends.chain(self.stand_in().other_secrets.iter().copied()).collect()
    }
}

/// One platform's protocol, as a state machine.
trait Wire: Send {
    fn user(&self, n: u64) -> String;
    fn direct(&self, n: u64) -> Chat;
    fn group(&self, _n: u64) -> Chat {
        panic!("the scenario needs the ability Groups")
    }
    fn thread(&self, _group: &Chat, _n: u64) -> Chat {
        panic!("the scenario needs the ability Threads")
    }
    /// Opens a thread on a message.
    fn thread_on(&mut self, message: &Message) -> Chat {
        self.thread(&message.chat, message.id)
    }

    /// Queues the events that tell of a new or an edited message.
    fn announce(&mut self, scene: &Scene, message: &Message);
    fn press(&mut self, _: &mut Scene, _user: &str, _post: &Message, _payload: &str) {
        panic!("the scenario needs the ability Buttons")
    }
    /// Picks a command from the platform's menu; where there is none, types it.
    fn pick(&mut self, scene: &mut Scene, mut message: Message) {
        message.id = scene.next_id();
        self.announce(scene, &message);
        scene.keep(message);
    }
    /// Events that the platform has yet to get rid of. Discord is rid of one once a socket has carried it.
    fn unacknowledged(&self) -> usize;

    fn answer(&mut self, scene: &mut Scene, request: &Request) -> Reply;
    /// The next thing to send down the socket or the long poll, or to the webhook.
    fn outgoing(&mut self, scene: &Scene) -> Option<Frame>;
    /// The first frame on a socket that must log in before it gets events.
    fn login_prompt(&self, _: &Scene) -> Option<Value> {
        None
    }
    /// Judges the `Authorization` header of a request for a socket.
    fn admits_socket(&self, _: &mut Scene, _authorization: &str) -> bool {
        true
    }
    /// A socket has become the one that gets events.
    fn socket_opened(&mut self, _: &mut Scene) {}
    fn socket_heard(&mut self, _: &mut Scene, _frame: &Value) {}
    fn socket_heard_bytes(&mut self, _: &mut Scene, _frame: &[u8]) {}
    /// The bot has answered the latest [`Frame::Webhook`] with 200.
    fn webhook_acknowledged(&mut self) {}
}

struct Stage {
    scene: Scene,
    wire: Box<dyn Wire>,
}

pub(crate) struct Service {
    pub(crate) platform: Platform,
    stage: Arc<Watched<Stage>>,
    server: Server,
    /// Where the stand-in expects the bot's webhook, if its platform has one.
    pub(crate) webhook_port: Option<Port>,
}

impl Service {
    pub(crate) fn start(platform: Platform) -> Self {
        let StandIn { wire, clock, .. } = platform.stand_in();
        let stage = Arc::new(Watched::new(Stage { scene: Scene::new(clock), wire: wire() }));
        let server = Server::start(transport::router(stage.clone()));
        stage.lock().scene.url = server.url.clone();
        let webhook_port = platform.has(Ability::Webhook).then(Port::reserve);
        if let Some(port) = &webhook_port {
            webhook::start(Arc::downgrade(&stage), format!("{}/webhook/{}", port.url(), platform.name()));
        }
        Self { platform, stage, server, webhook_port }
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.url
    }

    /// This channel's section of the config.
    pub(crate) fn settings(&self, allow_from: &[&str]) -> Value {
        let mut settings = (self.platform.stand_in().settings)(self.url());
        (settings["enabled"], settings["allow_from"]) = (json!(true), json!(allow_from));
        for (key, token) in self.platform.tokens() {
            settings[key] = json!(token);
        }
        settings
    }

    /// The id of the person whose username is `user{n}` and whose display name is `Nick{n}`.
    pub(crate) fn user(&self, n: u64) -> String {
        self.stage.lock().wire.user(n)
    }

    pub(crate) fn direct(&self, user: &str) -> Chat {
        self.stage.lock().wire.direct(scene::number(user))
    }

    pub(crate) fn group(&self, n: u64) -> Chat {
        self.stage.lock().wire.group(n)
    }

    /// A thread, or on Telegram a topic.
    pub(crate) fn thread(&self, group: &Chat, n: u64) -> Chat {
        self.stage.lock().wire.thread(group, n)
    }

    pub(crate) fn thread_on(&self, message: u64) -> Chat {
        self.stage.update(|Stage { scene, wire }| wire.thread_on(&scene.messages[&message]))
    }

    /// Returns the message's id. Ids grow with time.
    pub(crate) fn send(&self, mut message: Message) -> u64 {
        self.stage.update(|Stage { scene, wire }| {
            message.id = scene.next_id();
            wire.announce(scene, &message);
            scene.keep(message)
        })
    }

    /// The body and the signature's header that would announce `message`, for a test to deliver itself.
    pub(crate) fn signed_webhook(&self, mut message: Message) -> (Vec<u8>, (&'static str, String)) {
        self.stage.update(|Stage { scene, wire }| {
            message.id = scene.next_id();
            wire.announce(scene, &message);
            let Some(Frame::Webhook { signature, body }) = wire.outgoing(scene) else {
                panic!("the scenario needs the ability Webhook")
            };
            (body, signature)
        })
    }

    pub(crate) fn redeliver(&self, id: u64) {
        self.stage.update(|Stage { scene, wire }| wire.announce(scene, &scene.messages[&id]));
    }

    pub(crate) fn edit(&self, id: u64, text: &str) {
        self.change(|scene| scene.rewrite(id, Message { text: text.into(), ..Message::default() }));
        self.redeliver(id);
    }

    /// Presses a button as it was when `post` was looked at, even if it is gone by now.
    pub(crate) fn press(&self, user: &str, post: &Message, label: &str) {
        let payload = post.button(label).expect("no such button");
        self.stage.update(|Stage { scene, wire }| wire.press(scene, user, post, payload));
    }

    /// Picks `message.text`, such as `/run ls`, from the menu of commands.
    pub(crate) fn pick(&self, message: Message) {
        self.stage.update(|Stage { scene, wire }| wire.pick(scene, message));
    }

    pub(crate) fn cut_connections(&self) {
        self.server.cut_connections(|| {
            self.change(|scene| {
                (scene.connected, scene.open_sockets, scene.receivers) = (false, 0, Vec::new())
            })
        });
    }

    /// Sends `frame` down the current socket, and waits until it has left.
    #[track_caller]
    pub(crate) fn interject(&self, frame: Frame) {
        self.change(|scene| scene.interjections.push_back(frame));
        self.until("the frame to leave", |scene| scene.interjections.is_empty());
    }

    pub(crate) fn unacknowledged(&self) -> usize {
        self.stage.lock().wire.unacknowledged()
    }

    pub(crate) fn look<R>(&self, read: impl FnOnce(&Scene) -> R) -> R {
        read(&self.stage.lock().scene)
    }

    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut Scene) -> R) -> R {
        self.stage.update(|stage| change(&mut stage.scene))
    }

    #[track_caller]
    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut(&Scene) -> bool) {
        self.stage.until(what, |stage| holds(&stage.scene).then_some(()));
    }

    /// The bot's messages as they stand now, oldest first. A chat includes its threads.
    pub(crate) fn posts(&self, chat: &Chat) -> Vec<Message> {
        self.look(|scene| scene.posts(chat).cloned().collect())
    }

    pub(crate) fn count(&self, chat: &Chat, needle: &str) -> usize {
        self.look(|scene| scene.posts(chat).filter(|post| post.text.contains(needle)).count())
    }

    /// Waits for a message from the bot, and returns the newest that fits.
    #[track_caller]
    pub(crate) fn post_where(&self, chat: &Chat, what: &str, fits: impl Fn(&Message) -> bool) -> Message {
        self.stage.until(what, |stage| stage.scene.posts(chat).rev().find(|post| fits(post)).cloned())
    }

    #[track_caller]
    pub(crate) fn post_with(&self, chat: &Chat, needle: &str) -> Message {
        self.post_where(chat, &format!("a message with {needle:?}"), |post| post.text.contains(needle))
    }

    /// Sends `message` and waits for the bot to post something after it.
    #[track_caller]
    pub(crate) fn answer_to(&self, message: Message) -> Message {
        let (chat, what) = (message.chat.clone(), format!("an answer to {:.80}", message.text));
        let id = self.send(message);
        self.post_where(&chat, &what, |post| post.id > id)
    }

    /// Waits for a request for approval that shows `needle`.
    #[track_caller]
    pub(crate) fn prompt(&self, chat: &Chat, needle: &str) -> Message {
        let what = format!("a request to approve {needle:?}");
        self.post_where(chat, &what, |post| post.button("Approve").is_some() && post.text.contains(needle))
    }

    /// One line for each message by anyone.
    pub(crate) fn transcript(&self) -> Vec<String> {
        let line = |message: &Message| {
            format!(
                "{} in {}: {:?}",
                message.author.as_deref().unwrap_or("bot"),
                message.chat.id,
                message.text
            )
        };
        self.look(|scene| scene.messages.values().map(line).collect())
    }
}
