//! The entries that share a name: they share the load, and a failed request is retried among them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::endpoint::Endpoint;
use super::{Answer, Fault, FaultKind, Model, OnText, Request};
use crate::backoff::Backoff;

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// No wait for a model may end later than this after its first failure.
const PATIENCE: Duration = Duration::from_secs(30);
const CALL_REMINDER: &str = "Your last attempt to call tools was not valid. Make a few calls at a time, through the \
    tool interface and never as text, with arguments that match the tool's schema.";

pub(super) struct Pool {
    /// Never empty.
    endpoints: Vec<Endpoint>,
    next: AtomicUsize,
}

impl Pool {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoints: vec![endpoint], next: 0.into() }
    }

    pub(super) fn add(&mut self, endpoint: Endpoint) {
        self.endpoints.push(endpoint);
    }
}

#[async_trait]
impl Model for Pool {
    fn name(&self) -> &str {
        &self.endpoints[0].entry().name
    }

    fn room(&self) -> usize {
        self.endpoints.iter().map(|endpoint| endpoint.limits().room()).min().unwrap_or_default()
    }

    async fn refresh_room(&self) {
        for endpoint in &self.endpoints {
            endpoint.refresh_window().await;
        }
    }

    async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault> {
        let (start, count) = (self.next.fetch_add(1, Ordering::Relaxed), self.endpoints.len());
        // When each endpoint may be tried again.
        let mut ready_at = vec![Some(Instant::now()); count];
        let (mut index, mut attempt, mut give_up_at) = (start % count, 1, None);
        let mut backoff = Backoff::between(FIRST_BACKOFF, PATIENCE);
        let mut with_reminder: Option<String> = None;
        loop {
            let system = with_reminder.as_deref().unwrap_or(request.system);
            let fault = match self.endpoints[index].ask(Request { system, ..request }, on_text).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            tracing::warn!(model = self.name(), attempt, "{fault}");

            ready_at[index] = match fault.kind {
                FaultKind::Passing { retry_after } => {
                    Some(Instant::now() + retry_after.unwrap_or_default().max(backoff.next()))
                }
                FaultKind::BadCall => {
                    with_reminder = Some(format!("{}\n\n{CALL_REMINDER}", request.system));
                    Some(Instant::now())
                }
                FaultKind::Exhausted => None,
                FaultKind::BadKey | FaultKind::BadSetting(_) | FaultKind::Overflow | FaultKind::Rejected => {
                    return Err(fault);
                }
            };
            let give_up_at = *give_up_at.get_or_insert_with(|| Instant::now() + PATIENCE);
            let soonest = ready_at.iter().enumerate().filter_map(|(index, at)| Some(((*at)?, index))).min();
            let Some((at, next)) =
                soonest.filter(|(at, _)| attempt < ATTEMPTS && Instant::now().max(*at) <= give_up_at)
            else {
                return Err(fault);
            };
            tokio::time::sleep_until(at.into()).await;
            (index, attempt) = (next, attempt + 1);
        }
    }
}
