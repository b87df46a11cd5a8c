//! Renews this process's leases, and hears of the other processes' changes. It has a connection of its own, so that
//! a busy store never makes a gateway seem dead.

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Notify;

use super::NEWS;
use super::dialect::NOW;
use super::session::{Session, within};
use crate::config::Database;
use crate::metrics;
use crate::store::error::{Result, StoreError};
use crate::store::holder::{Holder, late_after};
use crate::store::sql::{Json, params};

pub(in crate::store) struct Heartbeat {
    database: Database,
    holder: Holder,
    news: Arc<Notify>,
    session: Option<Session>,
}

impl Heartbeat {
    /// It connects at the first renewal, and from then on notifies `news` of the other processes' changes.
    pub(in crate::store) fn new(database: &Database, holder: Holder, news: Arc<Notify>) -> Self {
        Self { database: database.clone(), holder, news, session: None }
    }

    pub(in crate::store) fn is_connected(&self) -> bool {
        self.session.is_some()
    }

    /// `profile` is what the others are told of this process. A failure closes the connection.
    pub(in crate::store) async fn renew(&mut self, profile: impl Serialize, has_news: bool) -> Result<()> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.connect().await?,
        };
        let sql = format!(
            "INSERT INTO members VALUES (?1, ?2, {NOW}, {NOW}, 0) ON CONFLICT (id) DO UPDATE
             SET profile = excluded.profile, renewed_at = excluded.renewed_at, steady_since =
             CASE WHEN excluded.renewed_at - members.renewed_at > ?3 THEN excluded.renewed_at ELSE members.steady_since END"
        );
        let (profile, late) = (Json(profile), late_after().as_millis() as i64);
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
        self.session = Some(session);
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
