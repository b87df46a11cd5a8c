//! The list of chat commands, and reading one from a message.

use crate::store::{Command, Input, Queue, UndoAction};

/// A command as `help` and the platforms' menus list it.
pub(crate) struct Listing {
    pub(crate) name: &'static str,
    /// The name of its one optional argument.
    pub(crate) argument: Option<&'static str>,
    pub(crate) description: &'static str,
}

const fn listing(name: &'static str, argument: Option<&'static str>, description: &'static str) -> Listing {
    Listing { name, argument, description }
}

pub(crate) const MENU: &[Listing] = &[
    listing("help", None, "Show what I can do"),
    listing("start", None, "The same as help"),
    listing("new", None, "Start a fresh history"),
    listing("forget", None, "Delete this conversation's history for good"),
    listing(
        "stop",
        Some("id"),
        "Stop what I am doing and drop your waiting messages, or stop the process with this id",
    ),
    listing("ps", None, "List this chat's background processes"),
    listing("status", None, "Show the model, the sandbox and what is running"),
    listing("usage", None, "Show the tokens and the cost of today and of the last 30 days"),
    listing("jobs", None, "List this chat's scheduled jobs"),
    listing("model", Some("name"), "Show or switch this conversation's model"),
    listing("run", Some("command"), "Run a shell command, without the model"),
    listing("changes", None, "Show what the latest turn changed in the workspace"),
    listing(
        "undo",
        Some("all"),
        "Take back the latest turn's changes; with all, also in files that others changed",
    ),
    listing("redo", Some("all"), "Take back the latest undo; with all, also in files that others changed"),
    listing("approve", None, "Approve the pending request"),
    listing("deny", Some("reason"), "Deny the pending request, and tell me why if you like"),
];

/// None for any other text, which may well begin with a slash, as a path does.
pub(crate) fn parse(text: &str) -> Option<Input> {
    let text = text.trim().strip_prefix(['/', '!'])?;
    let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let argument = Some(argument.trim()).filter(|argument| !argument.is_empty()).map(str::to_owned);
    let decline = |why: &str| Command::Decline { why: why.into() };
    Some(Input::Command(match (name.to_ascii_lowercase().as_str(), argument) {
        ("help" | "start", _) => Command::Help,
        ("new", None) => Command::New,
        ("new", Some(_)) => decline("`new` takes nothing after it. Send it alone, and then your message."),
        ("stop", Some(id)) if let Ok(id) = id.trim_start_matches('#').parse() => Command::StopProcess { id },
        ("stop", _) => Command::Stop,
        ("ps", None) => Command::Processes,
        ("status", _) => Command::Status,
        ("usage", _) => Command::Usage,
        ("jobs", _) => Command::Jobs,
        ("model", name) => Command::Model { name },
        ("forget", None) => Command::Forget,
        ("forget", Some(_)) => decline(
            "Nothing was deleted. `forget` deletes this conversation's whole history, so send it alone.",
        ),
        ("run", Some(command)) => return Some(Input::Run { command }),
        ("run", None) => decline("`run` needs a command, as in `!run ls`."),
        (name @ ("changes" | "undo" | "redo"), argument) => return Some(parse_undo(name, argument)),
        ("approve", None) => Command::Decide { approve: true, token: None, reason: None },
        ("approve", Some(_)) => {
            decline("Nothing was approved. To approve, send `approve` with no other words.")
        }
        ("deny", reason) => Command::Decide { approve: false, token: None, reason },
        _ => return None,
    }))
}

/// Other words are refused, since "undo the last two" must not take back something that was not meant.
fn parse_undo(name: &str, argument: Option<String>) -> Input {
    let action = match (name, argument.map(|argument| argument.to_ascii_lowercase()).as_deref()) {
        ("changes", _) => UndoAction::Changes,
        ("undo", None) => UndoAction::Undo,
        ("undo", Some("all")) => UndoAction::UndoAll,
        ("redo", None) => UndoAction::Redo,
        ("redo", Some("all")) => UndoAction::RedoAll,
        _ => {
            let why = format!("Nothing was changed. Send `{name}` alone, or `{name} all`.");
            return Input::Command(Command::Decline { why });
        }
    };
    Input::Undo { action, target: None }
}

/// The queue in which an input waits for its turn.
pub(crate) fn queue_for(input: &Input) -> Queue {
    match input {
        Input::Command(Command::New | Command::Forget | Command::Model { .. }) => Queue::Ordinary,
        Input::Command(_) => Queue::Urgent,
        _ => Queue::Ordinary,
    }
}
