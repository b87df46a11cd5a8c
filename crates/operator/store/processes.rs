//! Background processes. A row is committed before its process starts, so that no crash can hide one from its chat.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversations::IN_CHAT;
use super::members::Members;
use super::sql::{Db, Json, Row, params};
use super::{
    Address, ConversationId, Damaged, Holder, Input, Millis, Person, ProcessId, Queue, Result, Store, Turn,
    admission, now, renewal_interval,
};
use crate::config::redact;
use crate::text::{clip, code_block, code_span};

pub(super) const PROCESSES: &str = "SELECT p.*, c.channel, c.chat, c.thread
                         FROM processes p CROSS JOIN conversations c ON c.id = p.conversation";

pub(crate) struct ProcessRecord {
    pub(crate) id: ProcessId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) creator: Person,
    /// Its name on the machine that runs it.
    pub(crate) key: String,
    pub(crate) command: String,
    pub(crate) working_dir: Option<String>,
    holder: Holder,
    chain: u32,
    pub(crate) started_at: Millis,
    /// `None` while it runs.
    pub(crate) ending: Option<Ending>,
}

impl ProcessRecord {
    pub(crate) fn short_command(&self) -> String {
        shorten(&self.command)
    }

    /// In whole seconds.
    pub(crate) fn age(&self) -> jiff::SignedDuration {
        jiff::SignedDuration::from_secs(now().saturating_sub(self.started_at).max(0) / 1000)
    }
}

fn shorten(command: &str) -> String {
    clip(&redact(command), 200).into_owned()
}

/// How a process ended. It is stored, and workers send it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    Exited {
        code: i32,
    },
    Stopped,
    TimedOut {
        seconds: u64,
    },
    Restart,
    /// A worker ends a process once its gateway no longer waits for it.
    WorkerLost,
}

/// Completes a sentence that begins with the process.
impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited { code } => write!(f, "ended with exit code {code}"),
            Self::Stopped => f.write_str("was stopped"),
            Self::TimedOut { seconds } => write!(f, "was ended at its time limit of {seconds} s"),
            Self::Restart => f.write_str("ended because of a restart"),
            Self::WorkerLost => f.write_str("ended because the connection to the worker was lost"),
        }
    }
}

/// The input of the turn that follows a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ProcessEnd {
    pub(crate) id: ProcessId,
    pub(crate) command: String,
    pub(crate) ending: Ending,
    pub(crate) last_output: String,
    /// How many processes in a row have started a turn, this one included, with no message between them.
    pub(crate) chain: u32,
}

/// A sentence in Markdown.
impl std::fmt::Display for ProcessEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let command = code_span(&shorten(&self.command));
        write!(f, "Background process {}, {command}, {}.", self.id, self.ending)
    }
}

impl ProcessEnd {
    pub(crate) fn with_output(&self) -> String {
        match self.last_output.trim() {
            "" => self.to_string(),
            _ => format!("{self} The end of its output:\n{}", code_block(&self.last_output)),
        }
    }
}

