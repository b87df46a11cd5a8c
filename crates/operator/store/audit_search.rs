//! Searching the audit trail by parts of names, from its newest row back.

use serde::Deserialize;

use super::sql::params;
use super::window::{Page, Window};
use super::{AuditRecord, Millis, Result, Store, audit_trail, clock};

/// An empty text matches every row.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AuditSearch {
    sender: String,
    conversation: String,
    tool: String,
    verdict: String,
    since: Millis,
    /// The `next` of the previous page.
    from: Option<i64>,
}

impl Store {
    pub(crate) async fn search_audit(&self, search: AuditSearch, limit: u32) -> Result<Page<AuditRecord>> {
        let sql =
            "SELECT * FROM audit WHERE id BETWEEN ? AND ? AND at >= ? AND instr(lower(sender), lower(?)) > 0
                   AND instr(lower(conversation), lower(?)) > 0 AND instr(lower(tool), lower(?)) > 0
                   AND instr(verdict, ?) > 0 ORDER BY id DESC LIMIT ?";
        let AuditSearch { sender, conversation, tool, verdict, since, from } = search;
        self.read_aside(move |db| {
            let Window { first, last, next } = Window::before(db, "audit", from)?;
            let values = params![first, last, since, sender, conversation, tool, verdict, limit];
            let items = db.all(sql, values, audit_trail::read_record)?;
            let oldest = "SELECT at FROM audit WHERE id >= ? ORDER BY id LIMIT 1";
            let oldest = db.first(oldest, params![first], |row| row.get::<Millis>("at"))?;
            // An approval gives its row a later time, so rows are only roughly in the order of their times.
            let next = next.filter(|_| oldest.is_some_and(|at| at >= since.saturating_sub(clock::DAY)));
            let cut_at = items.get(limit as usize - 1).and_then(|last| last.id).map(|id| id.0);
            Ok(Page { items, next: cut_at.or(next) })
        })
        .await
    }
}
