//! The chat commands. None calls the model.

use std::fmt::Write;

use operator_channels::{Button, MenuEntry};

use super::Gateway;
use super::lanes::Live;
use super::link::Link;
use crate::store::{self, Change, Command, Decision, Input, Queue, Step, StoreError, Tone, Turn};
use crate::text::{clip, code_span};
use crate::turn::{Agent, close_prompt};

const fn entry(name: &'static str, argument: Option<&'static str>, description: &'static str) -> MenuEntry {
    MenuEntry::new(name, argument, description)
}

pub(super) const MENU: &[MenuEntry] = &[
    entry("help", None, "Show what I can do"),
    entry("start", None, "The same as help"),
    entry("new", None, "Start a fresh history"),
    entry("stop", None, "Stop what I am doing"),
    entry("status", None, "Show the model, the sandbox and what is running"),
    entry("usage", None, "Show the tokens used today"),
    entry("model", Some("name"), "Show or switch this conversation's model"),
    entry("run", Some("command"), "Run a shell command, without the model"),
    entry("approve", None, "Approve the pending request"),
    entry("deny", None, "Deny the pending request"),
];

const APPROVE_STANDS_ALONE: &str = "Nothing was approved. To approve, send `approve` with no other words.";

/// None for anything else, which may well begin with a slash: a path, for one.
pub(super) fn parse(text: &str) -> Option<Input> {
    let text = text.trim().strip_prefix(['/', '!'])?;
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let argument = Some(argument.trim()).filter(|argument| !argument.is_empty()).map(str::to_owned);
    let decline = |why: &str| Command::Decline { why: why.into() };
    Some(Input::Command(match (name.to_ascii_lowercase().as_str(), argument) {
        ("help" | "start", _) => Command::Help,
        ("new", None) => Command::New,
        ("new", Some(_)) => decline("`new` takes nothing after it. Send it alone, and then your message."),
        ("stop", _) => Command::Stop,
        ("status", _) => Command::Status,
        ("usage", _) => Command::Usage,
        ("model", name) => Command::Model { name },
        ("run", Some(command)) => return Some(Input::Run { command }),
        ("run", None) => decline("`run` needs a command, as in `!run ls`."),
        ("approve", None) => Command::Decide { approve: true, token: None },
        ("approve", Some(_)) => decline(APPROVE_STANDS_ALONE),
        ("deny", _) => Command::Decide { approve: false, token: None },
        _ => return None,
    }))
}

pub(super) fn buttons(token: &str) -> Vec<Button> {
    vec![Button::new("Approve", format!("approve:{token}")), Button::new("Deny", format!("deny:{token}"))]
}

pub(super) fn parse_press(payload: &str) -> Option<Input> {
    let (choice, token) =
        payload.split_once(':').filter(|(choice, _)| ["approve", "deny"].contains(choice))?;
    Some(Input::Command(Command::Decide {
        approve: choice == "approve",
        token: Some(clip(token, 64).into()),
    }))
}

pub(super) fn queue(input: &Input) -> Queue {
    match input {
        Input::Command(
            Command::Stop | Command::Status | Command::Decide { .. } | Command::Decline { .. },
        ) => Queue::Urgent,
        _ => Queue::Ordinary,
    }
}

impl Gateway {
    /// The command's effect and its answer are one commit.
    pub(super) async fn obey(
        &self,
        live: &Live,
        link: &Link,
        turn: &Turn,
        command: &Command,
    ) -> Result<(), StoreError> {
        let agent = self.agent();
        let mut stopped = None;
        let say = |text: &str| Step { replies: link.voice.say(Tone::Answer, text), ..Step::default() };
        let refuse = |text: &str| Step { replies: link.voice.say(Tone::Failure, text), ..Step::default() };
        let with = |change, step| Step { changes: vec![change], ..step };
        let step = match command {
            Command::Help => say(&help(link)),
            Command::New => with(Change::ForgetHistory, say("Started a fresh history.")),
            Command::Stop => {
                stopped = self.store.turn_to_stop(turn).await?;
                stopped
                    .map_or_else(|| say("Nothing is running."), |id| with(Change::Stop(id), say("Stopped.")))
            }
            Command::Status => say(&self.describe(&agent, live, turn).await?),
            Command::Usage => say(&usage(&agent, turn).await?),
            Command::Model { name: None } => say(&models(&agent, turn)),
            Command::Model { name: Some(name) } => {
                match agent.models.names().find(|known| known.eq_ignore_ascii_case(name)) {
                    Some(name) => with(
                        Change::Model(Some(name.into())),
                        say(&format!("This conversation now uses {}.", code_span(name))),
                    ),
                    None => refuse(&format!(
                        "There is no model {}.\n{}",
                        code_span(&clip(name, 100)),
                        models(&agent, turn)
                    )),
                }
            }
            Command::Decide { approve, token } => {
                let waiting = self.running_before(turn).await?;
                decide(&agent, link, turn, waiting.as_ref(), *approve, token.as_deref())
                    .unwrap_or_else(refuse)
            }
            Command::Decline { why } => refuse(why),
        };
        self.store.commit_step(turn, step).await;
        if let Some(id) = stopped {
            live.stopped.send_replace(id);
        }
        Ok(())
    }

