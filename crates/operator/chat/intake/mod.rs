//! Decides whose messages are admitted. This happens once, before anything is stored, downloaded, typed or sent to a model.

mod names;
mod waiting;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use operator_channels as channels;
use operator_channels::{Chat, Event, Identity, Inbox, KnownChat, MenuEntry, Message, NotStored, Sender};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use self::names::{Names, Unknown};
use super::connection::{Connection, Health};
use super::{delivery, input};
use crate::config::ChannelSettings;
use crate::metrics;
use crate::scheduler::Scheduler;
use crate::store::{Address, Arrival, Command, Input, Origin, Person, Place, Queue};
use crate::text::reveal;
use crate::turn::{CurrentAgent, commands, parse_button};

/// An ignored sender is logged at most once in this time.
const STRANGER_LOG_INTERVAL: Duration = Duration::from_secs(60);
const MAX_STRANGERS_LOGGED: usize = 10;
/// How long other people's messages wait for the name that decides whether a sender is heard.
const NAME_WAIT: Duration = Duration::from_millis(300);
/// How long admitted messages wait for what their events left out. A platform may want its acknowledgement within
/// three seconds.
const LOOKUP_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Intake {
    agent: CurrentAgent,
    connection: Arc<Connection>,
    scheduler: Arc<Scheduler>,
    names: Arc<Names>,
    strangers: Mutex<Strangers>,
}

/// Those whose messages were logged as ignored.
#[derive(Default)]
struct Strangers {
    since: Option<Instant>,
    ids: HashSet<String>,
}

#[async_trait]
impl Inbox for Intake {
    fn connected(&self, bot: &Identity) {
        let (name, was_connected) = (&self.connection.name, self.connection.health() == Health::Connected);
        let is_first = self.connection.mark_connected(bot);
        if !was_connected {
            tracing::info!("{name}: connected as {}", bot.name);
            tokio::spawn(Arc::clone(&self.scheduler).resume(name.clone()));
        }
        if is_first {
            tokio::spawn(register_menu(Arc::clone(&self.connection)));
        }
    }

    async fn deliver(&self, events: Vec<Event>) -> Result<(), NotStored> {
        if self.offer(events).await?.is_empty() { Ok(()) } else { Err(NotStored) }
    }

    async fn offer(&self, events: Vec<Event>) -> Result<Vec<usize>, NotStored> {
        let (agent, channel) = (self.agent.get(), &self.connection.name);
        let settings = agent.config.channel(channel);
        // A webhook can arrive before the bot's own id is known.
        if self.connection.bot().is_none() || settings.is_none() && !self.connection.is_terminal() {
            return Err(NotStored);
        }
        let mut candidates = Vec::new();
        for (at, event) in events.into_iter().enumerate() {
            if let Event::ChatMoved { from, to } = event {
                self.agent.get().store.move_chat(channel.clone(), from, to).await.map_err(|_| NotStored)?;
            } else if let Event::Undelivered { key, error, reply_token, .. } = event {
                let failed = delivery::failed_late(&agent.store, &self.connection, key, &error, reply_token);
                if let Some(conversation) = failed.await.map_err(|_| NotStored)? {
                    self.scheduler.wake(conversation, channel, Queue::Urgent);
                }
            } else if let Some(arrival) = self.arrival(event.clone(), settings) {
                candidates.push((at, arrival, event));
            }
        }
        let unnamed = candidates.iter().filter(|(_, arrival, _)| needs_name(&arrival.sender, settings));
        let lookups: Vec<_> =
            unnamed.filter_map(|(_, arrival, _)| self.names.refresh(&arrival.sender.id)).collect();
        let _ = timeout(NAME_WAIT, join_all(lookups)).await;

        let (mut heard, mut undecided) = (Vec::new(), Vec::new());
        for (at, mut arrival, event) in candidates {
            match self.is_heard(&mut arrival, settings) {
                Ok(true) => heard.push((arrival, event)),
                Ok(false) => {}
                Err(Unknown) => undecided.push(at),
            }
        }
        if !heard.is_empty() {
            let arrivals = self.complete(heard).await;
            // In a task of its own, so that turns are woken even if the connection is dropped meanwhile.
            let (store, scheduler) = (agent.store.clone(), Arc::clone(&self.scheduler));
            let (current, connection) = (self.agent.clone(), Arc::clone(&self.connection));
            let admitted = tokio::spawn(async move {
                for admitted in store.admit(arrivals).await.map_err(|_| NotStored)? {
                    metrics::MESSAGES_ADMITTED.add(1);
                    scheduler.wake(admitted.conversation, &connection.name, admitted.queue);
                    // The terminal shows its own progress, and a script would read a line as the answer.
                    if admitted.waits && !connection.is_terminal() {
                        tokio::spawn(waiting::give_sign(current.clone(), Arc::clone(&connection), admitted));
                    }
                }
                Ok(())
            });
            admitted.await.unwrap_or(Err(NotStored))?;
        }
        Ok(undecided)
    }

