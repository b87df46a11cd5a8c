//! This process's part in a store that others use too: joining it, staying alive in it, and leaving it.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, bail};
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::holder::{Holder, late_after, lease_time, renewal_interval};
use super::members::{self, Member, MemberKind, Profile};
use super::postgres::Heartbeat;
use super::postgres::dialect::NOW;
use super::sql::{Db, Json, params};
use super::{Millis, Result, Shared, Store, lease};

/// Names the last gateway that ran on this state folder.
const PREDECESSOR_FILE: &str = "gateway.id";

#[derive(Default)]
pub(super) struct Membership {
    profile: watch::Sender<Profile>,
    /// When the last renewal that worked began.
    renewed: watch::Sender<Option<Instant>>,
    is_failing: AtomicBool,
    has_left: AtomicBool,
    news: Arc<Notify>,
    heartbeat: OnceLock<AbortHandle>,
    /// The negative number that marks its calls outside any turn, and on SQLite the lock that shows it to be alive.
    pub(super) call_owner: OnceLock<(i64, Option<File>)>,
}

impl Membership {
    pub(super) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(Ordering::Relaxed)
    }

    pub(super) fn profile(&self) -> Profile {
        self.profile.borrow().clone()
    }
}

impl Store {
    /// Makes this process known to the others. A gateway must hold its state folder's lock.
    pub(crate) async fn join(&self, profile: Profile) -> anyhow::Result<()> {
        let kind = profile.kind;
        if let Some(database) = &self.shared.location.database {
            self.update_profile(|own| {
                *own = Profile { version: env!("CARGO_PKG_VERSION").into(), ..profile }
            });
            self.register().await?;
            let membership = &self.shared.membership;
            membership.renewed.send_replace(Some(Instant::now()));
            let heartbeat = Heartbeat::new(database, self.shared.holder, Arc::clone(&membership.news));
            let renewing = keep_renewing(Arc::clone(&self.shared), heartbeat);
            membership.heartbeat.get_or_init(|| tokio::spawn(renewing).abort_handle());
        }
        if kind != MemberKind::Terminal {
            self.close_abandoned_calls().await;
        }
        Ok(())
    }

    pub(crate) fn update_profile(&self, change: impl FnOnce(&mut Profile)) {
        self.shared.membership.profile.send_if_modified(|profile| {
            let before = profile.clone();
            change(profile);
            *profile != before
        });
    }

    /// Gives up every lease, so that the work goes on at once elsewhere or at the next start, and counts as no crash.
    pub(crate) async fn leave(&self) {
        let (membership, holder) = (&self.shared.membership, self.shared.holder);
        membership.has_left.store(true, Ordering::Relaxed);
        membership.heartbeat.get().inspect(|heartbeat| heartbeat.abort());
        let left = self.write(move |db| {
            lease::release_all(db, holder)?;
            if db.is_shared() { remove(db, holder) } else { Ok(()) }
        });
        // If it fails, the leases run out by themselves.
        let _ = tokio::time::timeout(lease_time() / 2, left).await;
    }

    /// Returns once another process has changed something that this one may have to act on. Notifications can be lost.
    pub(crate) async fn news(&self) {
        self.shared.membership.news.notified().await;
    }

