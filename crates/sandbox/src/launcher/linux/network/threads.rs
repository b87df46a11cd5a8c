//! A limited number of threads for work that waits on the network.

use std::sync::Arc;

use rustix::io::{Errno, Result};

const MAX_THREADS: usize = 128;

/// Each running thread holds a reference.
#[derive(Default)]
pub(super) struct Threads(Arc<()>);

impl Threads {
    pub(super) fn start(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        if Arc::strong_count(&self.0) > MAX_THREADS {
            return Err(Errno::AGAIN);
        }
        let running = Arc::clone(&self.0);
        let thread = std::thread::Builder::new().spawn(move || {
            work();
            drop(running);
        });
        thread.map(drop).or(Err(Errno::AGAIN))
    }
}
