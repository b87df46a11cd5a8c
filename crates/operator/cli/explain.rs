//! `operator explain`: the guard's verdict, with nothing run.

use std::io::{BufRead, Read};

use operator_sandbox::Sandbox;

use super::output::{self, Layout, verdict_style};
use crate::config::{Config, redact};
use crate::gate;
use crate::workspace::PrivateTmp;

/// Far beyond the longest command that can be parsed, however it is escaped.
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Explain {
    /// Print {"verdict", "reason"} as JSON
    #[arg(long)]
    json: bool,
    /// Read one JSON string a line, and judge each
    #[arg(long, requires = "json", conflicts_with = "command")]
    stdin: bool,
    /// The command, quoted as one argument
    #[arg(required_unless_present = "stdin")]
    command: Option<String>,
}

pub(super) async fn run(options: &Explain, config: &Config) -> anyhow::Result<()> {
    let has_private_tmp = has_private_tmp(config).await;
    let layout = Layout::stdout();
    let print = |(verdict, reason): (&str, String)| {
        let style = verdict_style(verdict);
        output::print(&match (options.json, redact(&reason)) {
            (true, reason) => output::json_line(&serde_json::json!({"verdict": verdict, "reason": reason}))?,
            (false, reason) if reason.is_empty() => layout.item(style, verdict),
            (false, reason) => layout.item(style, &format!("{verdict}: {reason}")),
        })
    };
    if let Some(command) = &options.command {
        return Ok(print(gate::explain(config, has_private_tmp, command))?);
    }
    let (mut input, mut line) = (std::io::stdin().lock(), Vec::new());
    while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let unparsed =
            |why: &str| ("deny", format!("Command blocked by safety guard (cannot be parsed): {why}"));
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            print(unparsed("it is over 64 KB. Put long scripts in a file."))?;
        } else if !text.trim_ascii().is_empty() {
            print(match serde_json::from_slice::<String>(text) {
                Ok(command) => gate::explain(config, has_private_tmp, &command),
                Err(error) => unparsed(&format!("the line is not a JSON string: {error}")),
            })?;
        }
        line.clear();
    }
    Ok(())
}

/// A worker decides that itself. On this machine it takes the sandbox's self-test to know.
async fn has_private_tmp(config: &Config) -> bool {
    match (config.worker.is_used(), config.sandbox.backend) {
        (true, _) => true,
        (false, None) => false,
        (false, Some(backend)) => Sandbox::probe(backend)
            .await
            .is_ok_and(|sandbox| PrivateTmp::of_gateway(config, &sandbox).is_ok()),
    }
}
