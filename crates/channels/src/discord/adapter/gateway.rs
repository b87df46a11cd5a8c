//! The gateway's protocol: log in or resume, keep the heartbeat, and pass events to the backlog.
//!
//! serenity's `ShardRunner` is not used: it resumes with no pause and no limit, and after a close frame
//! without a code it spins until the next heartbeat, which stalls every task on its thread.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use serenity::all::GatewayIntents;
use serenity::constants::{GATEWAY_VERSION, Opcode, close_codes};
use serenity::http::Route;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::api::{Api, token_rejected};
use super::backlog::Backlog;
use super::event::{Role, Room, User};
use super::interaction::Interaction;
use crate::translate::parse;
use crate::transport::socket::{self, Frame, PATIENCE, Socket};
use crate::{Error, Event, Finding, Identity, Inbox};

pub(super) const NO_CONTENT: &str =
    "the Message Content intent is off: in servers the bot reads only what mentions it";
pub(super) const NO_CONTENT_REMEDY: &str =
    "turn it on in the Developer Portal, under Bot > Privileged Gateway Intents, and restart";

const MAX_FAILED_RESUMES: u8 = 3;
/// Discord resets the token of a bot that uses up its daily logins.
const SPARE_LOGINS: u64 = 10;
/// Discord allows one fresh login in five seconds. The rest is for delays on the way.
const LOGIN_GAP: Duration = Duration::from_millis(5250);
const LOGIN_DEADLINE: Duration = Duration::from_secs(25);

/// What outlives a connection.
#[derive(Default)]
pub(super) struct Gateway {
    session: Option<Session>,
    content_refused: bool,
    last_login: Option<Instant>,
}

struct Session {
    id: String,
    resume_url: Option<String>,
    sequence: u64,
    failed_resumes: u8,
    bot: Identity,
}

#[derive(Deserialize)]
struct Entrance {
    url: String,
    session_start_limit: Option<Logins>,
}

#[derive(Deserialize)]
struct Logins {
    remaining: u64,
    reset_after: u32,
}

#[derive(Deserialize)]
struct Payload<'a> {
    op: Opcode,
    s: Option<u64>,
    t: Option<&'a str>,
    #[serde(borrow)]
    d: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Hello {
    heartbeat_interval: u32,
}

#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: Option<String>,
    user: User,
}

#[derive(Deserialize)]
struct Guild {
    #[serde(default)]
    channels: Vec<Room>,
    #[serde(default)]
    threads: Vec<Room>,
    #[serde(default)]
    roles: Vec<Role>,
}

#[derive(Deserialize)]
struct NewRole {
    role: Role,
}

struct Connection<'a> {
    gateway: &'a mut Gateway,
    api: &'a Arc<Api>,
    backlog: &'a Backlog,
    socket: Socket,
    /// Whether READY or RESUMED has come.
    live: bool,
    interval: Duration,
    next_beat: Instant,
    /// When the connection counts as silent, unless a heartbeat is acknowledged first.
    ack_due: Option<Instant>,
    answers: JoinSet<()>,
}

/// Opens the gateway's socket without logging in, so that no login is spent and no session is disturbed.
pub(super) async fn probe(api: &Api) -> Result<Option<Finding>, Error> {
    let Entrance { url, .. } = api.get(Route::GatewayBot).await?;
    Ok(Socket::probe(&api.http, &socket_url(&url)?).await)
}

fn socket_url(url: &str) -> Result<Url, Error> {
    let mut url = Url::parse(url).map_err(|_| Error::Outage("Discord named no usable gateway".into()))?;
    url.set_query(Some(&format!("v={GATEWAY_VERSION}&encoding=json")));
    Ok(url)
}

impl Gateway {
    pub(super) async fn listen(
        &mut self,
        api: &Arc<Api>,
        backlog: &Backlog,
        inbox: &dyn Inbox,
    ) -> Result<(), Error> {
        // Asked before a resume too, so that an outage of the network is not counted against the session.
        let url = self.choose_url(api.get(Route::GatewayBot).await?)?;
        if let (None, Some(last_login)) = (&self.session, self.last_login) {
            sleep_until(last_login + LOGIN_GAP).await;
        }
        let mut connection = Connection {
            socket: Socket::connect(&api.http, &url).await?,
            gateway: self,
            api,
            backlog,
            live: false,
            interval: LOGIN_DEADLINE,
            next_beat: Instant::now() + LOGIN_DEADLINE,
            ack_due: Some(Instant::now() + PATIENCE),
            answers: JoinSet::new(),
        };
        let ended = connection.serve(inbox).await;
        // Answers go over HTTP and have deadlines, so those under way may outlast the socket.
        connection.answers.detach_all();
        ended
    }

