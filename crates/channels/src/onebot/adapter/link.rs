//! One WebSocket to the implementation. It carries the events, and the calls with their answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{SetOnce, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use crate::Error;
use crate::translate::parse;
use crate::transport::pending::Pending;
use crate::transport::socket::{self, Frame, PATIENCE, Socket};

pub(super) const LOGGED_OUT: &str = "the account is logged out of QQ";
/// Heartbeats are optional, so a socket that is quiet for this long is pinged.
const QUIET: Duration = Duration::from_secs(8);
const WRONG_TOKEN: i64 = 1403;

/// The socket has a task of its own, because replies are still sent after the caller has stopped listening.
/// Dropping the link closes it.
pub(super) struct Link {
    calls: mpsc::Sender<Call>,
    end: Arc<SetOnce<Error>>,
    _task: JoinSet<()>,
}

struct Call {
    request: Value,
    answer: oneshot::Sender<Value>,
}

struct Reader {
    socket: Socket,
    messages: Arc<Pending<Arc<str>>>,
    /// The calls that wait for an answer, by their `echo`.
    waiting: HashMap<u64, oneshot::Sender<Value>>,
    last_echo: u64,
}

impl Link {
    /// The frames of message events go to `messages`.
    pub(super) fn new(socket: Socket, messages: Arc<Pending<Arc<str>>>) -> Self {
        let (calls, mut requests) = mpsc::channel(8);
        let (end, mut task) = (Arc::new(SetOnce::new()), JoinSet::new());
        let mut reader = Reader { socket, messages, waiting: HashMap::new(), last_echo: 0 };
        let ended = Arc::clone(&end);
        task.spawn(async move {
            if let Err(error) = reader.run(&mut requests).await {
                let _ = ended.set(error);
            }
        });
        Self { calls, end, _task: task }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.end.initialized()
    }

    pub(super) async fn ended(&self) -> Error {
        self.end.wait().await.clone()
    }

    /// Returns the answer's `data`. A failure that the implementation reports is [`Error::Refused`].
    pub(super) async fn call(&self, action: &str, params: Value, deadline: Duration) -> Result<Value, Error> {
        let (answer, answered) = oneshot::channel();
        let mut request = json!({"action": action});
        request["params"] = params;
        let exchange = async {
            self.calls.send(Call { request, answer }).await.ok()?;
            answered.await.ok()
        };
        let late = |_| Error::Outage(format!("OneBot did not answer {action} in time"));
        let Some(mut answer) = timeout(deadline, exchange).await.map_err(late)? else {
            return Err(self.ended().await);
        };
        if answer["status"] == "ok" || answer["status"] == "async" {
            return Ok(answer["data"].take());
        }
        let why = answer["message"].as_str().or(answer["msg"].as_str()).unwrap_or("no reason was given");
        Err(Error::Refused(format!("OneBot answered {action} with code {}: {why:.200}", answer["retcode"])))
    }
}

impl Reader {
    async fn run(&mut self, calls: &mut mpsc::Receiver<Call>) -> Result<(), Error> {
        let (mut due, mut has_pinged) = (Instant::now() + QUIET, false);
        loop {
            tokio::select! {
                frame = self.socket.next() => {
                    (due, has_pinged) = (Instant::now() + QUIET, false);
                    match frame? {
                        Frame::Text(text) => self.receive(&text)?,
                        Frame::Closed(code) => return Err(socket::closed(code)),
                        Frame::Binary(_) | Frame::Other => {}
                    }
                }
                Some(call) = calls.recv() => self.send(call).await?,
                () = sleep_until(due) => {
                    if has_pinged {
                        return Err(socket::silent());
                    }
                    (due, has_pinged) = (Instant::now() + PATIENCE, true);
                    self.socket.ping().await?;
                }
            }
        }
    }

    async fn send(&mut self, Call { mut request, answer }: Call) -> Result<(), Error> {
        self.last_echo += 1;
        request["echo"] = self.last_echo.into();
        self.waiting.retain(|_, caller| !caller.is_closed());
        self.waiting.insert(self.last_echo, answer);
        self.socket.send(&request).await
    }

    fn receive(&mut self, text: &str) -> Result<(), Error> {
        let Some(frame) = parse::<Value>("onebot", text) else { return Ok(()) };
        if let Some(caller) = frame["echo"].as_u64().and_then(|echo| self.waiting.remove(&echo)) {
            let _ = caller.send(frame);
        } else if frame["retcode"] == WRONG_TOKEN {
            // NapCat accepts the socket first, and only then refuses the token.
            return Err(Error::TokenRejected("OneBot does not accept access_token".into()));
        } else if frame["status"]["online"] == false {
            return Err(Error::Outage(LOGGED_OUT.into()));
        } else if frame["post_type"] != "message" {
            tracing::debug!(kind = frame["post_type"].as_str(), "OneBot: ignored an event");
        } else if !self.messages.push(text.into(), text.len()) {
            tracing::error!("OneBot: a message is lost, because too many wait to be stored");
        }
        Ok(())
    }
}
