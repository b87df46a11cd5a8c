//! Only the process that holds a conversation's lease may commit steps of its turns.
//!
//! On PostgreSQL a lease may be taken once its holder has stopped renewing it. On SQLite a process serves a channel
//! only while it holds that channel's lock file, so an earlier holder has ended, and the lease can be taken at once.

use std::sync::Arc;

use super::holder::Holder;
use super::members::Members;
use super::sql::{Db, Json, Row, params};
use super::{ConversationId, Result, Shared, Store, StoreError, Turn, TurnId};

/// The lease's number, the newest turn and the newest outbox entry. One of them grows whenever there is more to do.
#[derive(Clone, Copy)]
pub(crate) struct LeaseVersion([i64; 3]);

impl LeaseVersion {
    pub(crate) fn is_newer_than(self, other: Self) -> bool {
        self.0.into_iter().zip(other.0).any(|(own, other)| own > other)
    }
}

/// A conversation that has a turn or a reply to send.
pub(crate) struct Lease {
    pub(crate) conversation: ConversationId,
    pub(crate) channel: String,
    pub(crate) version: LeaseVersion,
    holder: Option<Holder>,
}

impl Store {
    /// Takes over the work of gateways that have gone. Returns the conversations with work that this process holds.
    pub(crate) async fn leases_with_work(&self) -> Result<Vec<Lease>> {
        let shared = Arc::clone(&self.shared);
        let (mut leases, free) = self
            .read(move |db| {
                let (own, others): (Vec<_>, Vec<_>) =
                    with_work(db)?.into_iter().partition(|lease| lease.holder == Some(shared.holder));
                let members =
                    if others.is_empty() { Members(Vec::new()) } else { Members::alive(db, shared.holder)? };
                let is_free = |lease: &Lease| may_take(&shared, &members, lease.holder, &lease.channel);
                Ok((own, others.into_iter().filter(is_free).collect::<Vec<_>>()))
            })
            .await?;
        if !free.is_empty() {
            let shared = Arc::clone(&self.shared);
            let taken = self.write(move |db| {
                let mut taken = Vec::new();
                for lease in free {
                    if take(db, &shared, lease.conversation)? {
                        taken.push(lease);
                    }
                }
                Ok(taken)
            });
            leases.extend(taken.await?);
        }
        Ok(leases)
    }

    /// The number of each conversation's lease. A turn that was loaded under a lower one has been taken over.
    pub(crate) async fn lease_numbers(&self, ids: Vec<ConversationId>) -> Result<Vec<(ConversationId, i64)>> {
        let sql = "SELECT id, lease_number FROM conversations
                   WHERE id IN (SELECT CAST(value AS BIGINT) FROM json_each(?))";
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.read(move |db| db.all(sql, params![Json(ids)], |row| Ok((row.get(0)?, row.get(1)?)))).await
    }

    /// Whether this process may show a preview in the conversation's chat.
    pub(crate) async fn holds_lease(&self, conversation: ConversationId) -> Result<bool> {
        let own = self.shared.holder;
        Ok(!self.is_shared() || self.read(move |db| Ok(current(db, conversation)?.0 == Some(own))).await?)
    }

    /// Returns whether this process now holds the lease.
    pub(super) async fn take_lease(&self, conversation: ConversationId) -> Result<bool> {
        let (reader, writer) = (Arc::clone(&self.shared), Arc::clone(&self.shared));
        // Reading first keeps no other gateway waiting for what is usually a refusal.
        let is_free = self.read(move |db| {
            let (holder, channel) = current(db, conversation)?;
            Ok(may_take(&reader, &Members::alive(db, reader.holder)?, holder, &channel))
        });
        Ok(is_free.await? && self.write(move |db| take(db, &writer, conversation)).await?)
    }
}

/// Chooses who works on a conversation that is about to get a message. Doing it now spares the turn a commit.
pub(super) fn assign(
    db: &Db,
    own: Holder,
    (conversation, channel): (ConversationId, &str),
    holder: Option<Holder>,
) -> Result<()> {
    let is_busy = "SELECT EXISTS (SELECT 1 FROM turns WHERE conversation = ?1)
                       OR EXISTS (SELECT 1 FROM outbox WHERE conversation = ?1)";
    let chosen = if !db.is_shared() {
        own
    } else if db.scalar(is_busy, params![conversation])? {
        return Ok(());
    } else {
        Members::alive(db, own)?.choose(conversation, channel).unwrap_or(own)
    };
    if holder == Some(chosen) { Ok(()) } else { transfer(db, conversation, holder, chosen) }
}

