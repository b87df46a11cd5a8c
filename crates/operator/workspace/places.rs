//! Finding the worker of a workspace, and recording it in the store.

use futures_util::future::{join, join_all};

use super::evidence::{Decision, Evidence, away_with};
use super::id::WorkspaceId;
use super::remote::{CallError, Worker};
use crate::store::{PlaceState, Store, StoreError, WorkspacePlace};

/// A new workspace takes three rounds. Each further one means that another gateway changed its place meanwhile.
const MAX_ROUNDS: usize = 8;

pub(super) struct Places<'a> {
    pub(super) listed: &'a [Worker],
    pub(super) store: &'a Store,
}

impl<'a> Places<'a> {
    pub(super) async fn get(&self, id: &WorkspaceId) -> Result<Option<WorkspacePlace>, CallError> {
        Ok(self.store.workspace_place(id.as_str()).await?)
    }

    /// Takes a workspace's place through its states, until it is fixed on a listed worker.
    pub(super) async fn settle(
        &self,
        id: &WorkspaceId,
        mut place: Option<WorkspacePlace>,
    ) -> Result<&'a Worker, CallError> {
        for _ in 0..MAX_ROUNDS {
            let listed = place.as_ref().and_then(|place| {
                Some((self.listed.iter().find(|worker| worker.name == place.worker)?, place.state))
            });
            match listed {
                Some((worker, PlaceState::Fixed)) => return Ok(worker),
                Some((worker, state)) => {
                    if state == PlaceState::Chosen {
                        let made = worker.make_folder(id).await;
                        made.map_err(|why| naming(worker, id, CallError::Unreachable(why)))?;
                    }
                    self.fix(id, place, worker.name.clone()).await?;
                }
                None => self.search(id, place).await?,
            }
            place = self.get(id).await?;
        }
        let why = format!("the place of the workspace {} keeps changing", id.as_str());
        Err(CallError::Unplaced(format!("{why}; give every gateway the same worker.urls")))
    }

    /// Asks every worker for the workspace, and records where it was found or is to be made.
    pub(super) async fn search(
        &self,
        id: &WorkspaceId,
        place: Option<WorkspacePlace>,
    ) -> Result<(), CallError> {
        let ask =
            self.listed.iter().map(|worker| async move { (worker.name.clone(), worker.folder(id).await) });
        let (answers, unsurveyed) = join(join_all(ask), self.survey()).await;
        let (expected, unknown) = match &place {
            Some(place) if place.state != PlaceState::Chosen => (vec![place.worker.clone()], Vec::new()),
            _ => {
                let is_older = self.store.is_older_than_places().await?;
                let unknown = if is_older { unsurveyed? } else { Vec::new() };
                (self.store.workers_found_with(id.as_str()).await?, unknown)
            }
        };
        let workspace = id.as_str();
        match (Evidence { workspace, expected: &expected, unknown: &unknown, answers: &answers }).decide() {
            Ok(Decision::FoundOn(worker)) => {
                if !expected.is_empty() && !expected.contains(&worker) {
                    let before = expected.join(" and ");
                    tracing::warn!("the workspace {workspace} was on {before}, and is now used on {worker}");
                }
                Ok(self.fix(id, place, worker).await?)
            }
            Ok(Decision::NewOnOneOf(workers)) => {
                Ok(self.store.choose_worker(workspace, place, workers).await?)
            }
            Err(why) => {
                tracing::error!("{why}");
                Err(CallError::Unplaced(why))
            }
        }
    }

    async fn fix(
        &self,
        id: &WorkspaceId,
        seen: Option<WorkspacePlace>,
        worker: String,
    ) -> Result<(), StoreError> {
        let place = WorkspacePlace { worker, state: PlaceState::Fixed };
        self.store.replace_workspace_place(id.as_str(), seen, place).await
    }

    /// Records which workspaces each newly listed worker has, so that none is made again while that worker is away.
    /// Returns the workers that did not say.
    pub(super) async fn survey(&self) -> Result<Vec<String>, StoreError> {
        let surveyed = self.store.surveyed_workers().await?;
        let new: Vec<_> = self.listed.iter().filter(|worker| !surveyed.contains(&worker.name)).collect();
        let lists = join_all(new.iter().copied().map(Worker::folders_with_files)).await;
        let mut unsurveyed = Vec::new();
        for (worker, list) in new.into_iter().zip(lists) {
            match list {
                Ok(workspaces) => self.store.record_survey(&worker.name, &workspaces).await?,
                Err(why) => {
                    tracing::warn!("the worker {} {why}", worker.name);
                    unsurveyed.push(worker.name.clone());
                }
            }
        }
        Ok(unsurveyed)
    }
}

/// Says which of several workers an error is about.
pub(super) fn naming(worker: &Worker, id: &WorkspaceId, error: CallError) -> CallError {
    match error {
        CallError::Unreachable(why) => {
            let why = away_with(&worker.name, &why, id.as_str());
            tracing::warn!("the worker {why}");
            CallError::Unreachable(why)
        }
        CallError::NotRun(why) => CallError::NotRun(format!("{} {why}", worker.name)),
        CallError::Unanswered(why) => CallError::Unanswered(format!("{}: {why}", worker.name)),
        CallError::LacksWorkspace | CallError::StoreFailed(_) | CallError::Unplaced(_) => error,
    }
}

impl From<StoreError> for CallError {
    fn from(error: StoreError) -> Self {
        Self::StoreFailed(error.to_string())
    }
}
