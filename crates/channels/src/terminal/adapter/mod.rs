//! The [`Channel`] for the terminal.

mod display;
mod keyboard;
mod layout;
mod output;
mod screen;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    Abilities, Channel, Chat, Error, Event, Finding, Identity, Inbox, MenuEntry, Message, Outbound, Place,
    Platform, Press, Sender, Upload,
};
use screen::Screen;

const NAME: &str = "terminal";
const FAREWELLS: [&str; 4] = ["exit", "quit", "/exit", "/quit"];

/// A chat that reads messages from standard input until it ends.
pub fn terminal(chat_id: &str, history_file: &Path) -> Box<dyn Channel> {
    Terminal::boxed(chat_id, Input::Lines { history_file: history_file.to_owned() })
}

/// A chat of one message. If that ends in a failure, `listen` returns an empty [`Error::Refused`].
pub fn terminal_once(chat_id: &str, text: &str) -> Box<dyn Channel> {
    Terminal::boxed(chat_id, Input::Once(text.to_owned()))
}

enum Input {
    Lines { history_file: PathBuf },
    Once(String),
}

struct Terminal {
    chat: Chat,
    input: Input,
    screen: Mutex<Screen>,
}

/// How a message's turn ended.
#[derive(PartialEq)]
enum Turn {
    Settled,
    Abandoned,
}

impl Terminal {
    fn boxed(chat_id: &str, input: Input) -> Box<dyn Channel> {
        Box::new(Self { chat: Chat::new(chat_id.to_owned(), None), input, screen: Mutex::default() })
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn converse(&self, inbox: &dyn Inbox, history: &Path, ctrl_c: &mut Signal) -> Result<(), Error> {
        loop {
            let line = tokio::select! {
                line = keyboard::message(history) => line.map_err(unreadable)?,
                _ = ctrl_c.recv() => None,
            };
            let Some(line) = line.filter(|line| !FAREWELLS.contains(&line.trim())) else { return Ok(()) };
            if !line.trim().is_empty() && self.turn(inbox, &line, ctrl_c).await? == Turn::Abandoned {
                return Ok(());
            }
        }
    }

    async fn turn(&self, inbox: &dyn Inbox, text: &str, ctrl_c: &mut Signal) -> Result<Turn, Error> {
        let mut event = self.message(text);
        let mut is_stopping = false;
        loop {
            let not_stored = |_| Error::Refused("the message could not be stored".to_owned());
            inbox.deliver(vec![event]).await.map_err(not_stored)?;
            let is_interrupted = tokio::select! {
                () = inbox.settled(&self.chat) => false,
                _ = ctrl_c.recv() => true,
            };
            self.screen().end_line();
            event = match (is_interrupted, is_stopping) {
                (true, true) => return Ok(Turn::Abandoned),
                (true, false) => self.message("/stop"),
                (false, _) => match self.decide(ctrl_c).await {
                    Some(press) => press,
                    None => return Ok(Turn::Settled),
                },
            };
            is_stopping = is_interrupted;
        }
    }

    /// Asks about the buttons on show, if there are any.
    async fn decide(&self, ctrl_c: &mut Signal) -> Option<Event> {
        let buttons = self.screen().take_buttons();
        let (accept, refuse) = (buttons.first()?, buttons.last()?);
        let is_accepted = if std::io::stdin().is_terminal() {
            tokio::select! {
                answer = keyboard::confirm(accept.label) => answer,
                _ = ctrl_c.recv() => false,
            }
        } else {
            self.screen().remark("Refused: standard input is not a terminal, so nobody can be asked.");
            false
        };
        let payload = if is_accepted { accept } else { refuse }.payload.clone();
        let chat = self.chat.clone();
        Some(Event::Press(Press { id: new_id(), chat, place: Place::Direct, sender: sender(), payload }))
    }

    fn message(&self, text: &str) -> Event {
        Event::Message(Message {
            id: new_id(),
            chat: self.chat.clone(),
            place: Place::Direct,
            sender: sender(),
            text: text.to_owned(),
            addressed: true,
            quotes: Vec::new(),
            attachments: Vec::new(),
            cursor: None,
            sent_at: None,
            to_look_up: None,
        })
    }
}

fn sender() -> Sender {
    Sender { id: NAME.to_owned(), username: None, display_name: None }
}

/// Unique across runs too, or the store would take a new message for a redelivery.
fn new_id() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    format!("{now}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Refused(format!("cannot read from the terminal: {error}"))
}

#[async_trait]
impl Channel for Terminal {
    fn platform(&self) -> Platform {
        Platform::Terminal
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_captions: true,
            edit_interval: Duration::from_millis(30),
            typing_interval: Duration::from_secs(60),
            max_upload_bytes: u64::MAX,
            can_edit: true,
            has_buttons: true,
            ..Abilities::TEXT_ONLY
        }
    }

    async fn identify(&self) -> Result<Identity, Error> {
        Ok(Identity { id: NAME.to_owned(), name: NAME.to_owned(), invite_url: None })
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        Ok(Vec::new())
    }

    async fn listen(&self, inbox: Arc<dyn Inbox>) -> Result<(), Error> {
        let mut ctrl_c = signal(SignalKind::interrupt()).map_err(unreadable)?;
        inbox.connected(&self.identify().await?);
        match &self.input {
            Input::Lines { history_file } => self.converse(&*inbox, history_file, &mut ctrl_c).await,
            Input::Once(text) => {
                self.turn(&*inbox, text, &mut ctrl_c).await?;
                if self.screen().has_shown_failure() { Err(Error::Refused(String::new())) } else { Ok(()) }
            }
        }
    }

    async fn register_menu(&self, _commands: &[MenuEntry]) -> Result<(), Error> {
        Ok(())
    }

    async fn send(&self, _chat: &Chat, message: &Outbound<'_>, _key: &str) -> Result<String, Error> {
        let id = new_id();
        self.screen().show(&id, message);
        Ok(id)
    }

    async fn edit(&self, _chat: &Chat, id: &str, message: &Outbound<'_>) -> Result<(), Error> {
        self.screen().show(id, message);
        Ok(())
    }

    async fn delete(&self, _chat: &Chat, id: &str) -> Result<(), Error> {
        self.screen().withdraw(id);
        Ok(())
    }

    async fn typing(&self, _chat: &Chat) -> Result<(), Error> {
        Ok(())
    }

    async fn upload(&self, _chat: &Chat, file: &Upload<'_>, _key: &str) -> Result<(), Error> {
        let caption = file.caption.map(|caption| format!(" {caption}")).unwrap_or_default();
        self.screen().remark(&format!("The file {} is in the workspace.{caption}", file.name));
        Ok(())
    }

    async fn download(&self, _reference: &str, _max_bytes: u64) -> Result<Vec<u8>, Error> {
        Err(Error::Refused("the terminal has no attachments".to_owned()))
    }
}
