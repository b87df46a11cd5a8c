//! Waiting for conditions, never for time.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// How long any wait may last: `TEST_PATIENCE` seconds, or long enough for an overloaded machine.
pub(crate) fn patience() -> Duration {
    Duration::from_secs(std::env::var("TEST_PATIENCE").ok().and_then(|text| text.parse().ok()).unwrap_or(90))
}

/// Polls for something that sends no notice, such as a file or a process.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience();
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// State that a test's thread and a server's tasks both change and wait on.
pub(crate) struct Watched<T> {
    threads: Condvar,
    tasks: watch::Sender<()>,
    state: Mutex<T>,
}

impl<T> Watched<T> {
    pub(crate) fn new(state: T) -> Self {
        Self { threads: Condvar::new(), tasks: watch::Sender::new(()), state: Mutex::new(state) }
    }

    /// Wakes nobody. A failed test may have poisoned the lock, and its report still needs the state.
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.threads.notify_all();
        self.tasks.send_replace(());
        result
    }

    #[track_caller]
    pub(crate) fn until<R>(&self, what: &str, mut probe: impl FnMut(&T) -> Option<R>) -> R {
        let deadline = Instant::now() + patience();
        let mut state = self.lock();
        loop {
            if let Some(found) = probe(&state) {
                return found;
            }
            let left = deadline.saturating_duration_since(Instant::now());
            assert!(!left.is_zero(), "gave up waiting for {what}");
            state = self.threads.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// [`Self::until`] for a task, with no deadline.
    pub(crate) async fn when<R>(&self, mut probe: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut changes = self.tasks.subscribe();
        loop {
            if let Some(found) = probe(&mut self.lock()) {
                self.threads.notify_all();
                return found;
            }
            changes.changed().await.expect("the sender lives in self");
        }
    }
}
