//! Running commands on this machine.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use operator_sandbox::{Command, Profile};

use super::host::{Host, Terms};
use super::offload;
use crate::config::Role;
use crate::tools::{ExecResult, Failure, FailureKind};

/// The longest timeout that a call may ask for, unless the configured default is longer.
const MAX_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) enum Program<'a> {
    Words(Vec<String>),
    Script(&'a str),
}

/// The zone as a value of `TZ`. A host's zone may have no name, and is then given by its present offset.
pub(super) fn tz_variable(zone: &TimeZone) -> String {
    zone.iana_name().map(String::from).unwrap_or_else(|| {
        let now = jiff::Timestamp::now().to_zoned_datetime(zone.clone());
        // POSIX counts westwards.
        let sign = if now.offset().is_negative() { '+' } else { '-' };
        let minutes = now.offset().seconds().unsigned_abs() / 60;
        format!("<{}>{sign}{}:{:02}", now.strftime("%z"), minutes / 60, minutes % 60)
    })
}

impl Host {
    pub(super) async fn exec(
        &self,
        workspace: &str,
        command: &str,
        working_dir: Option<&str>,
        timeout: Option<u64>,
        terms: &Terms,
    ) -> Result<ExecResult, Failure> {
        let text = command.to_owned();
        let words = offload::run(command.len(), move || operator_guard::plain_words(&text)).await;
        let program = words.map_or(Program::Script(command), Program::Words);
        let command = self.command(workspace, program, working_dir, &terms.profile).await?;
        self.run(workspace, command, timeout, terms).await
    }

    /// A command with this workspace's folders and environment.
    pub(super) async fn command(
        &self,
        workspace: &str,
        program: Program<'_>,
        working_dir: Option<&str>,
        profile: &Profile,
    ) -> Result<Command, Failure> {
        let asked = working_dir.unwrap_or(".").to_owned();
        let (root, working_dir) = self
            .with_files(workspace, move |files| Ok((files.root().to_owned(), files.resolve_dir(&asked)?)))
            .await?;
        let command = match program {
            Program::Words(words) => Command::program(words, &root, profile),
            Program::Script(script) => Command::shell(script, &root, profile),
        };
        let exec = &self.config.exec;
        let mut command = command
            .working_dir(&working_dir)
            .toolchains(&exec.toolchains)
            .allowed_paths(&exec.allowed_paths)
            .env("WORKSPACE_ID", workspace);
        if !self.config.policy.restricted
            && let Some(home) = std::env::home_dir()
        {
            command = command.env("HOME", home);
        }
        if matches!(self.role, Role::Worker) {
            command = command.env("NODE_ENV", "test");
        }
        Ok(exec.env.iter().fold(command, |command, (name, value)| command.env(name, value)))
    }

    pub(super) async fn run(
        &self,
        workspace: &str,
        command: Command,
        timeout: Option<u64>,
        terms: &Terms,
    ) -> Result<ExecResult, Failure> {
        let has_own_zone = self.config.exec.env.iter().any(|(name, _)| name == "TZ");
        let command = if has_own_zone { command } else { command.env("TZ", &terms.timezone) };
        let default = terms.default_timeout;
        let asked = timeout.filter(|&seconds| seconds > 0).map_or(default, Duration::from_secs);
        let output = self.sandbox().await?.run(command, asked.min(MAX_TIMEOUT.max(default))).await;
        let output = output.map_err(|error| {
            FailureKind::Unavailable.because(format!("the command could not start: {error}"))
        })?;
        let mut stderr = output.stderr;
        let quota = Arc::clone(&self.quota);
        if let Err(failure) = self.with_files(workspace, move |files| quota.check(&files)).await {
            stderr = format!("{stderr}\noperator: {}\n", failure.message);
        }
        Ok(ExecResult {
            exit_code: output.exit_code,
            stdout: output.stdout,
            stderr,
            duration_ms: output.duration.as_millis() as u64,
            truncated: output.truncated,
            timed_out: output.timed_out,
            ..ExecResult::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_without_a_name_is_given_by_its_offset() {
        for (rule, expected) in [("IST-5:30", "<+0530>-5:30"), ("BRT3", "<-0300>+3:00")] {
            assert_eq!(tz_variable(&TimeZone::posix(rule).unwrap()), expected);
        }
    }
}
