//! `operator onboard`: from nothing to a config file for a bot that only its owner can use.

mod channel;
mod dialogue;
mod hosts;
mod model;
mod search;
mod voice;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::json;

use self::dialogue::{Dialogue, Skipped, say};
use super::doctor::check_writable;
use crate::config::{ConfigError, Draft, Role, Source};
use crate::service::Signals;

struct Onboarding {
    draft: Draft,
    dialogue: Dialogue,
}

/// Returns the file that was written, if any.
pub(super) async fn run(source: &Source) -> Result<Option<PathBuf>> {
    let mut signals = Signals::new()?;
    let draft = Draft::new(source).context("cannot read the config file")?;
    tokio::select! {
        written = Onboarding { draft, dialogue: Dialogue::default() }.run() => written,
        _ = signals.next() => bail!("\nStopped. Nothing was written."),
    }
}

impl Onboarding {
    async fn run(mut self) -> Result<Option<PathBuf>> {
        let file = self.draft.file.clone();
        let unwritable = || format!("cannot write {}", file.display());
        check_writable(file.parent().unwrap_or(&file)).with_context(unwritable)?;
        if unless_skipped(self.may_write().await)? != Some(true) {
            say("Nothing was changed.");
            return Ok(None);
        }
        self.draft.load(Role::Local)?;
        say(format!("This sets up a model and your chats, and then writes {}.", file.display()));
        say("Type `skip` at any question to leave that part out. Ctrl-C leaves without writing anything.");
        self.part(Self::model).await?;
        self.part(Self::voice).await?;
        while let Some(platform) = unless_skipped(self.pick_channel().await)?.flatten() {
            self.part(async |onboarding| onboarding.channel(platform).await).await?;
        }
        self.part(Self::search).await?;
        self.part(Self::preset).await?;
        self.part(Self::hosts).await?;

        self.draft.save().with_context(unwritable)?;
        say(format!("\nWrote {}, which only its owner can read.", file.display()));
        self.draft.source.load(Role::Gateway)?;
        Ok(Some(file))
    }

    async fn may_write(&mut self) -> Result<bool> {
        let Some(backup) = self.draft.backup() else { return Ok(true) };
        let (question, effect) = match self.draft.adopt_file() {
            Ok(()) => (
                "Change it?",
                "Settings that you are not asked about stay; comments and unknown keys do not.",
            ),
            Err(mistakes) => {
                say(mistakes.to_string());
                ("Start afresh?", "It cannot be loaded, so none of its settings would stay.")
            }
        };
        say(format!("{} exists already. {effect}", self.draft.file.display()));
        let replacing = if backup.exists() { ", in place of the copy that is there" } else { "" };
        say(format!("The old file would be kept as {}{replacing}.", backup.display()));
        self.dialogue.confirm(question, false).await
    }

    /// A part that is skipped, or that the environment stands in the way of, leaves no trace in the draft.
    async fn part(&mut self, questions: impl AsyncFnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let before = self.draft.clone();
        let Err(error) = questions(self).await else { return Ok(()) };
        if error.is::<ConfigError>() {
            say(error.to_string());
        } else if !error.is::<Skipped>() {
            return Err(error);
        }
        say("Skipped.");
        self.draft = before;
        Ok(())
    }

    async fn preset(&mut self) -> Result<()> {
        say("\nCommands");
        say(
            "The agent's commands run in a sandbox, and a guard also refuses everyday ones such as rm -rf, chmod, \
             kill and $(...). The `confined` preset allows those and relies on the sandbox; it asks you before git \
             push, ssh and the like, and still refuses sudo and system commands.",
        );
        let was_confined = self.draft.get("tools.exec.preset") == "confined";
        // Pressing Enter through an existing file changes nothing.
        let is_new = self.draft.backup().is_none();
        let confined = self.dialogue.confirm("Use the confined preset?", was_confined || is_new).await?;
        if confined != was_confined {
            self.draft.answer("tools.exec.preset", json!(if confined { "confined" } else { "standard" }))?;
        }
        Ok(())
    }
}

fn unless_skipped<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.is::<Skipped>() => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn say_what_is_next(file: &Path, option: Option<&Path>) {
    let command = option.map_or("operator".into(), |_| format!("operator --config {}", file.display()));
    say(format!("Start it with `{command}`, or have a running gateway take it up with `{command} reload`."));
    say(format!("`{command} doctor` checks the whole set-up."));
}
