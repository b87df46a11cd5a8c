//! The command line.

mod agent;
mod audit;
mod backup;
mod config;
mod cron;
mod dashboard;
mod doctor;
mod explain;
mod history;
mod logging;
#[cfg(test)]
mod manual;
mod onboard;
mod output;
mod status;
mod table;
mod time;
mod usage;

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::config::{Config, ConfigError, Role, Source, StoreLocation};
use crate::daemon::{self, Request};
use crate::{tools, worker};

const EXIT_CONFIG: u8 = 78;

/// An AI agent with a sandboxed shell and files, for your chats.
///
/// With no command it runs the gateway, after `onboard` if nothing is set up yet and there is a terminal.
#[derive(Parser)]
#[command(name = "operator", version)]
struct Cli {
    /// The config file, JSON or TOML [default: $OPERATOR_CONFIG, else config.json or config.toml in ~/.operator]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Set up a model and chat channels, and write the config file
    Onboard,
    /// Run the daemon
    Gateway,
    /// Chat in the terminal
    Agent(agent::Agent),
    /// Serve many workspaces over HTTP
    Worker {
        /// Serve without a token; only on a loopback address
        #[arg(long)]
        no_token: bool,
    },
    /// Judge a command without running it
    Explain(explain::Explain),
    /// Try the settings, tokens, models, store, sandbox and MCP servers, and say how to mend what fails
    Doctor(doctor::Doctor),
    /// Show the running gateway's state
    Status {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a link that opens the dashboard in a browser
    Dashboard(dashboard::Dashboard),
    /// Have the running gateway read its settings again
    Reload,
    /// Check or show the settings
    #[command(subcommand)]
    Config(config::ConfigCommand),
    /// List the conversations, or print the transcript of one
    History(history::History),
    /// Show the tool calls that were made
    Audit(audit::Audit),
    /// Show the tokens that were used, and what they cost
    Usage(usage::Usage),
    /// Show or end scheduled jobs
    #[command(subcommand)]
    Cron(cron::CronCommand),
    /// Write a consistent copy of the store, also while the gateway runs
    Backup {
        /// The copy; it must not exist yet
        file: PathBuf,
    },
    /// Put a backup in place of the store, and keep what it replaces; no gateway may be running
    Restore {
        /// A file that `operator backup` wrote
        file: PathBuf,
    },
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_daemon = matches!(cli.command, None | Some(Command::Gateway | Command::Worker { .. }));
    // One thread is enough, since the store and file work have their own, and it keeps events in order.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(cli.command, cli.config));
        // This drops the tasks, which ends their commands.
        runtime.shutdown_timeout(Duration::from_millis(200));
        if is_daemon {
            crate::service::wait_for_commands_to_end();
        }
        result
    });
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        logging::print_fatal_error(&format!("{error:#}"), is_daemon);
        if error.is::<ConfigError>() { ExitCode::from(EXIT_CONFIG) } else { ExitCode::FAILURE }
    })
}

async fn run(command: Option<Command>, file: Option<PathBuf>) -> Result<ExitCode> {
    let tools = tools::signatures().collect();
    let source = &Source { file, tools };
    let local = || source.load(Role::Local);
    let Some(command) = command else { return start(source).await };
    match command {
        Command::Onboard => {
            if let Some(written) = onboard::run(source).await? {
                onboard::say_what_is_next(&written, source.file.as_deref());
            }
        }
        Command::Doctor(options) => return doctor::run(options, source).await.map(exit_code),
        Command::Gateway => return serve_gateway(source).await,
        Command::Agent(options) => return agent::run(options, local()?).await.map(exit_code),
        Command::Worker { no_token } => {
            let config = source.load(Role::Worker)?;
            logging::start(LevelFilter::INFO, &config.warnings);
            worker::serve(config, source.clone(), no_token).await?;
        }
        Command::Explain(options) => {
            let config = local()?;
            logging::start(LevelFilter::WARN, &config.warnings);
            explain::run(&options, &config).await?;
        }
        Command::Status { json } => status::print(
            &daemon::ask_daemon(&locate_store(source)?.state_dir, Request::Status).await?,
            json,
        )?,
        Command::Reload => {
            // The gateway judges the rest of the settings, so that a refusal is in its log too.
            let state_dir = source.locate_store()?.state_dir;
            let status = daemon::ask_daemon(&state_dir, Request::Reload).await?;
            status.warnings.iter().for_each(|warning| logging::print_warning(warning));
            output::note_for_scripts_too("Reloaded.")?;
        }
        Command::Dashboard(options) => dashboard::run(options, source).await?,
        Command::Config(command) => config::run(command, source)?,
        Command::History(options) => history::run(options, &locate_store(source)?).await?,
        Command::Audit(options) => audit::run(options, &locate_store(source)?).await?,
        Command::Usage(options) => usage::run(options, &locate_store(source)?).await?,
        Command::Cron(command) => cron::run(command, &locate_store(source)?).await?,
        Command::Backup { file: copy } => backup::back_up(&locate_store(source)?, &copy)?,
        Command::Restore { file } => backup::restore(&locate_store(source)?, &file)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "operator", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn locate_store(source: &Source) -> Result<StoreLocation, ConfigError> {
    let location = source.locate_store()?;
    if location.has_other_mistakes {
        logging::print_warning("Warning: the settings have mistakes; `operator config check` lists them.");
    }
    Ok(location)
}

async fn start(source: &Source) -> Result<ExitCode> {
    let is_unset = |config: Config| {
        config.file.is_none() && config.channels.is_empty() && config.models.entries.is_empty()
    };
    if std::io::stdin().is_terminal() && is_unset(source.load(Role::Gateway)?) {
        onboard::run(source).await?;
        output::note("Starting. Next time, `operator` starts at once.\n");
    }
    serve_gateway(source).await
}

async fn serve_gateway(source: &Source) -> Result<ExitCode> {
    let config = source.load(Role::Gateway)?;
    if config.channels.is_empty() && std::io::stdin().is_terminal() {
        output::note("No channel is enabled; `operator onboard` sets one up.");
        return agent::run(agent::Agent::default(), config).await.map(exit_code);
    }
    logging::start(LevelFilter::INFO, &config.warnings);
    if config.channels.is_empty() {
        let why = format!(
            "no channel is enabled, and there is no terminal to chat in. Run `operator onboard`, or give a channel \
             its token and allow_from, as with {}",
            crate::config::example_channel_variables().join(" and ")
        );
        return Err(ConfigError::new(why).into());
    }
    daemon::serve(config, source.clone()).await?;
    Ok(ExitCode::SUCCESS)
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
