//! The tool `process`. A chat can see and control only its own processes, from any of its threads.

pub(super) mod start;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::store::{ConversationId, Ending, ProcessId, ProcessRecord, Store, StoreError};
use crate::text::code_span;
use crate::workspace::{
    Failure, FailureKind, Outcome, ProcessHandle, ProcessReport, ProcessRequest, WorkspaceId,
};

const MAX_WAIT_SECONDS: u64 = 300;
const MAX_INPUT_BYTES: usize = 60_000;
/// A worker that takes longer ends the process when it notices that nobody waits for it.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Output,
    Input,
    Stop,
}

/// Manage this chat's background commands. output returns what is new.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Process {
    /// What to do.
    action: Action,
    /// From exec.
    #[schemars(with = "Option<u64>")]
    process_id: Option<ProcessId>,
    /// For input. A final newline is added if missing.
    text: Option<String>,
    /// How long output may wait for more.
    wait_seconds: Option<u64>,
}

impl Tool for Process {
    const NAME: &str = "process";
    const RUNS_ON_WORKER: bool = false;

    fn offer() -> Option<Offer> {
        Some(Offer::of::<Self>(Self::NAME))
    }

    fn effect(&self) -> Effect {
        match self.action {
            Action::List | Action::Output => Effect::ReadsOnly,
            Action::Input | Action::Stop => Effect::ControlsProcess,
        }
    }

    fn subject(&self) -> Subject<'_> {
        match (self.action, self.process_id) {
            (Action::Input, Some(id)) => Subject::ProcessInput(id),
            _ => Subject::Arguments,
        }
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        let (turn, store) = (context.require_chat()?.turn, context.store);
        if self.action == Action::List {
            return Ok(Outcome::Text(list(&store.running_processes(Some(turn.conversation)).await?)));
        }
        let id = self
            .process_id
            .ok_or_else(|| FailureKind::Invalid.because("process_id is missing; list shows them"))?;
        let record = store.process(turn.conversation, id).await?;
        let record = record
            .ok_or_else(|| FailureKind::NotFound.because(format!("there is no process {id} in this chat")))?;
        let workspace_of = |person| WorkspaceId::of_person(context.config, person);
        let workspace = workspace_of(&record.creator);
        let process = context.workspace.process_in(&workspace, &record.key);
        let result = match self.action {
            Action::Input => {
                if workspace != workspace_of(&turn.sender) {
                    return Err(FailureKind::Forbidden
                        .because(format!("process {id} runs in another person's workspace")));
                }
                return self.input(&record, &process).await;
            }
            Action::Stop => report(id, stop(store, &record, &process, turn.conversation).await?),
            Action::List | Action::Output => self.output(record, &process).await?,
        };
        Ok(outcome(result))
    }
}

impl Process {
    async fn output(&self, record: ProcessRecord, process: &ProcessHandle) -> Result<Value, Failure> {
        let asked = self.wait_seconds.unwrap_or(0);
        let wait = Duration::from_secs(asked.min(MAX_WAIT_SECONDS));
        match (process.report(ProcessRequest::Read { wait }).await, record.ending) {
            (Ok(new), recorded) => {
                // A worker cannot tell why its gateway stopped waiting.
                let mut result = report(record.id, ProcessReport { ending: recorded.or(new.ending), ..new });
                if asked > MAX_WAIT_SECONDS {
                    result["note"] = json!(format!("wait_seconds was shortened to {MAX_WAIT_SECONDS}"));
                }
                Ok(result)
            }
            (Err(failure), None) => Err(failure),
            (Err(failure), ending) => {
                let mut result = report(record.id, ProcessReport { ending, ..ProcessReport::default() });
                result["note"] = json!(failure.message);
                Ok(result)
            }
        }
    }

    async fn input(&self, record: &ProcessRecord, process: &ProcessHandle) -> Result<Outcome, Failure> {
        if let Some(ending) = &record.ending {
            return Err(FailureKind::Invalid.because(format!("process {} {ending}", record.id)));
        }
        let text = self.text.clone().filter(|text| text.len() <= MAX_INPUT_BYTES);
        let mut text = text.ok_or_else(|| {
            FailureKind::Invalid.because(format!(
                "input needs a text of 1 to {MAX_INPUT_BYTES} bytes; \"\\n\" sends an empty line"
            ))
        })?;
        if !text.ends_with('\n') {
            text.push('\n');
        }
        Ok(match process.send(ProcessRequest::Input { text }).await? {
            Outcome::Process(_) => Outcome::Text("Sent. Use output to see what follows.".into()),
            unknown => unknown,
        })
    }
}

/// Ends a process at the request of the conversation `from`. The report has an earlier ending if there was one.
pub(crate) async fn stop(
    store: &Store,
    record: &ProcessRecord,
    process: &ProcessHandle,
    from: ConversationId,
) -> Result<ProcessReport, StoreError> {
    store.stop_process(record, from).await?;
    let last = tokio::time::timeout(TIME_TO_STOP, process.report(ProcessRequest::Stop)).await;
    let last = last.ok().and_then(Result::ok).unwrap_or_default();
    Ok(ProcessReport { ending: record.ending.clone().or(Some(Ending::Stopped)), ..last })
}

/// Running processes in Markdown, a line each.
pub(crate) fn list(processes: &[ProcessRecord]) -> String {
    let line = |process: &ProcessRecord| {
        format!(
            "- Process {}, running for {:#}: {}\n",
            process.id,
            process.age(),
            code_span(&process.short_command())
        )
    };
    match processes {
        [] => "No background command is running in this chat.".into(),
        _ => processes.iter().map(line).collect(),
    }
}

/// Whether a command is a shell with no script, so that its input is a series of commands.
pub(crate) fn reads_commands(command: &str) -> bool {
    const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "fish"];
    command.split([';', '&', '|', '(', ')', '\n']).any(|part| {
        let is_operand = |word: &&str| !word.starts_with(['-', '+']) && !word.contains('>');
        let last = part.split_whitespace().rfind(is_operand).unwrap_or_default().trim_matches(['"', '\'']);
        SHELLS.contains(&last.rsplit('/').next().unwrap_or(last))
    })
}

/// What the model reads.
fn report(
    id: ProcessId,
    ProcessReport { output, skipped_bytes, ending, refused_hosts }: ProcessReport,
) -> Value {
    let status = ending.as_ref().map_or_else(|| "running".into(), Ending::to_string);
    let mut result = json!({"process_id": id, "status": status, "output": output});
    if let Some(Ending::Exited { code }) = ending {
        result["exit_code"] = json!(code);
    }
    if skipped_bytes > 0 {
        result["earlier_bytes_not_kept"] = json!(skipped_bytes);
    }
    if !refused_hosts.is_empty() {
        result["refused_hosts"] = json!(refused_hosts);
    }
    result
}

fn outcome(report: Value) -> Outcome {
    let refused_hosts = Vec::deserialize(&report["refused_hosts"]).unwrap_or_default();
    Outcome::text_with_refusals(report.to_string(), refused_hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shell_without_a_script_reads_commands() {
        for command in
            ["bash", "/bin/sh -i", "cd a && bash --norc 2>&1", "cat | sh", "env A=1 zsh", "bash -c 'bash'"]
        {
            assert!(reads_commands(command), "{command}");
        }
        for command in ["bash install.sh", "./run.sh", "python3 -i", "sh -c 'read name'", ""] {
            assert!(!reads_commands(command), "{command}");
        }
    }
}
