//! Sending each call to the worker that has its workspace.
//!
//! The place is read from the store for every call, so that all gateways agree on it. A worker refuses a call for a
//! placed workspace whose folder it lacks, and the gateway then looks for that folder on the others.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use super::id::WorkspaceId;
use super::outcome::{Failure, FailureKind, Outcome};
use super::places::{Places, naming};
use super::remote::{CallError, Expected, Worker};
use super::settings::Delegation;
use super::transfer::{self, Request};
use super::undo::TurnStop;
use crate::config::Config;
use crate::store::{PlaceState, RETRY_INTERVAL, Store, WorkspacePlace};

const WAIT_FOR_STORE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Workers {
    listed: Arc<[Worker]>,
    /// False under `worker.url`, whose worker makes any workspace that it lacks.
    is_list: bool,
    /// Without a store, every call goes to the first worker.
    store: Option<Store>,
}

impl Workers {
    pub(super) fn new(config: &Config, store: Option<&Store>) -> Option<Self> {
        config.worker.is_used().then(|| Self {
            listed: config.worker.urls.iter().map(|url| Worker::new(config, url)).collect(),
            is_list: config.worker.is_list,
            store: store.cloned(),
        })
    }

    pub(super) async fn stop_turn(&self, id: &WorkspaceId, stop: &TurnStop) -> Result<Outcome, String> {
        let request = || transfer::json_request("undo/stop", &json!(stop));
        Box::pin(self.exchange(id, &request, Expected::Outcome)).await.map_err(CallError::into_reason)
    }

    /// `request` is called again only after a worker has said that it did not run the call.
    pub(super) async fn exchange(
        &self,
        id: &WorkspaceId,
        request: &(dyn Fn() -> Request + Sync),
        expected: Expected,
    ) -> Result<Outcome, CallError> {
        let Some(places) = self.places() else {
            return self.listed[0].exchange(id, request(), expected, self.is_list).await;
        };
        let place = patiently(|| places.get(id)).await?;
        let follows_url = place.as_ref().is_none_or(|place| place.state == PlaceState::FollowsUrl);
        if let (false, true, [worker]) = (self.is_list, follows_url, &*self.listed) {
            let outcome = worker.exchange(id, request(), expected, false).await?;
            let used = WorkspacePlace { worker: worker.name.clone(), state: PlaceState::FollowsUrl };
            if place.as_ref() != Some(&used) {
                // The outcome is worth more than this error, and the next call tries again.
                let _ = places.store.replace_workspace_place(id.as_str(), place, used).await;
            }
            return Ok(outcome);
        }
        let mut worker = patiently(|| places.settle(id, place.clone())).await?;
        let mut answer = worker.exchange(id, request(), expected, true).await;
        if matches!(answer, Err(CallError::LacksWorkspace)) {
            let place = WorkspacePlace { worker: worker.name.clone(), state: PlaceState::Fixed };
            patiently(|| places.search(id, Some(place.clone()))).await?;
            worker = patiently(|| async { places.settle(id, places.get(id).await?).await }).await?;
            answer = worker.exchange(id, request(), expected, true).await;
        }
        answer.map_err(|error| naming(worker, id, error))
    }

    /// See [`Places::survey`]. It is tried again before a workspace is placed.
    pub(super) async fn survey(&self) {
        if let Some(places) = self.places().filter(|_| self.is_list) {
            let _ = places.survey().await;
        }
    }

    fn places(&self) -> Option<Places<'_>> {
        Some(Places { listed: &self.listed, store: self.store.as_ref()? })
    }
}

/// One call's access to a workspace on a worker.
pub(super) struct RemoteWorkspace<'a> {
    pub(super) workers: &'a Workers,
    pub(super) id: &'a WorkspaceId,
    pub(super) delegation: Delegation,
    /// Whether a call that gets no answer may have changed something.
    pub(super) may_write: bool,
}

impl RemoteWorkspace<'_> {
    pub(super) async fn run(&self, tool: &str, arguments: &impl Serialize) -> Result<Outcome, Failure> {
        self.call(tool, json!(arguments), Expected::Outcome).await
    }

    pub(super) async fn open(&self, path: &str, max_bytes: u64) -> Result<Outcome, Failure> {
        self.call("load", json!({"path": path, "max_bytes": max_bytes}), Expected::File { max_bytes }).await
    }

    pub(super) async fn receive(&self, name: &str, bytes: Arc<Vec<u8>>) -> Result<Outcome, Failure> {
        self.send(&|| transfer::upload(name, Arc::clone(&bytes), &self.delegation), Expected::Outcome).await
    }

    async fn call(&self, tool: &str, arguments: Value, expected: Expected) -> Result<Outcome, Failure> {
        self.send(&|| transfer::request(tool, &arguments, &self.delegation), expected).await
    }

    async fn send(
        &self,
        request: &(dyn Fn() -> Request + Sync),
        expected: Expected,
    ) -> Result<Outcome, Failure> {
        match Box::pin(self.workers.exchange(self.id, request, expected)).await {
            Ok(Outcome::Failed(failure)) => Err(failure),
            Ok(outcome) => Ok(outcome),
            Err(CallError::StoreFailed(why) | CallError::Unplaced(why)) => {
                Err(FailureKind::Unavailable.because(why))
            }
            Err(CallError::Unanswered(why)) => {
                let why = format!("the worker did not answer ({why})");
                if self.may_write {
                    Ok(Outcome::Unknown { why })
                } else {
                    Err(FailureKind::Unavailable.because(why))
                }
            }
            Err(error) => {
                Err(FailureKind::Unavailable.because(format!("the worker {}", error.into_reason())))
            }
        }
    }
}

/// Repeats `attempt` while the store fails, so that a restart of the database does not fail a call.
async fn patiently<T, F: Future<Output = Result<T, CallError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, CallError> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(CallError::StoreFailed(_)) if began.elapsed() < WAIT_FOR_STORE => {}
            result => return result,
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
