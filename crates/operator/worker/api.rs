//! The state that the routes share.

use std::sync::{Arc, Weak};

use axum::http::StatusCode;

use super::error::ApiError;
use crate::config::{Config, Role};
use crate::gate::{Caller, Gate};
use crate::tools::Plan;
use crate::workspace::Outcome;

const MAX_WAITING: usize = 64;

/// The settings and the gate in force, which a reload replaces.
pub(super) type Current = (Arc<Config>, Arc<Gate>);

#[derive(Clone)]
pub(super) struct Api {
    current: Arc<dyn Fn() -> Current + Send + Sync>,
    role: Role,
    /// Each command that runs or waits holds a weak reference to this, so that they can be counted.
    queue: Arc<()>,
}

impl Api {
    pub(super) fn new(role: Role, current: impl Fn() -> Current + Send + Sync + 'static) -> Self {
        Self { current: Arc::new(current), role, queue: Arc::default() }
    }

    pub(super) fn config(&self) -> Arc<Config> {
        (self.current)().0
    }

    pub(super) fn gate(&self) -> Arc<Gate> {
        (self.current)().1
    }

    /// The command keeps its place in the queue until the result is dropped.
    pub(super) fn join_queue(&self) -> Result<Weak<()>, ApiError> {
        let config = self.config();
        let running =
            if self.role == Role::Worker { config.worker.concurrency } else { config.exec.max_concurrent };
        if Arc::weak_count(&self.queue) >= running + MAX_WAITING {
            let why = format!("{MAX_WAITING} commands are waiting already; try again later");
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        Ok(Arc::downgrade(&self.queue))
    }

    pub(super) async fn submit(&self, caller: Caller<'_>, plan: &Plan) -> Result<Outcome, ApiError> {
        let gate = self.gate();
        match Box::pin(gate.submit_unattended(caller, plan)).await {
            Ok(Outcome::Failed(failure)) => Err(failure.into()),
            Ok(outcome) => Ok(outcome),
            Err(error) => Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("nothing was done, because the audit trail cannot be written: {error}"),
            )),
        }
    }
}
