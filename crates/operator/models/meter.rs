//! Counting what each request to a provider uses, whether it is answered, fails or is dropped.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Answer, Usage};
use crate::config::ModelEntry;
use crate::metrics;

/// For a request whose usage the server has not reported.
pub(super) const BYTES_PER_TOKEN: usize = 4;

tokio::task_local! {
    static CURRENT: Meter;
}

/// What one request used.
pub(crate) struct Charge {
    /// The entry's `provider/model`.
    pub(crate) model: String,
    pub(crate) usage: Usage,
    /// None where the entry has no price.
    pub(crate) cost: Option<f64>,
}

/// Collects charges. A future that is dropped returns nothing, so they cannot travel with the answers.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Mutex<Vec<Charge>>>);

impl Meter {
    /// Every request that `work` makes is charged to this meter: retries, fallbacks and summaries too.
    pub(crate) fn measure<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub(crate) fn take(&self) -> Vec<Charge> {
        std::mem::take(&mut *self.charges())
    }

    fn charges(&self) -> MutexGuard<'_, Vec<Charge>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum State {
    Running,
    Answered,
    Failed,
}

/// One request, with its answer so far. Dropping it makes the charge.
pub(super) struct Attempt<'a> {
    pub(super) answer: &'a mut Answer,
    pub(super) state: State,
    entry: &'a ModelEntry,
    estimated_input: u64,
    meter: Meter,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(entry: &'a ModelEntry, estimated_input: usize, answer: &'a mut Answer) -> Self {
        let meter = CURRENT.try_with(Meter::clone).unwrap_or_default();
        Self { answer, state: State::Running, entry, estimated_input: estimated_input as u64, meter }
    }

    /// None if it failed before the model began, which providers do not charge for.
    fn usage(&self) -> Option<Usage> {
        let Answer { text, calls, usage, .. } = &*self.answer;
        let written = text.len() + calls.iter().map(|call| call.arguments.len()).sum::<usize>();
        let output = written.div_ceil(BYTES_PER_TOKEN) as u64;
        if usage.total() == 0 {
            let estimate = Usage { input: self.estimated_input, cached: 0, output };
            (self.state != State::Failed || written > 0).then_some(estimate)
        } else if self.state == State::Answered {
            Some(*usage)
        } else {
            // A server reports the output only at the end.
            Some(Usage { output: usage.output.max(output), ..*usage })
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let Some(usage) = self.usage() else { return };
        let model = format!("{}/{}", self.entry.provider.prefix(), self.entry.model);
        tracing::debug!(model, usage.input, usage.cached, usage.output, "a request to the model has ended");
        metrics::MODEL_TOKENS.add(usage.total());
        let cost = self.entry.price.map(|price| usage.cost(price));
        self.meter.charges().push(Charge { model, usage, cost });
    }
}
