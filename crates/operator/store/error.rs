//! Why a transaction failed.

use std::error::Error;
use std::fmt::Display;

use super::ids::{ConversationId, JobId, OutboxId, ProcessId, TurnId};

pub(super) type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed: {cause}")]
pub(crate) struct StoreError {
    pub(super) cause: String,
    pub(super) damaged: Option<Damaged>,
    is_outdated: bool,
}

impl StoreError {
    pub(super) fn new(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), damaged: None, is_outdated: false }
    }

    pub(crate) fn outdated() -> Self {
        Self { is_outdated: true, ..Self::new("the turn has moved on, or another process has taken it over") }
    }

    /// Whether the store works, and only the turn in memory has to be loaded again.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_outdated
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::SystemIoFailure) => Self::new(format!("{error}; the disk may be full")),
            _ => Self::new(error),
        }
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), error.source()) {
            // The server's details are left out, since they can quote a message.
            (Some(refusal), _) => Self::new(format!("PostgreSQL says: {}", refusal.message())),
            (None, Some(cause)) => Self::new(format!("{error}: {cause}")),
            (None, None) => Self::new(error),
        }
    }
}

/// Where a damaged row is.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Damaged {
    #[error("conversation {0} is damaged")]
    Conversation(ConversationId),
    #[error("the history of conversation {0} is damaged")]
    History(ConversationId),
    #[error("turn {0} is damaged")]
    Turn(TurnId),
    #[error("outbox entry {0} is damaged")]
    OutboxEntry(OutboxId),
    #[error("job {0} is damaged")]
    Job(JobId),
    #[error("the record of process {0} is damaged")]
    Process(ProcessId),
}

impl Damaged {
    /// Blames this row for a failure to decode it, unless another row has been blamed already.
    pub(super) fn unless<T>(self, decode: impl FnOnce() -> Result<T>) -> Result<T> {
        decode().map_err(|error| match error.damaged {
            Some(_) => error,
            None => StoreError { damaged: Some(self), ..StoreError::new(self) },
        })
    }
}
