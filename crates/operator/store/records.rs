//! What the store holds. The serialised forms are part of the stored format.

use serde::{Deserialize, Serialize};

use super::ids::{AuditId, ConversationId, JobId, ProcessId, TurnId};
use super::sql::Row;
use super::{Note, Origin, ProcessEnd, Result, UndoTarget};
use crate::history::Entry;

/// Unix time in milliseconds.
pub(crate) type Millis = i64;

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) channel: String,
    pub(crate) chat: String,
    pub(crate) thread: Option<String>,
}

impl Address {
    pub(super) fn from_row(row: &Row<'_>) -> Result<Self> {
        let thread = Some(row.get::<String>("thread")?).filter(|thread| !thread.is_empty());
        Ok(Self { channel: row.get("channel")?, chat: row.get("chat")?, thread })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.channel, self.chat)?;
        self.thread.iter().try_for_each(|thread| write!(f, ":{thread}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    Direct,
    Group,
    Thread,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Person {
    pub(crate) platform: String,
    pub(crate) id: String,
    pub(crate) username: Option<String>,
    pub(crate) display_name: Option<String>,
}

impl Person {
    /// Unique across platforms.
    pub(crate) fn key(&self) -> String {
        if self.is_dashboard() { self.id.clone() } else { format!("{}:{}", self.platform, self.id) }
    }

    /// A name to read, with the id that cannot be faked.
    pub(crate) fn label(&self) -> String {
        match self.username.as_ref().or(self.display_name.as_ref()) {
            Some(name) => {
                format!("{} ({})", crate::text::clip(name, 64).replace(['\n', '[', ']'], " "), self.id)
            }
            None => self.id.clone(),
        }
    }
}

/// What starts a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Input {
    Message {
        text: String,
        /// Those not yet saved in the workspace.
        attachments: Vec<Attachment>,
        images: Vec<String>,
    },
    Scheduled {
        job: JobId,
        message: String,
        /// The job's command, until it has run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        command: Option<String>,
    },
    ProcessEnded(ProcessEnd),
    Run {
        command: String,
    },
    Undo {
        action: UndoAction,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        target: Option<UndoTarget>,
    },
    /// The files of a message whose text is a chat command.
    Files {
        attachments: Vec<Attachment>,
    },
    Command(Command),
}

impl Input {
    /// Whether the turn starts without anybody having written. It has the rights of the person who set it up.
    pub(crate) fn is_automatic(&self) -> bool {
        matches!(self, Self::Scheduled { .. } | Self::ProcessEnded(_))
    }

    /// Those not yet saved in the workspace.
    pub(crate) fn attachments(&self) -> &[Attachment] {
        match self {
            Self::Message { attachments, .. } | Self::Files { attachments } => attachments,
            _ => &[],
        }
    }
}

/// The chat commands that pass the gate as the tool `undo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UndoAction {
    Changes,
    Undo,
    UndoAll,
    Redo,
    RedoAll,
}

impl UndoAction {
    /// The command as it is typed.
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Changes => "changes",
            Self::Undo => "undo",
            Self::UndoAll => "undo all",
            Self::Redo => "redo",
            Self::RedoAll => "redo all",
        }
    }
}

/// What is answered with neither the model nor a tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Help,
    New,
    Forget,
    Stop,
    /// The dashboard names the turn, which may be one that waits.
    StopTurn {
        id: TurnId,
    },
    RemoveJob {
        id: JobId,
    },
    StopProcess {
        id: ProcessId,
    },
    Processes,
    Status,
    Usage,
    Jobs,
    Model {
        name: Option<String>,
    },
    /// A button names the approval that it answers; a typed command means the pending one.
    Decide {
        approve: bool,
        token: Option<String>,
        /// Why the request is denied, for the model.
        reason: Option<String>,
    },
    /// Tells someone who has just written that an approval is pending.
    RemindOfApproval,
    /// Shows the message of a job whose turn waits behind an approval.
    AnnounceJob {
        message: String,
    },
    /// A message that could not be taken; the sender is told why.
    Decline {
        why: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub(crate) name: String,
    pub(crate) source: Source,
    /// The platform says that it is a voice note.
    #[serde(default)]
    pub(crate) is_voice: bool,
    /// It came from a message that the sender replied to or forwarded.
    #[serde(default)]
    pub(crate) is_quoted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    /// `size` is what the platform announced, in bytes.
    Download {
        reference: String,
        size: Option<u64>,
    },
    Unusable {
        why: String,
    },
}

/// Each conversation has two queues of turns, so that `stop` need not wait for what it stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Queue {
    Ordinary,
    Urgent,
}

#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) id: TurnId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) place: Place,
    /// The conversation's choice, if it made one.
    pub(crate) model: Option<String>,
    /// When its newest message came.
    pub(crate) at: Millis,
    pub(crate) sender: Person,
    pub(crate) input: Input,
    pub(crate) origin: Origin,
    /// The message up to which the conversation's thread has been read.
    pub(crate) thread_read_to: Option<String>,
    /// The number of the lease under which it was loaded.
    pub(crate) lease: i64,
    /// How many steps it has committed.
    pub(super) step: u32,
    pub(crate) progress: Progress,
    pub(crate) stopped: bool,
    pub(crate) recoveries: i64,
    /// It came from a backup.
    pub(crate) is_restored: bool,
    /// Not stored. While it is set, no call of the turn starts if its sender has written again.
    pub(crate) can_be_steered: bool,
    /// Whether the conversation had a later turn when this one was last loaded or committed.
    pub(crate) has_later_turns: bool,
    pub(crate) open_call: Option<OpenCall>,
    pub(crate) approval: Option<Approval>,
    /// The conversation's entries with their positions, oldest first, unless this turn is a chat command.
    pub(crate) history: Vec<(i64, Entry)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    /// Answers of the model to the newest message. While there is none, that message is not in the history yet.
    pub(crate) rounds: u32,
    /// Steps that sent something so far; it numbers the preview's slot.
    pub(crate) replies: u32,
    /// A call's outcome is unknown, so later effects need approval.
    pub(crate) in_doubt: bool,
    /// The time that calls have taken since the last reply.
    pub(crate) tool_ms: u32,
}