    fn choose_url(&mut self, entrance: Entrance) -> Result<Url, Error> {
        self.session.take_if(|session| session.failed_resumes >= MAX_FAILED_RESUMES);
        let url = match (&mut self.session, entrance.session_start_limit) {
            (Some(session), _) => {
                session.failed_resumes += 1;
                session.resume_url.as_ref().unwrap_or(&entrance.url)
            }
            (None, Some(logins)) if logins.remaining <= SPARE_LOGINS => {
                tracing::warn!("Discord: the bot's daily logins are nearly used up; waiting for new ones");
                let wait = Duration::from_millis(logins.reset_after.into());
                return Err(Error::RateLimited { wait, all_chats: false });
            }
            (None, _) => &entrance.url,
        };
        socket_url(url)
    }

    fn login(&self, token: &str) -> Value {
        if let Some(Session { id, sequence, .. }) = &self.session {
            return json!({"op": Opcode::Resume, "d": {"token": token, "session_id": id, "seq": sequence}});
        }
        let mut intents =
            GatewayIntents::GUILDS | GatewayIntents::GUILD_MESSAGES | GatewayIntents::DIRECT_MESSAGES;
        intents.set(GatewayIntents::MESSAGE_CONTENT, !self.content_refused);
        let properties = json!({"os": std::env::consts::OS, "browser": "operator", "device": "operator"});
        json!({"op": Opcode::Identify, "d": {"token": token, "intents": intents.bits(), "properties": properties}})
    }

    fn closed(&mut self, code: u16) -> Error {
        let rejected = |why: &str| Error::TokenRejected(format!("{why} (close code {code})"));
        let error = match code {
            close_codes::AUTHENTICATION_FAILED => token_rejected(),
            close_codes::DISALLOWED_GATEWAY_INTENTS if !self.content_refused => {
                self.content_refused = true;
                tracing::warn!("Discord: {NO_CONTENT}; {NO_CONTENT_REMEDY}");
                Error::Outage("connecting again without the Message Content intent".into())
            }
            close_codes::SHARDING_REQUIRED => rejected("the bot is in too many servers for one connection"),
            4010..=4014 => {
                rejected("Discord refuses the login or its intents; check the Developer Portal, under Bot")
            }
            close_codes::INVALID_SEQUENCE | close_codes::SESSION_TIMEOUT => socket::closed(code),
            _ => return socket::closed(code),
        };
        self.session = None;
        error
    }
}

