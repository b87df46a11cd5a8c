//! The audit trail: one row for each tool call, written before its effect.

use super::lease::Fence;
use super::members::Members;
use super::sql::{Db, params};
use super::{
    AuditId, AuditRecord, CallState, Holder, Result, Store, StoreError, Turn, TurnId, lock, waiting,
};

/// What the trail shows as the outcome of a call from its intent until its result.
const STARTED: &str = "started";

const ABANDONED: &str = "interrupted: the daemon was killed, so the outcome is unknown";

const INSERT: &str = "INSERT INTO audit
    (at, sender, conversation, tool, arguments, verdict, rule, approver, profile, outcome, open_turn, turn, started)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
/// It takes the parameters of [`INSERT`], and then the row's id.
const UPDATE: &str = "UPDATE audit SET
    (at, sender, conversation, tool, arguments, verdict, rule, approver, profile, outcome, open_turn, turn, started)
    = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?";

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
        let open = self.shared.membership.call_owner.get().map(|daemon| (daemon.0, CallState::Started));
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
        let (fence, conversation, turn) = (Fence::new(self.shared.holder, turn), turn.conversation, turn.id);
        let change = move |db: &Db| {
            // A message can come while a call is judged, or waits for other commands to end.
            if let Some(sender) = steered_by
                && !waiting::follow_ups(db, conversation, turn, &sender)?.is_empty()
            {
                return Err(StoreError::outdated());
            }
            fence.check(db)?;
            spend_approval(db, turn)?;
            records
                .iter()
                .map(|record| put(db, record, Some(turn), Some((turn.0, CallState::Started))))
                .collect()
        };
        self.milestone(change).await
    }

    /// For a call outside any turn; a turn's step carries its own record.
    pub(crate) async fn record_outcome(&self, record: AuditRecord) -> Result<()> {
        self.write(move |db| put(db, &record, None, None).map(drop)).await
    }

    /// Closes the rows that dead daemons left open outside any turn, and marks this daemon's rows from now on.
    /// Such rows carry a negative number in `open_turn`. On SQLite the daemon holds a lock of that name while it lives.
    /// A failure is only logged, since a daemon starts even on a full disk.
    pub(super) async fn close_abandoned_calls(&self) {
        let (holder, call_owner) = (self.shared.holder, &self.shared.membership.call_owner);
        let lock = |daemon: i64| lock(&self.shared.location.state_dir, &format!("calls{daemon}"));
        let closed = async {
            if self.is_shared() {
                call_owner.get_or_init(|| (-holder.0, None));
            }
            let sql = "SELECT DISTINCT open_turn FROM audit WHERE open_turn < 0";
            let open = self.read(move |db| {
                Ok((db.all(sql, params![], |row| row.get::<i64>(0))?, Members::alive(db, holder)?))
            });
            let (daemons, members) = open.await?;
            for daemon in daemons {
                let dead_daemons_lock = if self.is_shared() { None } else { lock(daemon)? };
                if dead_daemons_lock.is_some() || self.is_shared() && !members.contains(Holder(-daemon)) {
                    let sql = "UPDATE audit SET outcome = ?, open_turn = NULL WHERE open_turn = ?";
                    self.write(move |db| db.run(sql, params![ABANDONED, daemon])).await?;
                }
            }
            for daemon in (i64::MIN..0).rev().take_while(|_| call_owner.get().is_none()) {
                if let Some(file) = lock(daemon)? {
                    call_owner.get_or_init(|| (daemon, Some(file)));
                }
            }
            anyhow::Ok(())
        };
        if let Err(error) = closed.await {
            tracing::warn!("the audit rows of interrupted calls were not closed: {error:#}");
        }
    }
}

pub(super) fn spend_approval(db: &Db, turn: TurnId) -> Result<usize> {
    db.run("DELETE FROM approvals WHERE turn = ?", params![turn])
}

/// A call with no result yet is `open`, under the number of its turn or its daemon.
pub(super) fn put(
    db: &Db,
    record: &AuditRecord,
    turn: Option<TurnId>,
    open: Option<(i64, CallState)>,
) -> Result<AuditId> {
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
    let started = state == Some(CallState::Started);
    let params = params![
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
        started,
        id
    ];
    match id {
        Some(id) => db.run(UPDATE, params).map(|_| *id),
        None => db.insert(INSERT, &params[..params.len() - 1]).map(AuditId),
    }
}