    /// Returns shortly before the others may take what this process holds, since it could not renew its leases.
    pub(crate) async fn leases_lapsed(&self) {
        let mut renewed = self.shared.membership.renewed.subscribe();
        loop {
            let last = renewed.borrow_and_update().unwrap_or_else(Instant::now);
            if timeout_at(last + lease_time() - 2 * renewal_interval(), renewed.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(crate) async fn leases_renewed(&self) {
        let _ = self.shared.membership.renewed.subscribe().changed().await;
    }

    /// A gateway that may have died a moment ago is waited for, until it either renews its leases or loses them.
    async fn register(&self) -> anyhow::Result<()> {
        let (holder, profile) = (self.shared.holder, self.shared.membership.profile());
        let predecessor =
            if profile.kind == MemberKind::Gateway { self.replace_predecessor()? } else { None };
        let mut first_seen: Option<(Holder, Millis)> = None;
        loop {
            let own = profile.clone();
            let registered = self.write(move |db| {
                predecessor.map_or(Ok(()), |dead| remove(db, dead))?;
                insert_unless_in_conflict(db, holder, &own)
            });
            let Some(other) = registered.await? else { return Ok(()) };
            if first_seen.is_some_and(|(seen, at)| seen == other.holder && at != other.renewed_at) {
                let which =
                    if profile.has_worker { "that one has no worker" } else { "this one has no worker" };
                bail!(
                    "the gateway {} is using this database too, and {which}. A workspace must be in one place, so \
                     set worker.url or worker.urls on every gateway",
                    other.profile.name
                );
            }
            first_seen = Some((other.holder, other.renewed_at));
            sleep(renewal_interval() / 4).await;
        }
    }

    /// The last gateway on this state folder has ended, so its leases need not run out first.
    fn replace_predecessor(&self) -> anyhow::Result<Option<Holder>> {
        let path = self.shared.location.state_dir.join(PREDECESSOR_FILE);
        let predecessor = std::fs::read_to_string(&path).ok().and_then(|id| id.parse().ok());
        std::fs::write(&path, self.shared.holder.0.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(predecessor.map(Holder))
    }
}

/// Renews the leases at each interval, and at once when the profile changes.
async fn keep_renewing(shared: Arc<Shared>, mut heartbeat: Heartbeat) {
    let membership = &shared.membership;
    let mut profiles = membership.profile.subscribe();
    let (mut has_news, mut last_fit) = (true, Instant::now());
    loop {
        let was_failing = membership.is_failing();
        // A process that can renew its leases but cannot commit must let the others take over.
        if was_failing || shared.writable.load(Ordering::Relaxed) {
            last_fit = Instant::now();
        } else if last_fit.elapsed() > late_after() {
            sleep(renewal_interval()).await;
            continue;
        }
        let (began, was_connected) = (Instant::now(), heartbeat.is_connected());
        let profile = profiles.borrow_and_update().clone();
        let renewed = heartbeat.renew(profile, has_news).await;
        if renewed.is_err() && was_connected {
            // The connection may only have been closed while it was idle.
            continue;
        }
        match &renewed {
            Err(error) if !was_failing => tracing::warn!("this process cannot renew its leases: {error}"),
            Ok(()) if was_failing => tracing::info!("this process renews its leases again"),
            _ => {}
        }
        membership.is_failing.store(renewed.is_err(), Ordering::Relaxed);
        if renewed.is_ok() {
            membership.renewed.send_replace(Some(began));
        }
        has_news = tokio::select! {
            () = sleep(renewal_interval()) => false,
            Ok(()) = profiles.changed() => true,
        };
    }
}

/// Returns the gateway that this one cannot run beside, if there is one.
fn insert_unless_in_conflict(db: &Db, holder: Holder, own: &Profile) -> Result<Option<Member>> {
    let conflicts = |other: &Member| {
        let is_running = !other.has_expired() && !other.profile.is_closing;
        let lacks_worker = !own.has_worker || !other.profile.has_worker;
        [own.kind, other.profile.kind] == [MemberKind::Gateway; 2] && is_running && lacks_worker
    };
    let conflict = members::all(db)?.into_iter().find(conflicts);
    if conflict.is_none() {
        // If the database has only just started, the others get time to come back.
        let started = "CAST(extract(epoch FROM pg_postmaster_start_time()) * 1000 AS BIGINT)";
        let sql = format!("INSERT INTO members VALUES (?, ?, {NOW}, {NOW}, {started})");
        db.run(&sql, params![holder.0, Json(own)])?;
    }
    Ok(conflict)
}

fn remove(db: &Db, holder: Holder) -> Result<()> {
    db.notify_others();
    db.run("DELETE FROM bots WHERE holder = ?", params![holder.0])?;
    db.run("DELETE FROM members WHERE id = ?", params![holder.0]).map(drop)
}
