//! The life of a background command: recording it, starting it, and recording its end.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;

use super::{outcome, report};
use crate::config::redact;
use crate::store::{Ending, Input, ProcessId, RETRY_INTERVAL, Store, Turn};
use crate::text::random_id;
use crate::tools::start_process::StartProcess;
use crate::tools::tool::{Context, Refusal, Tool};
use crate::workspace::{Failure, Outcome, ProcessHandle, ProcessReport, ProcessRequest};

/// Long enough for most commands to print their first lines, or to fail.
const FIRST_OUTPUT: Duration = Duration::from_millis(700);
/// Otherwise a model that restarts a failing command would spend tokens for ever.
const MAX_CHAIN: u32 = 20;

pub(in crate::tools) fn refusal(turn: &Turn) -> Option<Refusal> {
    matches!(&turn.input, Input::ProcessEnded(end) if end.chain >= MAX_CHAIN).then_some(Refusal {
        rule: "process-chain",
        why: "too many background commands have followed each other with no message from a person. Ask them whether to go on.",
    })
}

pub(in crate::tools) async fn start(
    command: String,
    working_dir: Option<String>,
    has_timeout: bool,
    context: Context<'_>,
) -> Result<Outcome, Failure> {
    let (turn, store, key) = (context.require_chat()?.turn, context.store, random_id(20));
    let time_limit = context.config.exec.background_time;

    let mut unfinished = StopUnlessFinished { store, key: Some(key.clone()) };
    let id = store.add_process(turn, key.clone(), command.clone(), working_dir.clone()).await?;
    let (reader, watched) = (context.workspace.process(&key), context.workspace.process(&key));
    let start = StartProcess { key: key.clone(), command, working_dir, time_limit };
    if let unknown @ Outcome::Unknown { .. } = start.run(context).await? {
        return Ok(unknown);
    }
    let watcher = tokio::spawn(record_end(store.clone(), id, key, watched));
    let _ = tokio::time::timeout(FIRST_OUTPUT, watcher).await;
    // It has started, so a failure to read must not look like a failure to start.
    let first = reader.report(ProcessRequest::Read { wait: Duration::ZERO }).await.unwrap_or_default();
    unfinished.key = None;

    let mut result = report(id, first);
    if has_timeout {
        result["note"] = json!(format!(
            "timeout does not apply in the background; the limit is {} s",
            time_limit.as_secs()
        ));
    }
    Ok(outcome(result))
}

/// The process lives only as long as this waits for it.
async fn record_end(store: Store, id: ProcessId, key: String, process: ProcessHandle) {
    let report = tokio::select! {
        biased;
        report = process.report(ProcessRequest::Wait) => report,
        () = store.process_closed(id) => return,
    };
    let ProcessReport { output, ending, .. } = report.unwrap_or_else(|failure| {
        tracing::warn!("background process {id} is lost: {}", failure.message);
        ProcessReport::default()
    });
    let (ending, output) = (ending.unwrap_or(Ending::WorkerLost), redact(&output).into_owned());
    while store.end_process(key.clone(), ending.clone(), output.clone()).await.is_err() {
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

/// Closes the record, and so ends the process, if the start fails or its turn is stopped.
struct StopUnlessFinished<'a> {
    store: &'a Store,
    key: Option<String>,
}

impl Drop for StopUnlessFinished<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            // Polling the future once is enough to queue the write.
            self.store.end_process(key, Ending::Stopped, String::new()).now_or_never();
        }
    }
}
