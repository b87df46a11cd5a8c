//! Renews this process's leases, and hears of the other processes' changes. It has a connection of its own, so that
//! a busy store never makes a gateway seem dead.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::NEWS;
use super::dialect::NOW;
use super::session::{Session, within};
use crate::config::Database;
use crate::metrics;
use crate::store::error::{Result, StoreError};
use crate::store::holder::{Holder, late_after, renewal_interval};
use crate::store::sql::params;

pub(in crate::store) struct Heartbeat {
    pub(in crate::store) database: Database,
    pub(in crate::store) holder: Holder,
    /// What the others are told of this process, as JSON.
    pub(in crate::store) profile: watch::Receiver<String>,
    /// Called with the time at which a renewal began, or with None if it failed.
    pub(in crate::store) report: Box<dyn Fn(Option<Instant>) + Send + Sync>,
    pub(in crate::store) can_write: Box<dyn Fn() -> bool + Send + Sync>,
    pub(in crate::store) news: Arc<Notify>,
}

impl Heartbeat {
    pub(in crate::store) async fn keep_beating(mut self) {
        let (mut session, mut has_news, mut is_failing) = (None, true, false);
        let mut last_fit = Instant::now();
        loop {
            // A process that can renew its leases but cannot commit must let the others take over.
            if is_failing || (self.can_write)() {
                last_fit = Instant::now();
            } else if last_fit.elapsed() > late_after() {
                sleep(renewal_interval()).await;
                continue;
            }
            let (began, was_connected) = (Instant::now(), session.is_some());
            let renewed = self.renew(&mut session, has_news).await;
            if renewed.is_err() && was_connected {
                // The connection may only have been closed while it was idle.
                continue;
            }
            match &renewed {
                Err(error) if !is_failing => tracing::warn!("this process cannot renew its leases: {error}"),
                Ok(()) if is_failing => tracing::info!("this process renews its leases again"),
                _ => {}
            }
            is_failing = renewed.is_err();
            (self.report)(renewed.is_ok().then_some(began));
            has_news = tokio::select! {
                () = sleep(renewal_interval()) => false,
                Ok(()) = self.profile.changed() => true,
            };
        }
    }

    /// A failure leaves `kept` empty.
    async fn renew(&mut self, kept: &mut Option<Session>, has_news: bool) -> Result<()> {
        let mut session = match kept.take() {
            Some(session) => session,
            None => self.connect().await?,
        };
        let sql = format!(
            "INSERT INTO members VALUES (?1, ?2, {NOW}, {NOW}, 0) ON CONFLICT (id) DO UPDATE
             SET profile = excluded.profile, renewed_at = excluded.renewed_at, steady_since =
             CASE WHEN excluded.renewed_at - members.renewed_at > ?3 THEN excluded.renewed_at ELSE members.steady_since END"
        );
        let (profile, late) = (self.profile.borrow_and_update().clone(), late_after().as_millis() as i64);
        let params = params![self.holder.0, profile, late];
        metrics::STORE_STATEMENTS.add(1);
        let renewed = async {
            let statement = session.prepare(&sql, params).await?;
            session.client.execute_raw(&statement, params).await?;
            if has_news {
                session.client.batch_execute(&format!("NOTIFY {NEWS}, '{}'", self.holder.0)).await?;
            }
            Ok::<_, StoreError>(())
        };
        within(late_after(), renewed).await??;
        *kept = Some(session);
        Ok(())
    }

    async fn connect(&self) -> Result<Session> {
        let (own, news) = (self.holder.0.to_string(), Arc::clone(&self.news));
        let session = Session::open(&self.database, move |notification| {
            if notification.payload() != own {
                news.notify_one();
            }
        });
        let session = session.await?;
        // A renewal that a crash of the database loses is made again a second later.
        let listen = format!("SET synchronous_commit = off; LISTEN {NEWS}");
        within(late_after(), session.client.batch_execute(&listen)).await??;
        Ok(session)
    }
}
