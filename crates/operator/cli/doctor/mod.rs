//! `operator doctor`: tries each part of the set-up for real, and says how to mend what fails.

mod commands;
mod extensions;
mod host;
mod paths;
mod report;
mod services;
mod worker;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

pub(super) use self::host::check_writable;
use self::report::{Check, Finding};
pub(super) use self::services::{try_model, try_search};
use super::output::{self, Layout};
use crate::config::{Config, Role, Source};

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Check this machine as a worker, with the settings that `operator worker` would get
    #[arg(long)]
    worker: bool,
}

/// Returns whether nothing failed.
pub(super) async fn run(options: Doctor, source: &Source) -> anyhow::Result<bool> {
    if !options.json && Layout::stderr().width.is_some() {
        output::note("Trying each part. A model or a server that does not answer gets up to a minute.\n");
    }
    let role = if options.worker { Role::Worker } else { Role::Gateway };
    let (config, mut findings) = settings(source, role);
    if let Some(config) = config {
        findings.extend(host::modes(&config));
        findings.extend(if options.worker {
            as_worker(&config).await
        } else {
            as_gateway(&Arc::new(config)).await
        });
    }
    Ok(report::print(&findings, options.json)?)
}

async fn as_gateway(config: &Arc<Config>) -> Vec<Finding> {
    let workspace = (!config.worker.is_used())
        .then(|| host::workspace(&config.agent.workspace, "agents.defaults.workspace"));
    let mut findings: Vec<_> = workspace.into_iter().chain([host::store(config)]).collect();
    let (commands, channels, models, voice, search, extensions, gateway) = tokio::join!(
        commands(config),
        join_all(config.channels.iter().map(services::channel)),
        join_all(config.models.entries.iter().map(|entry| services::model(config, entry))),
        join_all(config.models.voice.iter().map(services::voice)),
        services::search(&config.search_services),
        extensions::run(config),
        host::gateway(config),
    );
    findings.extend(commands.into_iter().chain(channels.into_iter().flatten()).chain(models));
    findings.extend(voice.into_iter().chain(search).chain(extensions).chain([gateway]));
    findings
}

async fn as_worker(config: &Config) -> Vec<Finding> {
    let mut findings = vec![host::workspace(&config.worker.root, "worker.root"), host::store(config)];
    findings.extend(host::sandbox(config, Role::Worker).await);
    findings.extend(worker::own(config).await);
    findings
}

/// Settings that the gateway would refuse may still be enough for the other checks.
fn settings(source: &Source, role: Role) -> (Option<Config>, Vec<Finding>) {
    let check = Check("config");
    let config = match source.load(role) {
        Ok(config) => config,
        Err(mistakes) => {
            let (remedy, partial) = match role {
                Role::Worker => ("correct it, and run this again", None),
                _ => ("correct it; `operator config check` tries again", source.load(Role::Local).ok()),
            };
            let findings = mistakes.to_string().lines().map(|line| check.failure(line, remedy)).collect();
            return (partial, findings);
        }
    };
    let file = config.file.as_deref().map_or("no file; the environment".into(), Path::to_string_lossy);
    let mut findings = vec![check.ok(format!("{file} is valid"))];
    findings.extend(config.warnings.iter().map(|warning| {
        check.warning(warning.trim_start_matches("Warning: "), "change the setting, unless it is meant")
    }));
    if role == Role::Gateway && config.channels.is_empty() {
        findings.push(
            check.warning("no channel is enabled, so only the terminal works", "run `operator onboard`"),
        );
    }
    if role == Role::Gateway && config.models.entries.is_empty() {
        let remedy = "run `operator onboard`, or set a provider's key, such as ANTHROPIC_API_KEY";
        findings.push(Check("model").failure("no model is set up", remedy));
    }
    (Some(config), findings)
}

async fn commands(config: &Config) -> Vec<Finding> {
    if !config.worker.is_used() {
        return host::sandbox(config, Role::Gateway).await;
    }
    join_all(config.worker.urls.iter().map(|url| worker::remote(url, &config.worker))).await
}
