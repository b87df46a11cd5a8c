//! The audit trail: one row for each tool call, written before its effect.

use rusqlite::{Connection, params};

use super::{AuditRecord, Millis, Result, Store, TurnId, all, run, turns};

/// The outcome of a call from its intent until its result.
pub(super) const STARTED: &str = "started";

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
    pub(crate) async fn record_intent(&self, mut record: AuditRecord, turn: Option<TurnId>) -> Result<i64> {
        record.outcome = STARTED.into();
        self.milestone(move |db| {
            turn.map(|turn| turns::spend_approval(db, turn)).transpose()?;
            put(db, &record, turn)
        })
        .await
    }

    /// For a call outside any turn; a turn's step carries its own record.
    pub(crate) async fn record_outcome(&self, record: AuditRecord) -> Result<()> {
        self.write(move |db| put(db, &record, None).map(drop)).await
    }

    /// The next page of matching rows after the row `after`, oldest first.
    pub(crate) async fn audit_page(&self, filter: AuditFilter, after: i64) -> Result<Vec<AuditRecord>> {
        let sql = "SELECT * FROM audit WHERE id > ?1 AND (?2 IS NULL OR at >= ?2)
                   AND (?3 IS NULL OR ?3 IN (sender, substr(sender, instr(sender, ':') + 1)))
                   AND (?4 IS NULL OR instr(conversation || ':', ?4 || ':') = 1)
                   AND (?5 IS NULL OR tool = ?5) AND (?6 IS NULL OR verdict = ?6) ORDER BY id LIMIT 500";
        let AuditFilter { since, sender, conversation, tool, verdict } = filter;
        self.read(move |db| {
            all(db, sql, params![after, since, sender, conversation, tool, verdict], |row| {
                Ok(AuditRecord {
                    id: row.get("id")?,
                    at: row.get("at")?,
                    sender: row.get("sender")?,
                    conversation: row.get("conversation")?,
                    tool: row.get("tool")?,
                    arguments: row.get("arguments")?,
                    verdict: row.get("verdict")?,
                    rule: row.get("rule")?,
                    approver: row.get("approver")?,
                    profile: row.get("profile")?,
                    outcome: row.get("outcome")?,
                })
            })
        })
        .await
    }
}

pub(super) fn put(db: &Connection, record: &AuditRecord, open_turn: Option<TurnId>) -> rusqlite::Result<i64> {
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
        "INSERT OR REPLACE INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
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
            open_turn
        ],
    )?;
    Ok(db.last_insert_rowid())
}
