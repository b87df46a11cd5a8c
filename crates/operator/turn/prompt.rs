//! What the model is told besides the history. Nothing in the system prompt changes by itself, so it caches well.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Mutex, PoisonError};

use super::agent::Agent;
use super::ground_rules;
use crate::config::Config;
use crate::history::Entry;
use crate::store::{Input, Place, Turn};
use crate::workspace::{Instructions, Skill};

/// What the model answers to say nothing.
pub(super) const SILENCE: &str = "NO_REPLY";

pub(super) struct Context {
    pub(super) system: String,
}

impl Context {
    /// The workspace's files get at most `max_bytes` of the prompt.
    pub(super) async fn gather(agent: &Agent, turn: &Turn, max_bytes: usize) -> Self {
        let reader = agent.gate.workspaces.unjudged_reader(&turn.sender);
        let found = reader.instructions((turn.place == Place::Direct).then_some(&turn.sender)).await;
        let machine = found.as_ref().ok().and_then(|found| found.machine.as_ref());
        let mut system = ground_rules::write(&agent.config, turn, machine);
        match found {
            Ok(found) => add_instructions(&mut system, &found, max_bytes),
            Err(failure) => {
                tracing::warn!("going on without the workspace's instruction files: {}", failure.message);
                system += "\n\nThe workspace's instruction files, memory and skills could not be read, and are left out.";
            }
        }
        Self { system }
    }
}

/// The entry that opens a turn, if the model has a part in it.
pub(super) fn opening(config: &Config, turn: &Turn) -> Option<Entry> {
    let sent = jiff::Timestamp::from_millisecond(turn.at)
        .unwrap_or_default()
        .to_zoned_datetime(config.agent.timezone.clone());
    let mut head = sent.strftime("%a %Y-%m-%d %H:%M %Z").to_string();
    if turn.place != Place::Direct {
        let _ = write!(head, ", from {}", turn.sender.label());
    }
    if turn.origin.may_be_silent {
        let _ = write!(head, ": this does not mention you; answer {SILENCE} if it is not meant for you");
    }
    match &turn.input {
        Input::Message { text, images, .. } => {
            Some(Entry::User { text: format!("[{head}] {text}"), images: images.clone() })
        }
        Input::Scheduled { job, message, .. } => {
            let how = format!(
                "scheduled job {job} is due; act on it, or answer {SILENCE} if there is nothing to say"
            );
            Some(Entry::User { text: format!("[{head}: {how}] {message}"), images: Vec::new() })
        }
        Input::ProcessEnded(end) => {
            let how =
                format!("an automatic notice; act on it, or answer {SILENCE} if you have told of it already");
            Some(Entry::User { text: format!("[{head}: {how}] {}", end.with_output()), images: Vec::new() })
        }
        Input::Run { .. } | Input::Undo { .. } | Input::Files { .. } | Input::Command(_) => None,
    }
}

fn add_instructions(system: &mut String, found: &Instructions, max_bytes: usize) {
    let documents = found.documents.iter().filter(|(_, text)| !text.is_empty());
    let skills: String = found.skills.iter().map(skill_line).collect();
    let share =
        fair_share(documents.clone().map(|(_, text)| text.len()).chain([skills.len()]).collect(), max_bytes);
    for (path, text) in documents {
        let text = Instructions::shorten(text, share.min(Instructions::MAX_DOCUMENT_BYTES));
        let _ = write!(system, "\n\n# {path}\n{text}");
        if path.starts_with("memory/") && text.contains(Instructions::OMISSION) {
            *system += "\n[Shorten it when you can: merge its notes, and remove those that no longer hold.]";
        }
    }
    if !skills.is_empty() {
        let end = skills[..skills.floor_char_boundary(share)].rfind('\n').map_or(0, |last| last + 1);
        let _ = write!(system, "\n\n# Skills (read the file before using one)\n{}", &skills[..end]);
        if end < skills.len() {
            let count = skills[end..].lines().count();
            let _ =
                write!(system, "[{count} more are left out for lack of room. Look in skills/ for the rest.]");
        }
    }
    if !found.omissions.is_empty() {
        let _ = write!(system, "\n\n# Left out of this prompt\n{}", found.omissions.join("\n"));
    }
}

/// The most that one section may take. What short sections leave over goes to the long ones.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

fn skill_line(Skill { name, description, path, problem }: &Skill) -> String {
    let Some(problem) = problem else { return format!("- {name} ({path}): {description}\n") };
    warn_once(format!("the front matter of the skill {path:?} cannot be read: {problem}"));
    format!("- {name} ({path}): [Its description is left out, because its front matter is not valid YAML.]\n")
}

/// Skills are read for every message, and the log should not repeat itself that often.
fn warn_once(warning: String) {
    const MAX_REMEMBERED: usize = 256;
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    if !given.contains(&warning) {
        tracing::warn!("{warning}");
        if given.len() == MAX_REMEMBERED {
            given.clear();
        }
        given.insert(warning);
    }
}