/// A call that is in the audit trail and has no result yet.
#[derive(Clone, Copy)]
pub(crate) struct OpenCall {
    pub(crate) audit_id: AuditId,
    pub(crate) state: CallState,
    /// More than one if calls that only read were started together.
    pub(crate) count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallState {
    AwaitsApproval,
    /// Its intent is committed, so it may have run, and must never start again.
    Started,
}

#[derive(Clone)]
pub(crate) struct Approval {
    pub(crate) token: String,
    pub(crate) plan: String,
    /// What was asked, in Markdown. It stays in the message after the buttons have gone.
    pub(crate) prompt: String,
    pub(crate) asked_at: Millis,
    pub(crate) expires_at: Millis,
    pub(crate) decision: Option<Decision>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) approved: bool,
    pub(crate) by: Person,
    pub(crate) reason: Option<String>,
}

/// Everything that one step of a turn commits, at once.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) ends_turn: bool,
    /// By position; None removes the entry.
    pub(crate) history: Vec<(i64, Option<Entry>)>,
    pub(crate) replies: Vec<Outgoing>,
    pub(crate) changes: Vec<Change>,
}

pub(crate) enum Change {
    /// The call has its result, or was refused.
    CallSettled(AuditRecord),
    /// The open call ends with this outcome, without having passed the gate.
    CallAbandoned(String),
    CallWaits(AuditRecord, Box<Approval>),
    Spent(Spending),
    /// A chat was told that a daily cap is near.
    Warned {
        day: String,
        subject: String,
    },
    Said(Utterance),
    Noted(Note),
    RemoveJob(JobId),
    Input(Input, Millis),
    Origin(Origin),
    ThreadReadTo(String),
    /// Empties the history. The transcript stays.
    ClearHistory,
    /// Deletes the history and the transcript for good.
    Forget,
    Model(Option<String>),
    Stop(TurnId),
    /// Takes a waiting turn out of its queue. One that has begun is stopped instead.
    DropTurn(TurnId),
    Decide {
        token: String,
        decision: Decision,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct AuditRecord {
    /// None until it is stored.
    pub(crate) id: Option<AuditId>,
    pub(crate) at: Millis,
    pub(crate) sender: String,
    pub(crate) conversation: String,
    pub(crate) tool: String,
    /// JSON.
    pub(crate) arguments: String,
    /// `allow`, `ask` or `deny`. It is text, since a damaged row is shown with whatever it holds.
    pub(crate) verdict: String,
    pub(crate) rule: String,
    pub(crate) approver: Option<String>,
    pub(crate) profile: String,
    pub(crate) outcome: String,
}

pub(crate) struct Outgoing {
    /// If this slot holds a message that was sent earlier, that message is edited or deleted.
    pub(crate) slot: Option<String>,
    pub(crate) content: Content,
}

impl Outgoing {
    pub(crate) fn file(name: &str, caption: Option<String>, body: FileBody) -> Self {
        Self { slot: None, content: Content::File { name: name.into(), caption, body } }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Text {
        markup: String,
        plain: String,
        tone: Tone,
    },
    /// With buttons that answer the approval `token`. The message stays in its slot.
    Prompt {
        markup: String,
        plain: String,
        token: String,
    },
    File {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caption: Option<String>,
        #[serde(skip)]
        body: FileBody,
    },
    /// Deletes the message in its slot.
    #[serde(rename = "withdraw")]
    Delete,
}

#[derive(Debug)]
pub(crate) enum FileBody {
    /// Small enough to be committed with its step.
    Bytes(Vec<u8>),
    Stored(StoredFile),
}

impl Default for FileBody {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tone {
    Answer,
    Notice,
    Failure,
}

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) id: JobId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) creator: Person,
    pub(crate) message: String,
    /// It runs first, and the model is woken only if it prints something or fails.
    pub(crate) command: Option<String>,
    pub(crate) repeat: Repeat,
    /// The name of the job's own time zone, if it has one.
    pub(crate) timezone: Option<String>,
    pub(crate) due_at: Millis,
    /// When `due_at` was worked out.
    pub(crate) scheduled_at: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Repeat {
    /// Once, after a delay.
    Never,
    /// Once, at a date and time.
    OnDate,
    Every {
        seconds: u64,
    },
    Cron {
        expression: String,
    },
}

/// A file in the store. Unless an outbox entry takes it up, pruning removes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct StoredFile {
    pub(super) key: String,
    pub(crate) size: u64,
}

/// The tokens of one request, or of several added up.
pub(crate) struct Spending {
    pub(crate) day: String,
    pub(crate) sender: String,
    pub(crate) model: String,
    pub(crate) input: u64,
    pub(crate) cached: u64,
    pub(crate) output: u64,
    /// None for a model without a price.
    pub(crate) cost: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct Utterance {
    pub(crate) at: Millis,
    /// None for the bot.
    pub(crate) speaker: Option<String>,
    pub(crate) text: String,
}
