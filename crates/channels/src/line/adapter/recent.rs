//! A short memory of ids. Forgetting one costs a failed request or a missed quote, and never a message.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

const CAPACITY: usize = 1024;

/// It keeps hashes, so that its size does not depend on what LINE sends.
#[derive(Default)]
pub(super) struct Recent {
    hasher: RandomState,
    hashes: Mutex<VecDeque<u64>>,
}

impl Recent {
    pub(super) fn add(&self, id: &str) {
        let mut hashes = self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        hashes.truncate(CAPACITY - 1);
        hashes.push_front(self.hasher.hash_one(id));
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.hashes.lock().unwrap_or_else(PoisonError::into_inner).contains(&self.hasher.hash_one(id))
    }
}
