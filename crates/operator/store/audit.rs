//! The audit trail: one row for each tool call, written before its effect.

use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use rusqlite::{Connection, params};

use super::lease::Outdated;
use super::{AuditId, AuditRecord, CallState, Millis, Result, Store, Turn, TurnId, all, lock, run, waiting};

/// What the trail shows as the outcome of a call from its intent until its result.
const STARTED: &str = "started";

const ABANDONED: &str = "interrupted: the daemon was killed, so the outcome is unknown";

/// Several daemons may share a store, so each takes a negative number and holds a lock of that name while it
/// lives. Its calls outside any turn carry the number in `open_turn` until they have a result.
static DAEMON: OnceLock<(i64, File)> = OnceLock::new();

#[derive(Clone, Default)]
pub(crate) struct AuditFilter {
    pub(crate) since: Option<Millis>,
    /// With or without its platform.
    pub(crate) sender: Option<String>,
    /// A conversation, or the chat or channel that it begins with.
    pub(crate) conversation: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) verdict: Option<String>,
}

impl Store {
    /// Commits that the call is about to run, and uses up its approval. Returns the row's id.
    pub(crate) async fn record_intent(
        &self,
        mut record: AuditRecord,
        turn: Option<&Turn>,
    ) -> Result<AuditId> {
        if let Some(turn) = turn {
            return Ok(self.record_intents(vec![record], turn).await?[0]);
        }
        record.outcome = STARTED.into();
        let open = DAEMON.get().map(|daemon| (daemon.0, CallState::Started));
        self.milestone(move |db| put(db, &record, None, open)).await
    }

    /// [`Self::record_intent`] for the next calls of a turn, all or none of them.
    pub(crate) async fn record_intents(
        &self,
        mut records: Vec<AuditRecord>,
        turn: &Turn,
    ) -> Result<Vec<AuditId>> {
        records.iter_mut().for_each(|record| record.outcome = STARTED.into());
        let steered_by = turn.can_be_steered.then(|| turn.sender.id.clone());
        let (fence, conversation, turn) = (self.shared.holder.fence(turn), turn.conversation, turn.id);
        let change = move |db: &Connection| {
            // A message can come while a call is judged, or waits for other commands to end.
            if let Some(sender) = steered_by
                && !waiting::follow_ups(db, conversation, turn, &sender)?.is_empty()
            {
                return Ok(Err(Outdated));
            }
            fence.guard(db, || {
                spend_approval(db, turn)?;
                records
                    .iter()
                    .map(|record| put(db, record, Some(turn), Some((turn.0, CallState::Started))))
                    .collect()
            })
        };
        Ok(self.milestone(change).await??)
    }

    /// For a call outside any turn; a turn's step carries its own record.
    pub(crate) async fn record_outcome(&self, record: AuditRecord) -> Result<()> {
        self.write(move |db| put(db, &record, None, None).map(drop)).await
    }

    /// Closes the rows that dead daemons left open outside any turn, and marks this daemon's rows from now on.
    /// A failure is only logged, since a daemon starts even on a full disk.
    pub(crate) async fn close_abandoned_calls(&self, state_dir: &Path) {
        let lock = |daemon: i64| lock(state_dir, &format!("calls{daemon}"));
        let closed = async {
            let sql = "SELECT DISTINCT open_turn FROM audit WHERE open_turn < 0";
            for daemon in self.read(move |db| all(db, sql, [], |row| row.get::<_, i64>(0))).await? {
                if let Some(_dead) = lock(daemon)? {
                    let sql = "UPDATE audit SET outcome = ?, open_turn = NULL WHERE open_turn = ?";
                    self.write(move |db| run(db, sql, params![ABANDONED, daemon])).await?;
                }
            }
            for daemon in (i64::MIN..0).rev() {
                if let Some(file) = lock(daemon)? {
                    DAEMON.get_or_init(|| (daemon, file));
                    break;
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = closed.await {
            tracing::warn!("the audit rows of interrupted calls were not closed: {error:#}");
        }
    }

    /// The next page of matching rows after the row `after`, oldest first.
    pub(crate) async fn audit_page(&self, filter: AuditFilter, after: AuditId) -> Result<Vec<AuditRecord>> {
        let sql = "SELECT * FROM audit WHERE id > ?1 AND (?2 IS NULL OR at >= ?2)
                   AND (?3 IS NULL OR ?3 IN (sender, substr(sender, instr(sender, ':') + 1)))
                   AND (?4 IS NULL OR instr(conversation || ':', ?4 || ':') = 1)
                   AND (?5 IS NULL OR tool = ?5) AND (?6 IS NULL OR verdict = ?6) ORDER BY id LIMIT 500";
        let AuditFilter { since, sender, conversation, tool, verdict } = filter;
        self.read(move |db| {
            all(db, sql, params![after, since, sender, conversation, tool, verdict], |row| {
                // One damaged row must not hide the trail.
                let text = |column| {
                    row.get_ref(column).map(|value| {
                        String::from_utf8_lossy(value.as_bytes().unwrap_or_default()).into_owned()
                    })
                };
                Ok(AuditRecord {
                    id: row.get("id")?,
                    at: row.get("at")?,
                    sender: text("sender")?,
                    conversation: text("conversation")?,
                    tool: text("tool")?,
                    arguments: text("arguments")?,
                    verdict: text("verdict")?,
                    rule: text("rule")?,
                    approver: Some(text("approver")?).filter(|name| !name.is_empty()),
                    profile: text("profile")?,
                    outcome: text("outcome")?,
                })
            })
        })
        .await
    }
}

pub(super) fn spend_approval(db: &Connection, turn: TurnId) -> rusqlite::Result<usize> {
    run(db, "DELETE FROM approvals WHERE turn = ?", [turn])
}

/// A call with no result yet is `open`, under the number of its turn or its daemon.
pub(super) fn put(
    db: &Connection,
    record: &AuditRecord,
    turn: Option<TurnId>,
    open: Option<(i64, CallState)>,
) -> rusqlite::Result<AuditId> {
    let (open_turn, state) = open.unzip();
    let AuditRecord {
        id,
        at,
        sender,
        conversation,
        tool,
        arguments,
        verdict,
        rule,
        approver,
        profile,
        outcome,
    } = record;
    run(
        db,
        "INSERT OR REPLACE INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            id,
            at,
            sender,
            conversation,
            tool,
            arguments,
            verdict,
            rule,
            approver,
            profile,
            outcome,
            open_turn,
            turn,
            state == Some(CallState::Started)
        ],
    )?;
    Ok(AuditId(db.last_insert_rowid()))
}
