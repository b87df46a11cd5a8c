//! `operator agent`: the chat in the terminal.

use std::io::{IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use tracing::level_filters::LevelFilter;

use super::{logging, output};
use crate::config::Config;
use crate::daemon;
use crate::turn::commands;

const MAX_INPUT_BYTES: u64 = 1 << 20;

#[derive(clap::Args, Default)]
pub(super) struct Agent {
    /// Answer this once, on standard output
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Add standard input, of at most 1 MiB, to the message
    #[arg(long, requires = "message")]
    stdin: bool,
}

/// Returns whether all went well.
pub(super) async fn run(options: Agent, config: Config) -> Result<bool> {
    logging::start(LevelFilter::WARN, &config.warnings);
    let message = match options.message {
        Some(message) if options.stdin => Some(with_standard_input(message)?),
        message => message,
    };
    if message.is_none() && std::io::stdin().is_terminal() {
        output::note(
            "Chatting in the terminal. /help lists the commands, Ctrl-C stops a turn, Ctrl-D leaves.",
        );
    }
    daemon::serve_terminal(config, message.as_deref()).await
}

fn with_standard_input(message: String) -> Result<String> {
    if std::io::stdin().is_terminal() {
        output::note("Type or paste the text, and end it with Ctrl-D.");
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)
        .context("cannot read standard input")?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "standard input is longer than 1 MiB; put it in the workspace, and name the file in the message"
    );
    let (input, ..) = encoding_rs::UTF_8.decode(&bytes);
    if input.trim().is_empty() {
        output::note("Standard input is empty, so the message goes alone.");
        return Ok(message);
    }
    let whole = format!("{message}\n\n{}", input.replace("\r\n", "\n").trim_end());
    // After /run, a shell would run the input.
    ensure!(
        commands::parse(&whole).is_none(),
        "--stdin adds to a message for the model, not to a chat command"
    );
    Ok(whole)
}
