//! Only the process that holds a conversation's lease may commit steps of its turns.
//!
//! A process serves a channel only while it holds that channel's lock file, so an earlier holder of a lease has
//! ended, and the lease can be taken at once.

use rusqlite::{Connection, params};

use super::ids::{ConversationId, TurnId};
use super::records::Turn;
use super::sql::{run, scalar};

/// Names this process for as long as it lives.
#[derive(Clone, Copy)]
pub(super) struct Holder(pub(super) i64);

impl Default for Holder {
    fn default() -> Self {
        Self(fastrand::i64(1..))
    }
}

impl Holder {
    pub(super) fn take(self, db: &Connection, conversation: ConversationId) -> rusqlite::Result<()> {
        run(db, "UPDATE conversations SET lease_holder = ? WHERE id = ?", params![self.0, conversation])
            .map(drop)
    }

    /// What a commit for `turn`, as it is in memory, has to find in the store.
    pub(super) fn fence(self, turn: &Turn) -> Fence {
        Fence { holder: self, turn: turn.id, step: turn.step }
    }
}

/// Keeps a commit out if the lease has moved, or if the step was committed already.
#[derive(Clone, Copy)]
pub(super) struct Fence {
    holder: Holder,
    pub(super) turn: TurnId,
    step: u32,
}

pub(super) struct Outdated;

impl Fence {
    /// Makes `change` only if the turn is as it was loaded.
    pub(super) fn guard<T>(
        self,
        db: &Connection,
        change: impl FnOnce() -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Result<T, Outdated>> {
        let sql = "SELECT count(*) FROM turns t JOIN conversations c ON c.id = t.conversation
                   WHERE t.id = ? AND t.step = ? AND c.lease_holder = ?";
        if scalar(db, sql, params![self.turn, self.step, self.holder.0])? {
            change().map(Ok)
        } else {
            Ok(Err(Outdated))
        }
    }
}
