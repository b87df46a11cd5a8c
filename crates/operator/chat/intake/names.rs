//! Usernames, on platforms whose events leave them out.
//!
//! Each look-up runs in a task of its own, so that a slow one holds up only those who choose to wait for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use operator_channels::Error;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use crate::chat::connection::Connection;

/// Names change hands, so they are looked up again after this long.
const NAME_LIFETIME: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(3);
const MAX_NAMES: usize = 1000;

pub(super) struct Names {
    connection: Arc<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, (Entry, Instant)>,
    /// When a failure was last logged.
    failed_at: Option<Instant>,
}

enum Entry {
    Pending,
    Known(Option<String>),
    Failed,
}

/// The look-up is under way or has failed for now.
pub(super) struct Unknown;

impl Names {
    pub(super) fn new(connection: Arc<Connection>) -> Arc<Self> {
        Arc::new(Self { connection, state: Mutex::default() })
    }

    pub(super) fn get(&self, id: &str) -> Result<Option<String>, Unknown> {
        match self.state().entries.get(id) {
            Some((Entry::Known(name), _)) => Ok(name.clone()),
            _ => Err(Unknown),
        }
    }

    pub(super) fn failed_lately(&self) -> bool {
        self.state().failed_at.is_some_and(|at| at.elapsed() < NAME_LIFETIME)
    }

    /// Lets the next [`Self::refresh`] try at once, even if a look-up has just failed.
    pub(super) fn forget_failure(&self, id: &str) {
        let entries = &mut self.state().entries;
        if matches!(entries.get(id), Some((Entry::Failed, _))) {
            entries.remove(id);
        }
    }

    /// Starts a look-up if one is due. Returns its task, unless it only repeats one that failed.
    pub(super) fn refresh(self: &Arc<Self>, id: &str) -> Option<JoinHandle<()>> {
        let is_repeat = match self.state().entries.get(id) {
            Some((Entry::Pending, _)) => return None,
            Some((Entry::Known(_), at)) if at.elapsed() < NAME_LIFETIME => return None,
            Some((Entry::Failed, at)) if at.elapsed() < RETRY => return None,
            entry => matches!(entry, Some((Entry::Failed, _))),
        };
        self.set(id, Entry::Pending);
        let task = tokio::spawn(Arc::clone(self).look_up(id.to_owned()));
        (!is_repeat).then_some(task)
    }

    async fn look_up(self: Arc<Self>, id: String) {
        let answer = timeout(RETRY, self.connection.channel.username(&id)).await;
        let entry = match answer.unwrap_or_else(|_| Err(Error::Outage("no answer came in time".into()))) {
            Ok(name) => Entry::Known(name),
            Err(error) => {
                if !self.failed_lately() {
                    self.state().failed_at = Some(Instant::now());
                    tracing::warn!("{}: cannot look up the name of {id}: {error}", self.connection.name);
                }
                let may_pass = matches!(error, Error::Outage(_) | Error::RateLimited { .. });
                if may_pass { Entry::Failed } else { Entry::Known(None) }
            }
        };
        self.set(&id, entry);
    }

    fn set(&self, id: &str, entry: Entry) {
        let entries = &mut self.state().entries;
        if entries.len() >= MAX_NAMES && !entries.contains_key(id) {
            entries.retain(|_, (entry, _)| matches!(entry, Entry::Pending));
        }
        entries.insert(id.into(), (entry, Instant::now()));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
