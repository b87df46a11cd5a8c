//! Events that are offered on a socket until the bot acknowledges them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Scene;

const REPEAT_AFTER: Duration = Duration::from_secs(3);

struct Offer {
    event: Value,
    is_press: bool,
    due: Instant,
}

#[derive(Default)]
pub(super) struct Offers {
    open: BTreeMap<u64, Offer>,
    last_id: u64,
}

impl Offers {
    pub(super) fn add(&mut self, event: Value, is_press: bool) {
        self.last_id += 1;
        self.open.insert(self.last_id, Offer { event, is_press, due: Instant::now() });
    }

    /// The id and the event of the oldest offer that is due, and whether it is a press.
    pub(super) fn next(&mut self) -> Option<(String, &Value, bool)> {
        let (id, offer) = self.open.iter_mut().find(|(_, offer)| offer.due <= Instant::now())?;
        offer.due = Instant::now() + REPEAT_AFTER;
        Some((id.to_string(), &offer.event, offer.is_press))
    }

    pub(super) fn repeat_now(&mut self) {
        self.open.values_mut().for_each(|offer| offer.due = Instant::now());
    }

    pub(super) fn acknowledge(&mut self, scene: &mut Scene, id: &str) {
        let offer = id.parse().ok().and_then(|id| self.open.remove(&id));
        scene.spinners -= usize::from(offer.is_some_and(|offer| offer.is_press));
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }
}
