//! A conversation's transcript as its owner reads it: the words, with the notices and calls between them.

use serde::{Deserialize, Serialize};

use super::sql::{Db, Json, Row, params};
use super::{ConversationId, Millis, Result, Store, TurnId, now};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EntryKind {
    /// What a person or the model said. The tool `recall` searches only these.
    Words,
    Notice,
    Failure,
    /// Why a call needs approval.
    Request,
    Call,
}

impl EntryKind {
    fn name(self) -> &'static str {
        match self {
            Self::Words => "words",
            Self::Notice => "notice",
            Self::Failure => "failure",
            Self::Request => "request",
            Self::Call => "call",
        }
    }

    fn named(name: &str) -> Self {
        let kinds = [Self::Words, Self::Failure, Self::Request, Self::Call];
        kinds.into_iter().find(|kind| kind.name() == name).unwrap_or(Self::Notice)
    }
}

/// Its serialised form is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallDetail {
    pub(crate) tool: String,
    /// Those that the entry's text does not show, each on a line of its own.
    pub(crate) arguments: String,
    pub(crate) output: String,
    /// As in the audit trail.
    pub(crate) outcome: String,
    pub(crate) may_write: bool,
}

/// A new entry that is not words.
pub(crate) struct Note {
    pub(crate) kind: EntryKind,
    pub(crate) text: String,
    pub(crate) call: Option<CallDetail>,
}

#[derive(Serialize)]
pub(crate) struct TranscriptEntry {
    pub(crate) id: i64,
    pub(crate) turn: TurnId,
    pub(crate) at: Millis,
    pub(crate) kind: EntryKind,
    /// None for the bot.
    pub(crate) speaker: Option<String>,
    /// For a call, what it is about, such as its command or its path.
    pub(crate) text: String,
    pub(crate) call: Option<CallDetail>,
}

/// The entries next to the one with this id.
#[derive(Clone, Copy)]
pub(crate) enum Span {
    Before(i64),
    After(i64),
}

impl Store {
    /// Oldest first, in either direction. `max_characters` cuts each text short, since one can have megabytes.
    pub(crate) async fn transcript_page(
        &self,
        conversation: ConversationId,
        from: Span,
        limit: u32,
        max_characters: Option<usize>,
    ) -> Result<Vec<TranscriptEntry>> {
        let (range, id) = match from {
            Span::Before(id) => ("id < ? ORDER BY id DESC", id),
            Span::After(id) => ("id > ? ORDER BY id", id),
        };
        let text = max_characters.map_or("text".into(), |count| format!("substr(text, 1, {count}) AS text"));
        let sql = format!(
            "SELECT id, turn, at, kind, speaker, detail, {text} FROM transcript WHERE conversation = ? AND {range} LIMIT ?"
        );
        let mut entries =
            self.read_aside(move |db| db.all(&sql, params![conversation, id, limit], read)).await?;
        entries.sort_by_key(|entry| entry.id);
        Ok(entries)
    }
}

/// A damaged column must not hide the rest of the conversation.
fn read(row: &Row<'_>) -> Result<TranscriptEntry> {
    Ok(TranscriptEntry {
        id: row.get("id")?,
        turn: row.get("turn")?,
        at: row.get("at")?,
        kind: EntryKind::named(&row.lossy_text("kind")?),
        speaker: Some(row.lossy_text("speaker")?).filter(|speaker| !speaker.is_empty()),
        text: row.lossy_text("text")?,
        call: row.json("detail").ok(),
    })
}

pub(super) fn add(db: &Db, conversation: ConversationId, turn: TurnId, note: &Note) -> Result<usize> {
    let sql = "INSERT INTO transcript (conversation, turn, at, kind, text, detail) VALUES (?, ?, ?, ?, ?, ?)";
    db.run(sql, params![conversation, turn, now(), note.kind.name(), note.text, note.call.as_ref().map(Json)])
}
