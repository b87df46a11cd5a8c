//! `operator doctor`: tries each part of the set-up for real, and says how to mend what fails.

mod commands;
mod host;
mod services;

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

pub(super) use self::host::check_writable;
pub(super) use self::services::{try_model, try_search};
use crate::config::{Config, Role, Source, redact};
use crate::text::reveal;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failure,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    remedy: Option<String>,
}

/// Makes the findings of the check with this name.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, message: impl Display) -> Finding {
        Finding {
            check: self.0,
            status: Status::Ok,
            message: redact(&message.to_string()).into(),
            remedy: None,
        }
    }

    fn warning(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding {
            status: Status::Warning,
            remedy: Some(redact(&remedy.to_string()).into()),
            ..self.ok(message)
        }
    }

    fn failure(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding { status: Status::Failure, ..self.warning(message, remedy) }
    }
}

/// Returns whether nothing failed.
pub(super) async fn run(source: &Source, as_json: bool) -> anyhow::Result<bool> {
    let (config, mut findings) = settings(source);
    if let Some(config) = &config {
        findings.extend(host::files(config));
        findings.push(host::store(config));
        let (commands, channels, models, voice, search, gateway) = tokio::join!(
            commands(config),
            join_all(config.channels.iter().map(services::channel)),
            join_all(config.models.entries.iter().map(|entry| services::model(config, entry))),
            join_all(config.models.voice.iter().map(services::voice)),
            services::search(&config.search_services),
            host::gateway(config),
        );
        findings.extend(commands.into_iter().chain(channels.into_iter().flatten()).chain(models));
        findings.extend(voice.into_iter().chain(search));
        findings.push(gateway);
    }
    let is_healthy = findings.iter().all(|finding| finding.status != Status::Failure);
    let report = match as_json {
        true => json!({"ok": is_healthy, "findings": findings}).to_string(),
        false => table(&findings),
    };
    // A reader who has gone must not turn a failure into exit code 0.
    let _ = writeln!(std::io::stdout(), "{report}");
    Ok(is_healthy)
}

/// Settings that the gateway would refuse may still be enough for the other checks.
fn settings(source: &Source) -> (Option<Config>, Vec<Finding>) {
    let check = Check("config");
    let config = match source.load(Role::Gateway) {
        Ok(config) => config,
        Err(mistakes) => {
            let remedy = "correct it; `operator config check` tries again";
            let findings = mistakes.to_string().lines().map(|line| check.failure(line, remedy)).collect();
            return (source.load(Role::Local).ok(), findings);
        }
    };
    let file = config.file.as_deref().map_or("no file; the environment".into(), Path::to_string_lossy);
    let mut findings = vec![check.ok(format!("{file} is valid"))];
    findings.extend(config.warnings.iter().map(|warning| {
        check.warning(warning.trim_start_matches("Warning: "), "change the setting, unless it is meant")
    }));
    if config.channels.is_empty() {
        findings.push(
            check.warning("no channel is enabled, so only the terminal works", "run `operator onboard`"),
        );
    }
    if config.models.entries.is_empty() {
        let remedy = "run `operator onboard`, or set a provider's key, such as ANTHROPIC_API_KEY";
        findings.push(Check("model").failure("no model is set up", remedy));
    }
    (Some(config), findings)
}

async fn commands(config: &Config) -> Vec<Finding> {
    match &config.worker.url {
        Some(url) => vec![services::worker(url, config.worker.token.as_ref()).await],
        None => host::sandbox(config).await,
    }
}

fn table(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for Finding { check, status, message, remedy } in findings {
        let label = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failure => "FAILURE",
        };
        lines.push(format!("{label:8}{check:10}{}", message.replace('\n', " ")));
        lines.extend(remedy.iter().map(|remedy| format!("{:18}Remedy: {remedy}", "")));
    }
    let count = |status| findings.iter().filter(|finding| finding.status == status).count();
    lines.push(format!("\nFailures: {}. Warnings: {}.", count(Status::Failure), count(Status::Warning)));
    reveal(&lines.join("\n"))
}
