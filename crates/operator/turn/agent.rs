//! What turns work with, under one version of the settings.

use std::sync::{Arc, PoisonError, RwLock};

use crate::config::{Config, Role};
use crate::gate::Gate;
use crate::models::Models;
use crate::store::Store;

pub(crate) struct Agent {
    pub(crate) config: Arc<Config>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) models: Models,
    pub(crate) store: Store,
}

impl Agent {
    /// `previous` is the agent before a reload. What the new settings still allow carries over from it.
    pub(crate) fn new(config: Config, role: Role, store: Store, previous: Option<&Self>) -> Self {
        let config = Arc::new(config);
        let gate = Gate::new(Arc::clone(&config), role, store.clone(), previous.map(|agent| &*agent.gate));
        Self { models: Models::new(&config.models), gate, config, store }
    }

    /// The day that tokens are counted against.
    pub(crate) fn today(&self) -> String {
        self.days_ago(0)
    }

    pub(crate) fn days_ago(&self, days: i16) -> String {
        let today = jiff::Timestamp::now().to_zoned_datetime(self.config.agent.timezone.clone()).date();
        today.saturating_sub(jiff::Span::new().days(days)).to_string()
    }
}

/// The agent that is in force. A reload replaces it for all clones.
#[derive(Clone)]
pub(crate) struct CurrentAgent(Arc<RwLock<Arc<Agent>>>);

impl CurrentAgent {
    pub(crate) fn new(agent: Agent) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(agent))))
    }

    /// Hold the result for one step only, so that a reload reaches the next.
    pub(crate) fn get(&self) -> Arc<Agent> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn replace(&self, agent: Agent) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(agent);
    }
}
