//! Keeping slow work on a call's arguments off the runtime thread.

use tokio::sync::Semaphore;

/// Arguments up to this size take less time to judge than a switch of threads is worth.
const MAX_INLINE_BYTES: usize = 1_024;

/// Parsing a long command takes many times its size in memory, so only a few are parsed at once.
static THREADS: Semaphore = Semaphore::const_new(2);

/// Runs `work` at once if its input is short, and otherwise on a blocking thread.
pub(crate) async fn run<T: Send + 'static>(
    input_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if input_bytes <= MAX_INLINE_BYTES {
        return work();
    }
    let permit = THREADS.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}
