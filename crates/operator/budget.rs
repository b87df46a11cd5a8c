//! The one budget for large data that is held in memory: images, received files and request bodies.

use tokio::sync::{Semaphore, SemaphorePermit};

const TOTAL_BYTES: usize = 64 << 20;
/// Smaller amounts are bounded by the limits on turns and connections, so text never waits behind a file.
const FREE_BYTES: usize = 256 << 10;

static BUDGET: Semaphore = Semaphore::const_new(TOTAL_BYTES);

/// A share of the budget. Dropping it gives the share back.
#[must_use]
pub(crate) struct Reservation {
    _permit: Option<SemaphorePermit<'static>>,
}

/// Waits until `bytes` fit, counting every copy that the caller will make. More than the whole budget waits for all
/// of it. A task must not hold one reservation while it waits for another, since two such tasks could deadlock.
pub(crate) async fn reserve(bytes: usize) -> Reservation {
    let permit = match bytes {
        ..=FREE_BYTES => None,
        _ => BUDGET.acquire_many(bytes.min(TOTAL_BYTES) as u32).await.ok(),
    };
    Reservation { _permit: permit }
}
