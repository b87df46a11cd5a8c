//! Questions and answers, a line each, on a terminal or through pipes.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Result, bail, ensure};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::oneshot;

use crate::cli::output::{self, Layout};

const MAX_ANSWER_BYTES: u64 = 4096;

/// The answer was `skip`.
#[derive(Debug, thiserror::Error)]
#[error("skipped")]
pub(super) struct Skipped;

/// Services' words pass through here, so they are made harmless.
pub(super) fn say(text: impl AsRef<str>) {
    let _ = output::print(&Layout::stdout().prose(text.as_ref()));
}

#[derive(Default)]
pub(super) struct Dialogue {
    /// A read that nobody waited out. It cannot be called off, so it answers the next question.
    reading: Option<oneshot::Receiver<io::Result<Vec<u8>>>>,
}

impl Dialogue {
    /// Empty only if `default` is.
    pub(super) async fn ask(&mut self, question: &str, default: &str) -> Result<String> {
        prompt(&if default.is_empty() { format!("{question}:") } else { format!("{question} [{default}]:") });
        let answer = self.line().await?;
        Ok(if answer.is_empty() { default.into() } else { answer })
    }

    pub(super) async fn ask_secret(&mut self, question: &str) -> Result<String> {
        let _hidden = HiddenTyping::begin();
        self.ask(&format!("{question} (hidden)"), "").await
    }

    pub(super) async fn confirm(&mut self, question: &str, default: bool) -> Result<bool> {
        loop {
            prompt(&format!("{question} [{}]", if default { "Y/n" } else { "y/N" }));
            match self.line().await?.to_lowercase().as_str() {
                "" => return Ok(default),
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => say("Please answer y or n."),
            }
        }
    }

    /// The position of the name that was picked, or None for an empty answer.
    pub(super) async fn choose(&mut self, question: &str, names: &[&str]) -> Result<Option<usize>> {
        names.iter().zip(1..).for_each(|(name, number)| say(format!("  {number}. {name}")));
        loop {
            let answer = self.ask(question, "").await?;
            let is_meant = |(name, number): (&&str, u32)| {
                answer == number.to_string() || answer.eq_ignore_ascii_case(name)
            };
            match names.iter().zip(1..).position(is_meant) {
                None if !answer.is_empty() => {
                    say(format!("Please type a name or a number from 1 to {}.", names.len()))
                }
                picked => return Ok(picked),
            }
        }
    }

    /// Safe to cancel.
    pub(super) async fn line(&mut self) -> Result<String> {
        let bytes = self.reading.get_or_insert_with(read_on_own_thread).await;
        self.reading = None;
        let bytes = bytes??;
        if bytes.is_empty() || !io::stdin().is_terminal() {
            say("");
        }
        ensure!(
            !bytes.is_empty(),
            "The input ended before the last question, so nothing was written. `operator onboard` is for a \
             terminal; without one, set variables such as {} and ANTHROPIC_API_KEY.",
            crate::config::example_channel_variables().join(", ")
        );
        ensure!(
            bytes.len() as u64 <= MAX_ANSWER_BYTES,
            "An answer is longer than {MAX_ANSWER_BYTES} bytes, so nothing was written."
        );
        let answer = String::from_utf8_lossy(&bytes).trim().to_owned();
        if answer.eq_ignore_ascii_case("skip") {
            bail!(Skipped);
        }
        Ok(answer)
    }
}

fn prompt(text: &str) {
    let _ = output::print(&format!("{} ", Layout::stdout().prose(text).trim_end()));
}

/// The runtime would wait for a `spawn_blocking` read at exit; nothing waits for a plain thread.
fn read_on_own_thread() -> oneshot::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        let read = io::stdin().lock().take(MAX_ANSWER_BYTES + 1).read_until(b'\n', &mut line);
        sender.send(read.map(|_| line))
    });
    receiver
}

/// Holds the terminal's mode from before, and puts it back when dropped, as on Ctrl-C.
struct HiddenTyping(Termios);

impl HiddenTyping {
    fn begin() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut hidden = before.clone();
        hidden.local_modes = (hidden.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(io::stdin(), OptionalActions::Now, &hidden).ok()?;
        Some(Self(before))
    }
}

impl Drop for HiddenTyping {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
