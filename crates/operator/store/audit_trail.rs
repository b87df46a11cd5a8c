//! Reading the audit trail in order, for `operator audit`.

use super::sql::{Row, params};
use super::{AuditId, AuditRecord, Millis, Result, Store};

const MATCHES: &str = "(?1 IS NULL OR at >= ?1)
    AND (?2 IS NULL OR ?2 IN (sender, substr(sender, instr(sender, ':') + 1)))
    AND (?3 IS NULL OR instr(conversation || ':', ?3 || ':') = 1)
    AND (?4 IS NULL OR tool = ?4) AND (?5 IS NULL OR verdict = ?5)";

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

pub(crate) struct AuditRow {
    pub(crate) id: AuditId,
    pub(crate) record: AuditRecord,
    /// Whether the call has no result yet, so that the row will change.
    pub(crate) is_open: bool,
}

impl Store {
    /// The next page of matching rows after the row `after`, oldest first.
    pub(crate) async fn audit_page(&self, filter: AuditFilter, after: AuditId) -> Result<Vec<AuditRow>> {
        let sql = format!("SELECT * FROM audit WHERE {MATCHES} AND id > ?6 ORDER BY id LIMIT 500");
        let AuditFilter { since, sender, conversation, tool, verdict } = filter;
        self.read(move |db| {
            db.all(&sql, params![since, sender, conversation, tool, verdict, after], read_row)
        })
        .await
    }

    /// The id after which only the last `count` matching rows come.
    pub(crate) async fn audit_id_before_last(&self, filter: AuditFilter, count: u32) -> Result<AuditId> {
        let sql = format!("SELECT id FROM audit WHERE {MATCHES} ORDER BY id DESC LIMIT 1 OFFSET ?6");
        let AuditFilter { since, sender, conversation, tool, verdict } = filter;
        let found = self.read(move |db| {
            db.first(&sql, params![since, sender, conversation, tool, verdict, count], |row| row.get("id"))
        });
        Ok(found.await?.unwrap_or_default())
    }

    pub(crate) async fn audit_row(&self, id: AuditId) -> Result<Option<AuditRow>> {
        self.read(move |db| db.first("SELECT * FROM audit WHERE id = ?", params![id], read_row)).await
    }
}

fn read_row(row: &Row<'_>) -> Result<AuditRow> {
    let is_open = row.get::<Option<i64>>("open_turn")?.is_some();
    Ok(AuditRow { id: row.get("id")?, record: read_record(row)?, is_open })
}

/// One damaged row must not hide the trail.
pub(super) fn read_record(row: &Row<'_>) -> Result<AuditRecord> {
    let text = |column: &str| row.lossy_text(column);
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
}