    /// The first turn in line, unless it came after `command`.
    async fn running_before(&self, command: &Turn) -> Result<Option<Turn>, StoreError> {
        let first = self.store.next_turn(command.conversation, Queue::Ordinary).await?;
        Ok(first.filter(|turn| turn.id < command.id))
    }

    async fn describe(&self, agent: &Agent, live: &Live, turn: &Turn) -> Result<String, StoreError> {
        let running = self.running_before(turn).await?;
        let doing = match (running, live.activity.glimpse().and_then(|glimpse| glimpse.call)) {
            (None, _) => "nothing".into(),
            (Some(_), Some(call)) => code_span(&call),
            (Some(Turn { approval: Some(_), .. }), _) => "a call that waits for approval".into(),
            (Some(_), None) => "an answer from the model".into(),
        };
        Ok(format!(
            "Model: {}\nSandbox: {}\nRunning: {doing}\nMessages waiting: {}\n{}",
            model_in_use(agent, turn),
            agent.gate.confinement().await,
            (self.store.unfinished_turns(live.id).await? - 1).max(0),
            usage(agent, turn).await?,
        ))
    }
}

fn decide(
    agent: &Agent,
    link: &Link,
    turn: &Turn,
    waiting: Option<&Turn>,
    approved: bool,
    token: Option<&str>,
) -> Result<Step, &'static str> {
    let not_pending = match token {
        Some(_) => {
            "That request is no longer pending: it was answered already, was cancelled, or has expired."
        }
        None => "Nothing is waiting for approval.",
    };
    let waiting = waiting.filter(|waiting| !waiting.stopped).ok_or(not_pending)?;
    // A typed answer cannot be meant for a request that came after it.
    let approval = waiting.approval.as_ref().filter(|approval| {
        let is_meant = token.map_or(approval.asked_at <= turn.at, |token| token == approval.token);
        is_meant && approval.decision.is_none() && store::now() < approval.expires_at
    });
    let (approval, by) = (approval.ok_or(not_pending)?, &turn.sender);
    match link.settings(&agent.config).map(|settings| &settings.approvers).filter(|list| !list.is_empty()) {
        Some(approvers) if !approvers.admits(&by.id, by.username.as_deref()) => {
            return Err("Only an approver can answer this.");
        }
        None if by.id != waiting.sender.id => return Err("Only the person who asked can answer this."),
        _ => {}
    }
    tracing::info!(turn = waiting.id, conversation = %turn.address, approved, by = by.key(), "an approval was answered");
    let ending =
        format!("**{}** by {}", if approved { "Approved" } else { "Denied" }, code_span(&by.label()));
    Ok(Step {
        replies: close_prompt(&link.voice, approval, &ending),
        changes: vec![Change::Decide {
            token: approval.token.clone(),
            decision: Decision { approved, by: by.clone() },
        }],
        ..Step::default()
    })
}

fn help(link: &Link) -> String {
    let mut text =
        "Write to me, and I will answer. I can run commands, work on files in my workspace, read web pages \
                    and set reminders. You can send me files and images.\n"
            .to_owned();
    for MenuEntry { name, description, argument, .. } in MENU {
        let argument = argument.map(|argument| format!(" {}", argument.to_uppercase())).unwrap_or_default();
        let _ = write!(text, "\n- {}: {description}", link.voice.command(&format!("{name}{argument}")));
    }
    text
}

async fn usage(agent: &Agent, turn: &Turn) -> Result<String, StoreError> {
    let (by_all, by_sender) = agent.store.tokens_used(agent.today(), turn.sender.key()).await?;
    let of = |cap: Option<u64>| cap.map(|cap| format!(" of {cap}")).unwrap_or_default();
    let limits = &agent.config.agent;
    Ok(format!(
        "Tokens used today: {by_sender}{} by you, {by_all}{} in all.",
        of(limits.tokens_per_user_per_day),
        of(limits.tokens_per_day)
    ))
}

fn model_in_use(agent: &Agent, turn: &Turn) -> String {
    agent.models.in_use(turn.model.as_deref()).map_or_else(|| "none is configured".into(), code_span)
}

fn models(agent: &Agent, turn: &Turn) -> String {
    let names: Vec<_> = agent.models.names().map(code_span).collect();
    let choice = if names.is_empty() { String::new() } else { format!("\nAvailable: {}", names.join(", ")) };
    format!("Model: {}{choice}", model_in_use(agent, turn))
}
