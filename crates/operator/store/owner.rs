//! The owner at the dashboard: the turns that they begin, and the jobs and processes that they can end.

use serde::{Deserialize, Serialize};

use super::sql::params;
use super::{
    AuditRecord, ConversationId, Input, Job, JobId, Person, ProcessId, ProcessRecord, Queue, Result, Store,
    Turn, TurnId, admission, jobs, now, processes,
};

const DASHBOARD: &str = "dashboard";

impl Person {
    /// No channel has this platform, so no message can come from this sender.
    pub(crate) fn dashboard() -> Self {
        Self { platform: DASHBOARD.into(), id: DASHBOARD.into(), username: None, display_name: None }
    }

    pub(crate) fn is_dashboard(&self) -> bool {
        self.platform == DASHBOARD
    }
}

/// The turn that an undo is for, where it is not simply the latest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UndoTarget {
    pub(crate) turn: TurnId,
    pub(crate) sender: Person,
}

impl Turn {
    /// The person in whose workspace its calls run.
    pub(crate) fn workspace_owner(&self) -> &Person {
        match &self.input {
            Input::Undo { target: Some(target), .. } => &target.sender,
            _ => &self.sender,
        }
    }
}

impl AuditRecord {
    /// For what the owner does that is no tool call.
    pub(crate) fn of_dashboard(
        action: &str,
        conversation: String,
        arguments: String,
        outcome: String,
    ) -> Self {
        Self {
            id: None,
            at: now(),
            sender: DASHBOARD.into(),
            conversation,
            tool: action.into(),
            arguments,
            verdict: "allow".into(),
            rule: String::new(),
            approver: None,
            profile: "none".into(),
            outcome,
        }
    }
}

impl Store {
    pub(crate) async fn admit_from_dashboard(
        &self,
        conversation: ConversationId,
        queue: Queue,
        input: Input,
    ) -> Result<()> {
        self.write(move |db| {
            admission::enqueue(db, conversation, queue, &Person::dashboard(), &input).map(drop)
        })
        .await
    }

    /// Of all conversations. A damaged row is passed over.
    pub(crate) async fn job_page(&self, after: JobId, limit: u32) -> Result<Vec<Job>> {
        let sql = format!("{} WHERE j.id > ? ORDER BY j.id LIMIT ?", jobs::JOBS);
        let page = self
            .read_aside(move |db| db.all(&sql, params![after, limit], |row| Ok(jobs::read_job(row).ok())));
        Ok(page.await?.into_iter().flatten().collect())
    }

    /// Those that any gateway is running. A damaged row is passed over.
    pub(crate) async fn process_page(&self, after: ProcessId, limit: u32) -> Result<Vec<ProcessRecord>> {
        let sql =
            format!("{} WHERE p.ending IS NULL AND p.id > ? ORDER BY p.id LIMIT ?", processes::PROCESSES);
        let page = self.read_aside(move |db| {
            db.all(&sql, params![after, limit], |row| Ok(processes::read_process(row).ok()))
        });
        Ok(page.await?.into_iter().flatten().collect())
    }
}