    async fn known_chats(&self) -> Result<Vec<KnownChat>, NotStored> {
        let cursors =
            self.agent.get().store.cursors(self.connection.name.clone()).await.map_err(|_| NotStored)?;
        let known = |(id, place, cursor)| {
            let place = match place {
                Place::Direct => channels::Place::Direct,
                Place::Group => channels::Place::Group,
                Place::Thread => channels::Place::Thread,
            };
            KnownChat::new(id, place, cursor)
        };
        Ok(cursors.into_iter().map(known).collect())
    }

    /// Only the terminal asks, and its process has no other chat.
    async fn settled(&self, _: &Chat) {
        self.scheduler.all_idle().await;
    }
}

impl Intake {
    pub(super) fn new(agent: CurrentAgent, connection: Arc<Connection>, scheduler: Arc<Scheduler>) -> Self {
        Self {
            agent,
            scheduler,
            names: Names::new(Arc::clone(&connection)),
            connection,
            strangers: Mutex::default(),
        }
    }

    /// None for what is not meant for the bot.
    fn arrival(&self, event: Event, settings: Option<&ChannelSettings>) -> Option<Arrival> {
        let mut origin = Origin::default();
        let is_late = matches!(&event, Event::Message(message) if input::is_late(message));
        let (message_id, chat, place, sender, cursor, unaddressed, input) = match event {
            Event::Message(message) => {
                let for_us = message.addressed
                    || message.place == channels::Place::Direct
                    || settings.is_some_and(|settings| !settings.mention_only);
                if !for_us
                    && message.place != channels::Place::Thread
                    && !self.connection.channel.may_be_addressed(&message)
                {
                    return None;
                }
                let input = input::of(&message);
                origin = self.origin(&message, &input, !for_us);
                (message.id, message.chat, message.place, message.sender, message.cursor, !for_us, input)
            }
            Event::Press(press) => (
                press.id,
                press.chat,
                press.place,
                press.sender,
                None,
                false,
                Input::Command(parse_button(&press.payload)?),
            ),
            _ => return None,
        };
        let Sender { id, username, display_name, .. } = sender;
        let platform =
            if self.connection.is_terminal() { "terminal".into() } else { self.connection.name.clone() };
        Some(Arrival {
            bot: self.connection.bot()?.id,
            message_id,
            address: Address { channel: self.connection.name.clone(), chat: chat.id, thread: chat.thread },
            place: match place {
                channels::Place::Direct => Place::Direct,
                channels::Place::Thread => Place::Thread,
                _ => Place::Group,
            },
            cursor,
            reply_token: chat.reply_token,
            unaddressed,
            is_late,
            origin,
            sender: Person { platform, id, username, display_name },
            queue: commands::queue_for(&input),
            input,
        })
    }

    fn is_heard(&self, arrival: &mut Arrival, settings: Option<&ChannelSettings>) -> Result<bool, Unknown> {
        let Some(ChannelSettings { allow_from, .. }) = settings else { return Ok(true) };
        let sender = &mut arrival.sender;
        if needs_name(sender, settings) {
            sender.username = self.names.get(&sender.id)?;
        }
        let heard = allow_from.admits(&sender.id, sender.username.as_deref());
        if !heard && !arrival.unaddressed {
            metrics::MESSAGES_IGNORED.add(1);
            if self.strangers.lock().unwrap_or_else(PoisonError::into_inner).is_new(&sender.id) {
                tracing::info!(
                    "{}: ignoring {}, who is not in allow_from",
                    self.connection.name,
                    reveal(&sender.label())
                );
            }
        }
        Ok(heard)
    }