impl Store {
    pub(crate) async fn add_process(
        &self,
        turn: &Turn,
        key: String,
        command: String,
        working_dir: Option<String>,
    ) -> Result<ProcessId> {
        let (conversation, creator, holder) = (turn.conversation, turn.sender.clone(), self.shared.holder.0);
        let chain = if let Input::ProcessEnded(end) = &turn.input { end.chain + 1 } else { 1 };
        let sql = "INSERT INTO processes (conversation, creator, holder, key, command, working_dir, chain, started_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.milestone(move |db| {
            db.insert(
                sql,
                params![conversation, Json(creator), holder, key, command, working_dir, chain, now()],
            )
            .map(ProcessId)
        })
        .await
    }

    /// Finds a process, running or not, if any thread in the chat of that conversation started it.
    pub(crate) async fn process(
        &self,
        chat_of: ConversationId,
        id: ProcessId,
    ) -> Result<Option<ProcessRecord>> {
        let sql = format!("{PROCESSES} WHERE p.id = ?2 AND {IN_CHAT}");
        self.read_past_damage(move |db| db.first(&sql, params![chat_of, id], read_process)).await
    }

    /// The processes that a living daemon is running: those of all threads in the chat of one conversation, or all.
    pub(crate) async fn running_processes(
        &self,
        chat_of: Option<ConversationId>,
    ) -> Result<Vec<ProcessRecord>> {
        let sql = format!("{PROCESSES} WHERE p.ending IS NULL AND {IN_CHAT} ORDER BY p.id");
        let own = self.shared.holder;
        self.read_past_damage(
            move |db| Ok(by_life(db, own, db.all(&sql, params![chat_of], read_process)?)?.0),
        )
        .await
    }

    /// Records the first ending of a process, together with the turn that reports it. Returns whether it was running.
    pub(crate) async fn end_process(&self, key: String, ending: Ending, last_output: String) -> Result<bool> {
        let is_reported = ending != Ending::Stopped;
        self.close_process(key, ending, last_output, is_reported).await
    }

    /// Recording this is enough to end the process. Whoever stops it gets an answer of their own, so its conversation
    /// is told only if that is another one.
    pub(crate) async fn stop_process(&self, process: &ProcessRecord, from: ConversationId) -> Result<bool> {
        self.close_process(process.key.clone(), Ending::Stopped, String::new(), from != process.conversation)
            .await
    }

    async fn close_process(
        &self,
        key: String,
        ending: Ending,
        last_output: String,
        is_reported: bool,
    ) -> Result<bool> {
        let (sql, shared) =
            (format!("{PROCESSES} WHERE p.key = ? AND p.ending IS NULL"), Arc::clone(&self.shared));
        self.milestone(move |db| {
            // A damaged row is left for a listing or the next start to set aside.
            let Some(Ok(process)) = db.first(&sql, params![key], |row| Ok(read_process(row)))? else {
                return Ok(false);
            };
            let ProcessRecord { id, conversation, creator, command, chain, .. } = process;
            db.run(
                "UPDATE processes SET ending = ?, ended_at = ? WHERE id = ?",
                params![Json(&ending), now(), id],
            )?;
            if is_reported {
                let input = Input::ProcessEnded(ProcessEnd { id, command, ending, last_output, chain });
                admission::enqueue(db, conversation, Queue::Ordinary, &creator, &input)?;
            }
            // The caller may not wait for the commit. Those who are woken read the store, and so do wait for it.
            shared.changes.process_closed.notify_waiters();
            shared.changes.process_reported.notify_one();
            Ok(true)
        })
        .await
    }

    /// Reports the processes that dead daemons left in these channels. They ended with them.
    pub(crate) async fn end_abandoned_processes(&self, channels: Vec<String>) -> Result<()> {
        let sql = format!(
            "{PROCESSES} WHERE p.ending IS NULL AND c.channel IN (SELECT value FROM json_each(?)) ORDER BY p.id"
        );
        let own = self.shared.holder;
        let abandoned = self.read_past_damage(move |db| {
            Ok(by_life(db, own, db.all(&sql, params![Json(channels)], read_process)?)?.1)
        });
        for process in abandoned.await? {
            self.end_process(process.key, Ending::Restart, String::new()).await?;
        }
        Ok(())
    }

    /// Returns once the process is no longer recorded as running.
    pub(crate) async fn process_closed(&self, id: ProcessId) {
        let sql = "SELECT EXISTS (SELECT 1 FROM processes WHERE id = ? AND ending IS NULL)";
        loop {
            let changed = self.shared.changes.process_closed.notified();
            if let Ok(false) = self.read(move |db| db.scalar(sql, params![id])).await {
                return;
            }
            // Another gateway may close it.
            let interval = if self.is_shared() { renewal_interval() } else { Duration::MAX };
            let _ = tokio::time::timeout(interval, changed).await;
        }
    }

    /// Returns once this daemon may have queued the turn that follows a process.
    pub(crate) async fn process_reported(&self) {
        self.shared.changes.process_reported.notified().await;
    }
}

/// Those whose daemon is alive, and those whose daemon has died.
fn by_life(
    db: &Db,
    own: Holder,
    processes: Vec<ProcessRecord>,
) -> Result<(Vec<ProcessRecord>, Vec<ProcessRecord>)> {
    if processes.iter().all(|process| process.holder == own) {
        return Ok((processes, Vec::new()));
    }
    let members = Members::alive(db, own)?;
    Ok(processes.into_iter().partition(|process| process.holder == own || members.contains(process.holder)))
}

pub(super) fn read_process(row: &Row<'_>) -> Result<ProcessRecord> {
    Damaged::Process(row.get("id")?).unless(|| {
        Ok(ProcessRecord {
            id: row.get("id")?,
            conversation: row.get("conversation")?,
            address: Address::from_row(row)?,
            creator: row.json("creator")?,
            key: row.get("key")?,
            command: row.get("command")?,
            working_dir: row.get("working_dir")?,
            holder: Holder(row.get("holder")?),
            chain: row.get("chain")?,
            started_at: row.get("started_at")?,
            ending: row.get::<Option<Json<_>>>("ending")?.map(|json| json.0),
        })
    })
}
