//! What can be asked of a process, and the answer. Both travel between a gateway and its worker.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::Ending;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ProcessRequest {
    /// Waits for the end and reports the last of the output. Giving up this request ends the process.
    Wait,
    /// Reports the output that has not been read yet. If there is none, it waits this long for some.
    Read {
        wait: Duration,
    },
    Input {
        text: String,
    },
    /// Ends the process and reports the output that has not been read yet.
    Stop,
    /// Reports the last output of a command in the foreground.
    LastOutput,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ProcessReport {
    pub(crate) output: String,
    /// How much came before `output` and is no longer kept.
    pub(crate) skipped_bytes: u64,
    /// `None` while it runs.
    pub(crate) ending: Option<Ending>,
    /// Those since the last read. The output names them too.
    #[serde(default)]
    pub(crate) refused_hosts: Vec<String>,
}
