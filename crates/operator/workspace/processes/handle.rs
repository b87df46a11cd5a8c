//! Reaching a process, wherever it runs.

use std::sync::Arc;

use serde_json::json;

use super::Processes;
use super::protocol::{ProcessReport, ProcessRequest};
use crate::workspace::host::Host;
use crate::workspace::workers::{RemoteWorkspace, Workers};
use crate::workspace::{CallSettings, Delegation, Failure, FailureKind, Outcome, WorkspaceId};

/// It borrows nothing, so that a task can wait on it through reloads.
pub(crate) struct ProcessHandle {
    processes: Arc<Processes>,
    workers: Option<(Workers, Delegation)>,
    workspace: WorkspaceId,
    key: String,
    /// Input is an effect, so it takes a permit. Reading and stopping do not.
    pub(in crate::workspace) may_send_input: bool,
}

impl ProcessHandle {
    pub(in crate::workspace) fn new(
        host: &Host,
        workers: Option<&Workers>,
        workspace: &WorkspaceId,
        key: &str,
    ) -> Self {
        let delegation = || Delegation::of(&CallSettings::for_tool(&host.config, "process"));
        Self {
            processes: Arc::clone(&host.processes),
            workers: workers.map(|workers| (workers.clone(), delegation())),
            workspace: workspace.clone(),
            key: key.into(),
            may_send_input: false,
        }
    }

    /// Gives an [`Outcome::Process`], or an unknown outcome if a worker got input and did not answer.
    pub(crate) async fn send(&self, request: ProcessRequest) -> Result<Outcome, Failure> {
        let is_input = matches!(request, ProcessRequest::Input { .. });
        if is_input && !self.may_send_input {
            return Err(FailureKind::Forbidden.because("this call may only read the process's output"));
        }
        // It is looked for here first, since a reload may have brought in the worker after it started.
        if let Some(process) = self.processes.find(&self.key) {
            return process.answer(request).await.map(Outcome::Process);
        }
        match (&self.workers, request) {
            (Some((workers, delegation)), request) => {
                let remote = RemoteWorkspace {
                    workers,
                    id: &self.workspace,
                    delegation: delegation.clone(),
                    may_write: is_input,
                };
                remote.run("control_process", &json!({"key": self.key, "request": request})).await
            }
            (None, ProcessRequest::LastOutput) => {
                let output = self.processes.foreground.get(&self.workspace, &self.key);
                Ok(Outcome::Process(ProcessReport { output, ..ProcessReport::default() }))
            }
            (None, _) => {
                Err(FailureKind::NotFound.because("the process has ended, and its output is no longer kept"))
            }
        }
    }

    /// [`Self::send`] for the requests that are safe to repeat.
    pub(crate) async fn report(&self, request: ProcessRequest) -> Result<ProcessReport, Failure> {
        match self.send(request).await? {
            Outcome::Process(report) => Ok(report),
            _ => Err(FailureKind::Unavailable.because("the worker's answer does not fit the request")),
        }
    }
}
