//! What happens at a set time: scheduled jobs, and the expiry of approvals.

use super::conversations::IN_CHAT;
use super::sql::{Db, Json, Row, params};
use super::{
    Address, Command, ConversationId, Damaged, Input, Job, JobId, Millis, Person, Queue, Result, Store,
    TurnId, admission, clock, now,
};

use super::facts::Fact;

/// A clock that is corrected by less than this reschedules nothing.
const CLOCK_TOLERANCE: Millis = 30_000;
pub(super) const JOBS: &str = "SELECT j.*, c.channel, c.chat, c.thread
                    FROM jobs j CROSS JOIN conversations c ON c.id = j.conversation";

/// What is due in some channels, and when the next thing will be.
pub(crate) struct Due {
    pub(crate) jobs: Vec<Job>,
    /// Jobs whose next time was worked out while the clock was ahead.
    pub(crate) postponed_jobs: Vec<Job>,
    /// With their channels.
    pub(crate) expired_approvals: Vec<(ConversationId, String)>,
    pub(crate) next_at: Option<Millis>,
}

impl Store {
    /// Stores `job` under a new id, which it returns.
    pub(crate) async fn add_job(&self, job: Job) -> Result<JobId> {
        let sql = "INSERT INTO jobs (conversation, creator, message, command, repeat, timezone, due_at, scheduled_at)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        let Job { conversation, creator, message, command, repeat, timezone, due_at, scheduled_at, .. } = job;
        let added = self.write(move |db| {
            db.insert(
                sql,
                params![
                    conversation,
                    Json(creator),
                    message,
                    command,
                    Json(repeat),
                    timezone,
                    due_at,
                    scheduled_at
                ],
            )
            .map(JobId)
        });
        added.await.inspect(|_| self.shared.changes.timers.notify_one())
    }

    /// Those of all threads in the chat of one conversation, or all.
    pub(crate) async fn jobs(&self, chat_of: Option<ConversationId>) -> Result<Vec<Job>> {
        let sql = format!("{JOBS} WHERE {IN_CHAT} ORDER BY j.id");
        self.read_past_damage(move |db| db.all(&sql, params![chat_of], read_job)).await
    }

    /// Returns whether there was such a job, in the chat of that conversation if one is given.
    pub(crate) async fn remove_job(&self, id: JobId, chat_of: Option<ConversationId>) -> Result<bool> {
        let sql = format!("DELETE FROM jobs WHERE id = ?2 AND {IN_CHAT}");
        self.write(move |db| Ok(db.run(&sql, params![chat_of, id])? > 0)).await
    }