    /// Fetches what the events of admitted senders left out. Nothing here keeps a message from being stored.
    async fn complete(&self, heard: Vec<(Arrival, Event)>) -> Vec<Arrival> {
        let deadline = Instant::now() + LOOKUP_WAIT;
        let lookups: Vec<_> = heard.iter().filter_map(|(arrival, _)| self.look_up_name(arrival)).collect();
        let contents = heard.into_iter().map(|(mut arrival, event)| async move {
            let Event::Message(mut message) = event else { return vec![arrival] };
            let (is_for_model, has_files) =
                (matches!(arrival.input, Input::Message { .. }), !message.attachments.is_empty());
            if is_for_model || has_files || arrival.unaddressed {
                self.look_up_details(&mut message, deadline).await;
            }
            // The look-up may have shown that the message replies to the bot.
            if arrival.unaddressed && message.addressed {
                (arrival.unaddressed, arrival.origin) = (false, self.origin(&message, &arrival.input, false));
            }
            if arrival.unaddressed && arrival.place == Place::Group {
                return Vec::new();
            }
            if is_for_model {
                arrival.input = input::for_model(&message);
            } else if has_files {
                return vec![files_of_command(&arrival, &message), arrival];
            }
            vec![arrival]
        });
        let mut arrivals = join_all(contents).await.concat();
        let _ = timeout_at(deadline, join_all(lookups)).await;
        for Arrival { sender, .. } in arrivals.iter_mut().filter(|arrival| wants_name(arrival)) {
            sender.username = self.names.get(&sender.id).unwrap_or_default();
        }
        arrivals
    }

    /// After a failed look-up people go on without a name, and for a while only approvals try again.
    fn look_up_name(&self, arrival: &Arrival) -> Option<JoinHandle<()>> {
        if !wants_name(arrival) || (self.names.failed_lately() && !decides(arrival)) {
            return None;
        }
        self.names.forget_failure(&arrival.sender.id);
        self.names.refresh(&arrival.sender.id)
    }

    async fn look_up_details(&self, message: &mut Message, deadline: Instant) {
        let why = match timeout_at(deadline, self.connection.channel.look_up_details(message)).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer came in time".into(),
        };
        tracing::warn!("{}: a message's files or quotes could not be looked up: {why}", self.connection.name);
    }

    fn origin(&self, message: &Message, input: &Input, unaddressed: bool) -> Origin {
        let is_for_model = matches!(input, Input::Message { .. });
        let in_thread = match message.place {
            channels::Place::Thread => true,
            channels::Place::Direct => message.chat.thread.is_some(),
            _ => false,
        };
        Origin {
            message: Some(message.id.clone()),
            may_be_silent: is_for_model && unaddressed,
            reads_thread: is_for_model && in_thread && self.connection.channel.abilities().can_read_threads,
        }
    }
}

/// A file whose caption is a chat command is saved by a turn of its own, ahead of the command.
fn files_of_command(command: &Arrival, message: &Message) -> Arrival {
    let input = Input::Files { attachments: input::attachments(&message.attachments) };
    Arrival {
        message_id: format!("{}:files", message.id),
        queue: commands::queue_for(&input),
        input,
        ..command.clone()
    }
}

async fn register_menu(connection: Arc<Connection>) {
    let menu: Vec<_> = commands::MENU
        .iter()
        .map(|each| MenuEntry::new(each.name, each.argument, each.description))
        .collect();
    if let Err(error) = connection.channel.register_menu(&menu).await {
        tracing::warn!("{}: the command menu was not registered: {error}", connection.name);
    }
}

impl Strangers {
    fn is_new(&mut self, id: &str) -> bool {
        if self.since.is_none_or(|since| since.elapsed() > STRANGER_LOG_INTERVAL) {
            *self = Self { since: Some(Instant::now()), ids: HashSet::new() };
        }
        self.ids.len() < MAX_STRANGERS_LOGGED && self.ids.insert(id.into())
    }
}

/// Whether only a look-up can tell if the sender is in `allow_from`.
fn needs_name(sender: &Person, settings: Option<&ChannelSettings>) -> bool {
    settings.is_some_and(|ChannelSettings { allow_from, .. }| {
        sender.username.is_none() && allow_from.has_names() && !allow_from.admits(&sender.id, None)
    })
}

/// Those who speak in a group or answer an approval are named, if that can be done in time.
fn wants_name(arrival: &Arrival) -> bool {
    let speaks_unnamed = arrival.place != Place::Direct && arrival.sender.display_name.is_none();
    arrival.sender.username.is_none() && (decides(arrival) || speaks_unnamed)
}

fn decides(arrival: &Arrival) -> bool {
    matches!(arrival.input, Input::Command(Command::Decide { .. }))
}
