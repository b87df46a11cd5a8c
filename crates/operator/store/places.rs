//! Which worker has each workspace. A worker is named by its URL.

use super::facts::Fact;
use super::sql::{Db, Json, params};
use super::{Result, Store};

/// Other writes wait for a transaction, so a long list of folders is split over several.
const FOLDERS_PER_COMMIT: usize = 200;

#[derive(Clone, PartialEq)]
pub(crate) struct WorkspacePlace {
    pub(crate) worker: String,
    pub(crate) state: PlaceState,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlaceState {
    /// It was used through `worker.url`, and goes wherever that key points.
    FollowsUrl,
    /// No call was sent yet, and its folder may not exist.
    Chosen,
    /// Its folder was there, so no call may make that again.
    Fixed,
}

impl Store {
    pub(crate) async fn workspace_place(&self, workspace: &str) -> Result<Option<WorkspacePlace>> {
        let workspace = workspace.to_owned();
        self.read(move |db| place_of(db, &workspace)).await
    }

    /// Does nothing if the place is no longer `seen`, because another call or gateway came first.
    pub(crate) async fn replace_workspace_place(
        &self,
        workspace: &str,
        seen: Option<WorkspacePlace>,
        place: WorkspacePlace,
    ) -> Result<()> {
        let workspace = workspace.to_owned();
        self.write(move |db| replace(db, &workspace, seen.as_ref(), &place)).await
    }

    /// Like [`Self::replace_workspace_place`], with the first of the `workers` that have the fewest workspaces.
    pub(crate) async fn choose_worker(
        &self,
        workspace: &str,
        seen: Option<WorkspacePlace>,
        workers: Vec<String>,
    ) -> Result<()> {
        let workspace = workspace.to_owned();
        let sql = "SELECT (SELECT count(*) FROM workspace_places WHERE worker = ?1)
                        + (SELECT count(*) FROM found_workspaces WHERE worker = ?1)";
        self.write(move |db| {
            let counted = workers.iter().map(|worker| Ok((db.scalar::<i64>(sql, params![worker])?, worker)));
            let counts = counted.collect::<Result<Vec<_>>>()?;
            let Some((_, worker)) = counts.into_iter().min_by_key(|(count, _)| *count) else { return Ok(()) };
            let place = WorkspacePlace { worker: worker.clone(), state: PlaceState::Chosen };
            replace(db, &workspace, seen.as_ref(), &place)
        })
        .await
    }

    /// The workers whose workspaces were recorded by [`Self::record_survey`].
    pub(crate) async fn surveyed_workers(&self) -> Result<Vec<String>> {
        self.read(|db| db.all("SELECT worker FROM surveyed_workers", params![], |row| row.get(0))).await
    }

    /// Records the workspaces that a worker has when it is first listed.
    pub(crate) async fn record_survey(&self, worker: &str, workspaces: &[String]) -> Result<()> {
        let sql = "INSERT INTO found_workspaces (workspace, worker) SELECT CAST(?1 AS TEXT), CAST(?2 AS TEXT)
                   WHERE NOT EXISTS (SELECT 1 FROM workspace_places WHERE workspace = ?1 AND worker = ?2)
                   ON CONFLICT (workspace, worker) DO NOTHING";
        for part in workspaces.chunks(FOLDERS_PER_COMMIT) {
            let (part, worker) = (part.to_vec(), worker.to_owned());
            self.write(move |db| {
                part.iter().try_for_each(|name| db.run(sql, params![name, worker]).map(drop))
            })
            .await?;
        }
        let sql = "INSERT INTO surveyed_workers (worker) VALUES (?) ON CONFLICT (worker) DO NOTHING";
        let worker = worker.to_owned();
        self.write(move |db| db.run(sql, params![worker]).map(drop)).await
    }

    /// The workers on which a survey found the workspace, if it has not been placed since.
    pub(crate) async fn workers_found_with(&self, workspace: &str) -> Result<Vec<String>> {
        let sql = "SELECT worker FROM found_workspaces WHERE workspace = ? ORDER BY worker";
        let workspace = workspace.to_owned();
        self.read(move |db| db.all(sql, params![workspace], |row| row.get(0))).await
    }

    /// Whether the store was in use under the first release, which recorded no places.
    pub(crate) async fn is_older_than_places(&self) -> Result<bool> {
        self.read(|db| Ok(Fact::OlderThanPlaces.get(db)?.is_some())).await
    }
}

fn place_of(db: &Db, workspace: &str) -> Result<Option<WorkspacePlace>> {
    db.first("SELECT worker, state FROM workspace_places WHERE workspace = ?", params![workspace], |row| {
        Ok(WorkspacePlace { worker: row.get("worker")?, state: row.json("state")? })
    })
}

fn replace(db: &Db, workspace: &str, seen: Option<&WorkspacePlace>, place: &WorkspacePlace) -> Result<()> {
    if place_of(db, workspace)?.as_ref() != seen {
        return Ok(());
    }
    let sql = "INSERT INTO workspace_places (workspace, worker, state) VALUES (?, ?, ?)
               ON CONFLICT (workspace) DO UPDATE SET worker = excluded.worker, state = excluded.state";
    db.run(sql, params![workspace, place.worker, Json(place.state)])?;
    db.run("DELETE FROM found_workspaces WHERE workspace = ?", params![workspace]).map(drop)
}
