//! Waits between attempts. They double, with some jitter so that many waiters spread out.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(250);

pub(crate) struct Backoff {
    first: Duration,
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub(crate) fn between(first: Duration, longest: Duration) -> Self {
        Self { first, next: first, longest }
    }

    pub(crate) fn up_to(longest: Duration) -> Self {
        Self::between(SHORTEST, longest)
    }

    pub(crate) fn next(&mut self) -> Duration {
        let wait = self.next.mul_f32(1.0 + fastrand::f32() / 4.0);
        self.next = (self.next * 2).min(self.longest);
        wait
    }

    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }
}
