//! The name under which a process holds leases, and how long they last.

use std::sync::LazyLock;
use std::time::Duration;

/// Names this process for as long as it lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Holder(pub(super) i64);

impl Default for Holder {
    fn default() -> Self {
        Self(fastrand::i64(1..))
    }
}

/// A process that has not renewed its leases for this long may lose them.
pub(super) fn lease_time() -> Duration {
    static TIME: LazyLock<Duration> = LazyLock::new(|| {
        let in_tests = cfg!(debug_assertions).then(|| std::env::var("TEST_LEASE_MS").ok()?.parse().ok());
        Duration::from_millis(in_tests.flatten().unwrap_or(10_000))
    });
    *TIME
}

/// How often leases are renewed, and how often a gateway looks for work that it was not told of.
pub(crate) fn renewal_interval() -> Duration {
    lease_time() / 10
}

/// A process that is silent for this long has missed renewals.
pub(super) fn late_after() -> Duration {
    renewal_interval() * 3
}
