//! `operator config`.

use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::config::{self, Config, Role, Source};

#[derive(clap::Subcommand)]
pub(super) enum ConfigCommand {
    /// Validate the configuration as the gateway would, without connecting to anything
    Check,
    /// Print each effective value and where it came from, with secrets masked
    Show,
    /// Print the JSON Schema of the config file
    Schema,
}

pub(super) fn run(command: ConfigCommand, source: &Source) -> anyhow::Result<()> {
    let (warnings, output) = match command {
        ConfigCommand::Check => {
            let config = source.load(Role::Gateway)?;
            let summary = summary(&config);
            (config.warnings, summary)
        }
        ConfigCommand::Show => {
            let (config, lines) = source.describe()?;
            (config.warnings, lines.join("\n"))
        }
        ConfigCommand::Schema => (Vec::new(), format!("{:#}", config::json_schema())),
    };
    let warned = warnings.iter().try_for_each(|warning| writeln!(std::io::stderr(), "{warning}"));
    match warned.and(writeln!(std::io::stdout(), "{output}")) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn summary(config: &Config) -> String {
    let channels: Vec<_> = config.channels.iter().map(|channel| channel.connection.platform.name()).collect();
    format!(
        "The configuration is valid.\nFile: {}\nModel: {}\nChannels: {}",
        config.file.as_deref().map_or("none".into(), Path::to_string_lossy),
        config.models.default.as_deref().unwrap_or("none"),
        if channels.is_empty() { "none".into() } else { channels.join(", ") },
    )
}
