//! Deciding where a workspace belongs, from what the store and the workers say about it.

use super::folders::Folder;

/// What is known of a workspace that has no place yet, or is not in its place.
pub(super) struct Evidence<'a> {
    pub(super) workspace: &'a str,
    /// The workers that the store knows to have had it.
    pub(super) expected: &'a [String],
    /// The workers that may have it although the store does not say so.
    pub(super) unknown: &'a [String],
    /// Each listed worker with its answer, or with the reason why there is none.
    pub(super) answers: &'a [(String, Result<Folder, String>)],
}

pub(super) enum Decision {
    FoundOn(String),
    /// It is new, and any of these workers can take it.
    NewOnOneOf(Vec<String>),
}

impl Evidence<'_> {
    /// An error says what the owner can do.
    pub(super) fn decide(&self) -> Result<Decision, String> {
        let id = self.workspace;
        if let Some((worker, why)) = self.away().find(|(worker, _)| self.expected.contains(worker)) {
            return Err(format!("the worker {}", away_with(worker, why, id)));
        }
        match self.workers_with(Folder::HasFiles).as_slice() {
            [] => {}
            [worker] => return Ok(Decision::FoundOn(worker.clone())),
            several => {
                return Err(format!(
                    "the workspace {id} has files on several workers: {}. Keep the folder {id} in the worker.root \
                     of one of them, and move the others away",
                    several.join(", ")
                ));
            }
        }
        if let Some((worker, why)) = self.away().find(|(worker, _)| self.unknown.contains(worker)) {
            return Err(format!(
                "the worker {worker} {why}. It has never said which workspaces it has, and {id} may be one of them. \
                 Start it, or take it off worker.urls"
            ));
        }
        let (empty, free) = (self.workers_with(Folder::Empty), self.workers_with(Folder::Missing));
        let away = self.away().map(|(worker, why)| format!("the worker {worker} {why}"));
        let (away, expected) = (away.collect::<Vec<_>>().join("; "), self.expected.join(" and "));
        match empty.first() {
            _ if !expected.is_empty() && !away.is_empty() => Err(format!(
                "the workspace {id} was on the worker {expected}, and its files cannot be found while {away}. \
                 Start every worker in worker.urls, or take those that are gone off the list"
            )),
            Some(worker) => Ok(Decision::FoundOn(worker.clone())),
            None if !expected.is_empty() => Err(format!(
                "the workspace {id} was on the worker {expected}, and no configured worker has it now. List that \
                 worker in worker.urls with the worker.root that it had, or copy the folder {id} into the worker.root \
                 of a listed worker. To start again with no files, make an empty folder of that name there"
            )),
            None if free.is_empty() => Err(format!("no worker can take the new workspace {id}: {away}")),
            None => Ok(Decision::NewOnOneOf(free)),
        }
    }

    fn away(&self) -> impl Iterator<Item = (&String, &String)> {
        self.answers.iter().filter_map(|(worker, answer)| Some((worker, answer.as_ref().err()?)))
    }

    fn workers_with(&self, folder: Folder) -> Vec<String> {
        let matching = self.answers.iter().filter(|(_, answer)| answer.as_ref() == Ok(&folder));
        matching.map(|(worker, _)| worker.clone()).collect()
    }
}

/// The words that follow "the worker" when the one that has a workspace is away.
pub(super) fn away_with(worker: &str, why: &str, workspace: &str) -> String {
    format!(
        "{worker} {why}. The workspace {workspace} is on it, so start it again. If it has a new address or is gone \
         for good, correct worker.urls"
    )
}