    pub(crate) async fn due(&self, channels: Vec<String>, now: Millis) -> Result<Due> {
        let served = "c.channel IN (SELECT value FROM json_each(?2))";
        let jobs = format!("{JOBS} WHERE j.due_at <= ?1 AND {served} ORDER BY j.due_at, j.id");
        let postponed = format!(
            "{JOBS} WHERE j.scheduled_at > ?1 AND {served} AND (j.repeat != '\"never\"' OR j.scheduled_at > ?3)"
        );
        let expired = format!(
            "SELECT c.id, c.channel FROM approvals a CROSS JOIN turns t ON t.id = a.turn
             CROSS JOIN conversations c ON c.id = t.conversation
             WHERE a.decision IS NULL AND a.expires_at <= ?1 AND {served}"
        );
        let next = "SELECT min(at) FROM (SELECT min(due_at) AS at FROM jobs WHERE due_at > ?1
                    UNION ALL SELECT min(expires_at) FROM approvals WHERE expires_at > ?1) AS times";
        self.read_past_damage(move |db| {
            // A clock that is behind must not make a single job fire early, so only a doubted time moves one.
            let doubted = Fact::TrustedTime.get(db)?.unwrap_or(now).saturating_add(clock::MAX_DRIFT);
            Ok(Due {
                postponed_jobs: db.all(
                    &postponed,
                    params![now + CLOCK_TOLERANCE, Json(&channels), doubted],
                    read_job,
                )?,
                jobs: db.all(&jobs, params![now, Json(&channels)], read_job)?,
                expired_approvals: db
                    .all(&expired, params![now, Json(&channels)], |row| Ok((row.get(0)?, row.get(1)?)))?,
                next_at: db.scalar(next, params![now])?,
            })
        })
        .await
    }

    pub(crate) async fn reschedule_job(&self, job: Job, due_at: Millis) -> Result<()> {
        self.write(move |db| set_due(db, &job, due_at).map(drop)).await
    }

    /// Starts the job's turn, unless its last one is still in line, and moves it on to `next_at` or ends it.
    pub(crate) async fn fire_job(&self, job: Job, next_at: Option<Millis>) -> Result<()> {
        self.milestone(move |db| {
            let exists = match next_at {
                Some(at) => set_due(db, &job, at)?,
                None => db.run("DELETE FROM jobs WHERE id = ?", params![job.id])?,
            };
            // If that turn waits behind an approval, its message is shown again.
            let in_line = "UPDATE turns SET is_announced = 0 WHERE conversation = ? AND job = ?";
            if exists == 0 || db.run(in_line, params![job.conversation, job.id])? > 0 {
                return Ok(());
            }
            let input = Input::Scheduled { job: job.id, message: job.message, command: job.command };
            admission::enqueue(db, job.conversation, Queue::Ordinary, &job.creator, &input).map(drop)
        })
        .await
    }

    /// Has the message of each job shown whose turn waits behind a pending approval. A job with a command is left
    /// out, since it may have nothing to say. Returns the conversations, with their channels.
    pub(crate) async fn announce_blocked_jobs(
        &self,
        channels: Vec<String>,
    ) -> Result<Vec<(ConversationId, String)>> {
        let sql = "SELECT t.id, t.conversation, c.channel, t.sender, t.input
                   FROM approvals a CROSS JOIN turns asking ON asking.id = a.turn
                   CROSS JOIN turns t ON t.conversation = asking.conversation AND t.urgent = 0 AND t.id > asking.id
                   CROSS JOIN conversations c ON c.id = t.conversation
                   WHERE a.decision IS NULL AND a.expires_at > ?1 AND asking.stopped = 0
                   AND t.job IS NOT NULL AND t.is_announced = 0 AND c.channel IN (SELECT value FROM json_each(?2))
                   ORDER BY t.id";
        // A damaged row is passed over here. It is set aside when it comes first in its queue.
        let decode = |row: &Row<'_>| -> Result<(TurnId, ConversationId, String, Person, Input)> {
            Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.json(3)?, row.json(4)?))
        };
        let blocked = self
            .read(move |db| db.all(sql, params![now(), Json(&channels)], |row| Ok(decode(row).ok())))
            .await?;
        let mut announced = Vec::new();
        for (turn, conversation, channel, creator, input) in blocked.into_iter().flatten() {
            let Input::Scheduled { message, command: None, .. } = input else { continue };
            self.milestone(move |db| {
                if db.run(
                    "UPDATE turns SET is_announced = 1 WHERE id = ? AND is_announced = 0",
                    params![turn],
                )? == 0
                {
                    return Ok(());
                }
                let input = Input::Command(Command::AnnounceJob { message });
                admission::enqueue(db, conversation, Queue::Urgent, &creator, &input).map(drop)
            })
            .await?;
            announced.push((conversation, channel));
        }
        Ok(announced)
    }
}

/// Changes nothing if another gateway has moved the job on since it was read.
fn set_due(db: &Db, job: &Job, due_at: Millis) -> Result<usize> {
    let sql = "UPDATE jobs SET due_at = ?, scheduled_at = ? WHERE id = ? AND due_at = ?";
    db.run(sql, params![due_at, now(), job.id, job.due_at])
}

pub(super) fn read_job(row: &Row<'_>) -> Result<Job> {
    Damaged::Job(row.get("id")?).unless(|| {
        Ok(Job {
            id: row.get("id")?,
            conversation: row.get("conversation")?,
            address: Address::from_row(row)?,
            creator: row.json("creator")?,
            message: row.get("message")?,
            command: row.get("command")?,
            repeat: row.json("repeat")?,
            timezone: row.get("timezone")?,
            due_at: row.get("due_at")?,
            scheduled_at: row.get("scheduled_at")?,
        })
    })
}
