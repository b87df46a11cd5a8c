//! `operator config`.

use std::path::Path;

use super::logging;
use super::output::{self, Layout, PLAIN};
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
    let (config, lines) = match command {
        ConfigCommand::Check => {
            let config = source.load(Role::Gateway)?;
            let lines = summary(&config).lines().map(String::from).collect();
            (config, lines)
        }
        ConfigCommand::Show => source.describe()?,
        ConfigCommand::Schema => return Ok(output::print(&format!("{:#}\n", config::json_schema()))?),
    };
    config.warnings.iter().for_each(|warning| logging::print_warning(warning));
    let layout = Layout::stdout();
    Ok(output::print(&lines.iter().map(|line| layout.item(PLAIN, line)).collect::<String>())?)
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
