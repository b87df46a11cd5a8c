//! The entries that share a name: they share the load, and a failed request is retried among them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::endpoint::Endpoint;
use super::{Answer, Fault, FaultKind, OnText, Request};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// No wait for a model may end later than this after its first failure.
const PATIENCE: Duration = Duration::from_secs(30);
const CALL_REMINDER: &str = "Your last attempt to call tools was not valid. Make a few calls at a time, through the \
    tool interface and never as text, with arguments that match the tool's schema.";

pub(crate) struct Model {
    /// Never empty.
    endpoints: Vec<Endpoint>,
    next: AtomicUsize,
}

impl Model {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self { endpoints: vec![endpoint], next: 0.into() }
    }

    pub(super) fn add(&mut self, endpoint: Endpoint) {
        self.endpoints.push(endpoint);
    }

    pub(crate) fn name(&self) -> &str {
        &self.endpoints[0].entry().name
    }

    /// The tokens that a request may have, whichever entry gets it. An overflow can lower this.
    pub(crate) fn room(&self) -> usize {
        self.endpoints.iter().map(|endpoint| endpoint.limits().room()).min().unwrap_or_default()
    }

    /// Brings `room` up to date for the servers that would not report an overflow.
    pub(crate) async fn refresh_room(&self) {
        for endpoint in &self.endpoints {
            endpoint.refresh_window().await;
        }
    }

    pub(crate) async fn ask(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Answer, Fault> {
        let (start, count) = (self.next.fetch_add(1, Ordering::Relaxed), self.endpoints.len());
        // When each endpoint may be tried again.
        let mut ready_at = vec![Some(Instant::now()); count];
        let (mut index, mut attempt, mut give_up_at) = (start % count, 1, None);
        let mut with_reminder: Option<String> = None;
        loop {
            let system = with_reminder.as_deref().unwrap_or(request.system);
            let fault = match self.endpoints[index].ask(Request { system, ..request }, on_text).await {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            tracing::warn!(model = self.name(), attempt, "{fault}");
            let backoff = (FIRST_BACKOFF * 2u32.pow(attempt - 1)).mul_f32(1.0 + fastrand::f32() / 4.0);
            ready_at[index] = match fault.kind {
                FaultKind::Passing { retry_after } => {
                    Some(Instant::now() + retry_after.unwrap_or_default().max(backoff))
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
