//! The chat message that began a turn, and what follows from the way in which it was sent.

use super::sql::{Db, Row, params};
use super::{Place, Result, Turn, TurnId};

#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// The platform's id of the turn's newest message. None if no message began the turn.
    pub(crate) message: Option<String>,
    /// No message of the turn addresses the bot, so the model may choose to say nothing.
    pub(crate) may_be_silent: bool,
    /// The message is in a thread, whose earlier messages have yet to be read.
    pub(crate) reads_thread: bool,
}

impl Origin {
    /// Takes in a later message that joins the turn.
    pub(crate) fn join(&mut self, later: Self) {
        self.message = later.message;
        self.may_be_silent &= later.may_be_silent;
        self.reads_thread |= later.reads_thread;
    }

    pub(super) fn from_row(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            message: row.get("message")?,
            may_be_silent: row.get("may_be_silent")?,
            reads_thread: row.get("reads_thread")?,
        })
    }

    pub(super) fn save(&self, db: &Db, turn: TurnId) -> Result<usize> {
        let sql = "UPDATE turns SET message = ?, may_be_silent = ?, reads_thread = ? WHERE id = ?";
        db.run(sql, params![self.message, self.may_be_silent, self.reads_thread, turn])
    }
}

impl Turn {
    /// Whether the model may answer with silence. Such a turn shows nothing on the way.
    pub(crate) fn may_be_silent(&self) -> bool {
        self.input.is_automatic() || self.origin.may_be_silent
    }

    /// The message that its answers are shown as replies to. A direct chat has no need of that.
    pub(crate) fn reply_to(&self) -> Option<String> {
        self.origin.message.clone().filter(|_| self.place != Place::Direct)
    }
}
