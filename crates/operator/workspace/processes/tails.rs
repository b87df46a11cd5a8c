//! The last output of the commands that run in the foreground, for the chat command `status`.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::store::Turn;
use crate::workspace::WorkspaceId;

const MAX_BYTES: usize = 1_000;

/// The name under which the output of a turn's command can be asked for.
pub(crate) fn foreground_key(turn: &Turn) -> String {
    format!("turn-{}", turn.id)
}

type Tail = Mutex<Vec<u8>>;

#[derive(Default)]
pub(in crate::workspace) struct Tails(Mutex<Vec<(WorkspaceId, String, Weak<Tail>)>>);

impl Tails {
    /// Returns the function that takes a command's output. Its tail is kept for as long as that function is.
    pub(in crate::workspace) fn follow(&self, workspace: &WorkspaceId, key: &str) -> impl Fn(&[u8]) + use<> {
        let tail = Arc::<Tail>::default();
        let mut tails = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tails.retain(|(.., tail)| tail.strong_count() > 0);
        tails.push((workspace.clone(), key.into(), Arc::downgrade(&tail)));
        move |bytes| {
            let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(MAX_BYTES)..]);
            let excess = tail.len().saturating_sub(MAX_BYTES);
            tail.drain(..excess);
        }
    }

    pub(super) fn get(&self, workspace: &WorkspaceId, key: &str) -> String {
        let tails = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut named = tails.iter().filter(|each| each.0 == *workspace && each.1 == key);
        let Some(tail) = named.find_map(|each| each.2.upgrade()) else { return String::new() };
        String::from_utf8_lossy(&tail.lock().unwrap_or_else(PoisonError::into_inner)).into_owned()
    }
}