pub(super) fn release_all(db: &Db, holder: Holder) -> Result<()> {
    let sql = "UPDATE conversations SET lease_holder = NULL
               WHERE id IN (SELECT conversation FROM turns UNION SELECT conversation FROM jobs) AND lease_holder = ?";
    db.run(sql, params![holder.0]).map(drop)
}

pub(super) fn holder(row: &Row<'_>) -> Result<Option<Holder>> {
    Ok(row.get::<Option<i64>>("lease_holder")?.map(Holder))
}

fn with_work(db: &Db) -> Result<Vec<Lease>> {
    let sql =
        "SELECT c.id, c.channel, c.lease_holder, c.lease_number, max(w.turn) AS turn, max(w.entry) AS entry
               FROM (SELECT conversation, id AS turn, 0 AS entry FROM turns
                     UNION ALL SELECT conversation, 0, id FROM outbox) AS w
               JOIN conversations c ON c.id = w.conversation GROUP BY c.id";
    db.all(sql, params![], |row| {
        Ok(Lease {
            conversation: row.get("id")?,
            channel: row.get("channel")?,
            version: LeaseVersion([row.get("lease_number")?, row.get("turn")?, row.get("entry")?]),
            holder: holder(row)?,
        })
    })
}

/// The lease's holder, and the conversation's channel.
fn current(db: &Db, conversation: ConversationId) -> Result<(Option<Holder>, String)> {
    let sql = "SELECT lease_holder, channel FROM conversations WHERE id = ?";
    Ok(db
        .first(sql, params![conversation], |row| Ok((holder(row)?, row.get("channel")?)))?
        .unwrap_or_default())
}

fn may_take(shared: &Shared, members: &Members, holder: Option<Holder>, channel: &str) -> bool {
    if shared.membership.has_left() {
        return false;
    }
    if shared.location.database.is_none() || holder == Some(shared.holder) {
        return true;
    }
    let own = shared.membership.profile();
    let can_serve = !own.is_closing && own.channels.iter().any(|served| served == channel);
    can_serve && !holder.is_some_and(|holder| members.serves(holder, channel))
}

fn take(db: &Db, shared: &Shared, conversation: ConversationId) -> Result<bool> {
    let (holder, channel) = current(db, conversation)?;
    let is_taken = may_take(shared, &Members::alive(db, shared.holder)?, holder, &channel);
    if is_taken && holder != Some(shared.holder) {
        transfer(db, conversation, holder, shared.holder)?;
    }
    Ok(is_taken)
}

fn transfer(db: &Db, conversation: ConversationId, from: Option<Holder>, to: Holder) -> Result<()> {
    if from.is_some() {
        // A holder that stops cleanly gives its leases up, so the turns that this one was running were interrupted.
        let sql = "UPDATE turns SET recoveries = recoveries + 1
                   WHERE id IN (SELECT min(id) FROM turns WHERE conversation = ? GROUP BY urgent)
                   AND id NOT IN (SELECT turn FROM approvals WHERE decision IS NULL)";
        db.run(sql, params![conversation])?;
    }
    let sql = "UPDATE conversations SET lease_holder = ?, lease_number = lease_number + 1 WHERE id = ?";
    db.run(sql, params![to.0, conversation]).map(drop)
}

/// Keeps a commit out if the lease has moved, or if the step was committed already.
#[derive(Clone, Copy)]
pub(super) struct Fence {
    holder: Holder,
    lease: i64,
    pub(super) turn: TurnId,
    step: u32,
}

impl Fence {
    /// What a commit for `turn`, as it is in memory, has to find in the store.
    pub(super) fn new(holder: Holder, turn: &Turn) -> Self {
        Self { holder, lease: turn.lease, turn: turn.id, step: turn.step }
    }

    pub(super) fn check(self, db: &Db) -> Result<()> {
        let sql = "SELECT count(*) FROM turns t JOIN conversations c ON c.id = t.conversation
                   WHERE t.id = ? AND t.step = ? AND c.lease_holder = ? AND c.lease_number = ?";
        let holds = db.scalar(sql, params![self.turn, self.step, self.holder.0, self.lease])?;
        if holds { Ok(()) } else { Err(StoreError::outdated()) }
    }
}