impl Connection<'_> {
    async fn serve(&mut self, inbox: &dyn Inbox) -> Result<(), Error> {
        let bot = timeout(LOGIN_DEADLINE, self.log_in()).await.map_err(|_| socket::silent())??;
        inbox.connected(&bot);
        let (api, backlog) = (self.api, self.backlog);
        tokio::try_join!(self.run(), backlog.deliver(api, inbox), backlog.read_back(api, inbox, &bot))
            .map(drop)
    }

    async fn log_in(&mut self) -> Result<Identity, Error> {
        loop {
            self.step().await?;
            if let Some(session) = self.gateway.session.as_mut().filter(|_| self.live) {
                session.failed_resumes = 0;
                return Ok(session.bot.clone());
            }
        }
    }

    async fn run(&mut self) -> Result<(), Error> {
        loop {
            self.step().await?;
        }
    }

    async fn step(&mut self) -> Result<(), Error> {
        tokio::select! {
            frame = self.socket.next() => match frame? {
                Frame::Text(text) => self.receive(&text).await,
                Frame::Binary(_) | Frame::Other => Ok(()),
                Frame::Closed(code) => Err(self.gateway.closed(code)),
            },
            () = sleep_until(self.ack_due.unwrap_or(self.next_beat)) => match self.ack_due {
                Some(_) => Err(socket::silent()),
                None => self.beat().await,
            },
        }
    }

    async fn beat(&mut self) -> Result<(), Error> {
        self.next_beat = Instant::now() + self.interval;
        self.ack_due.get_or_insert(Instant::now() + self.interval.min(PATIENCE));
        let sequence = self.gateway.session.as_ref().map(|session| session.sequence);
        self.socket.send(&json!({"op": Opcode::Heartbeat, "d": sequence})).await
    }

    async fn receive(&mut self, text: &str) -> Result<(), Error> {
        let Some(payload) = parse::<Payload>("discord", text) else { return Ok(()) };
        let data = payload.d.map_or("null", RawValue::get);
        match payload.op {
            Opcode::Dispatch => {
                self.dispatch(payload.t.unwrap_or_default(), data);
                if let (Some(session), Some(sequence)) = (&mut self.gateway.session, payload.s) {
                    session.sequence = sequence;
                }
            }
            Opcode::Hello => {
                let Some(Hello { heartbeat_interval }) = parse("discord", data) else { return Ok(()) };
                self.interval = Duration::from_millis(heartbeat_interval.max(100).into());
                (self.next_beat, self.ack_due) = (Instant::now() + self.interval / 2, None);
                if self.gateway.session.is_none() {
                    self.gateway.last_login = Some(Instant::now());
                }
                self.socket.send(&self.gateway.login(&self.api.token)).await?;
            }
            Opcode::Heartbeat => self.beat().await?,
            Opcode::HeartbeatAck => self.ack_due = None,
            Opcode::Reconnect => return Err(Error::Outage("Discord asked for a new connection".into())),
            Opcode::InvalidSession => {
                self.gateway.session.take_if(|_| data != "true");
                return Err(Error::Outage("Discord ended the session".into()));
            }
            _ => {}
        }
        Ok(())
    }

    fn dispatch(&mut self, name: &str, data: &str) -> Option<()> {
        match name {
            "READY" => {
                let Ready { session_id: id, resume_gateway_url: resume_url, user } = parse("discord", data)?;
                let bot = user.identity();
                self.gateway.session = Some(Session { id, resume_url, sequence: 0, failed_resumes: 0, bot });
                self.backlog.mark_gap();
                self.live = true;
            }
            "RESUMED" => self.live = true,
            "MESSAGE_CREATE" => {
                let message = self.backlog.translate(data, self.bot()?)?;
                self.backlog.push(Event::Message(message), None);
            }
            "INTERACTION_CREATE" => self.interact(parse("discord", data)?),
            "GUILD_CREATE" | "THREAD_LIST_SYNC" => {
                let Guild { channels, threads, roles } = parse("discord", data)?;
                channels.iter().chain(&threads).for_each(|room| self.backlog.learn(room));
                self.backlog.learn_roles(roles, self.bot()?);
            }
            "GUILD_ROLE_CREATE" => {
                self.backlog.learn_roles([parse::<NewRole>("discord", data)?.role], self.bot()?)
            }
            "CHANNEL_CREATE" | "THREAD_CREATE" | "THREAD_UPDATE" => {
                self.backlog.learn(&parse("discord", data)?)
            }
            "CHANNEL_DELETE" | "THREAD_DELETE" => self.backlog.forget(&parse("discord", data)?),
            _ => {}
        }
        Some(())
    }

    fn bot(&self) -> Option<&Identity> {
        Some(&self.gateway.session.as_ref()?.bot)
    }

    fn interact(&mut self, mut interaction: Interaction) {
        let (waiter, stored) = tokio::sync::oneshot::channel();
        if let Some(event) = interaction.take_event() {
            self.backlog.push(event, Some(waiter));
        }
        while self.answers.try_join_next().is_some() {}
        if self.live || !interaction.is_too_old_to_answer() {
            self.answers.spawn(interaction.answer(Arc::clone(self.api), stored));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_session() -> Gateway {
        let bot = Identity { id: "9".into(), name: "bot".into(), invite_url: None };
        let resume_url = Some("ws://resume.test".into());
        let session = Session { id: "s".into(), resume_url, sequence: 4, failed_resumes: 0, bot };
        Gateway { session: Some(session), ..Gateway::default() }
    }

    fn entrance(remaining: u64) -> Entrance {
        Entrance {
            url: "ws://fresh.test".into(),
            session_start_limit: Some(Logins { remaining, reset_after: 5 }),
        }
    }

    #[test]
    fn resuming_gives_way_to_a_fresh_login() {
        let mut gateway = with_session();
        let hosts =
            [(); 4].map(|()| gateway.choose_url(entrance(999)).unwrap().host_str().unwrap().to_owned());
        assert_eq!(hosts, ["resume.test", "resume.test", "resume.test", "fresh.test"]);
        assert_eq!(gateway.login("t")["op"], 2);
    }

    #[test]
    fn the_last_logins_of_the_day_are_not_used() {
        assert!(matches!(Gateway::default().choose_url(entrance(1)), Err(Error::RateLimited { .. })));
    }

    #[test]
    fn only_some_close_codes_end_the_session() {
        for (code, opcode) in [(4000, 6), (1006, 6), (4007, 2), (4009, 2)] {
            let mut gateway = with_session();
            assert!(matches!(gateway.closed(code), Error::Outage(_)));
            assert_eq!(gateway.login("t")["op"], opcode);
        }
    }

    #[test]
    fn a_refused_intent_is_dropped_once() {
        let mut gateway = Gateway::default();
        assert!(matches!(gateway.closed(4014), Error::Outage(_)));
        assert_eq!(gateway.login("t")["d"]["intents"], 1 | 1 << 9 | 1 << 12);
        assert!(matches!(gateway.closed(4014), Error::TokenRejected(_)));
    }
}
