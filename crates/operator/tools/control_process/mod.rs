//! Takes a gateway's request to a process on a worker. Models use the tool `process`.

use serde::{Deserialize, Serialize};

use super::spec::Offer;
use super::tool::{Context, Effect, Subject, Tool};
use crate::workspace::{Failure, Outcome, ProcessRequest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ControlProcess {
    key: String,
    request: ProcessRequest,
}

impl Tool for ControlProcess {
    const NAME: &str = "control_process";
    const RUNS_ON_WORKER: bool = true;
    /// A process that the worker has started needs its gateway to wait for it.
    const CAN_BE_TURNED_OFF: bool = false;

    fn offer() -> Option<Offer> {
        None
    }

    fn judged_as(&self) -> &str {
        "process"
    }

    fn effect(&self) -> Effect {
        match self.request {
            ProcessRequest::Input { .. } | ProcessRequest::Stop => Effect::ControlsProcess,
            ProcessRequest::Wait | ProcessRequest::Read { .. } | ProcessRequest::LastOutput => {
                Effect::ReadsOnly
            }
        }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Arguments
    }

    async fn run(&self, context: Context<'_>) -> Result<Outcome, Failure> {
        context.workspace.process(&self.key).send(self.request.clone()).await
    }
}
