//! One connection to PostgreSQL.

use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::{AsyncMessage, Client, Notification, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::dialect;
use crate::client;
use crate::config::Database;
use crate::store::error::{Result, StoreError};
use crate::store::holder::renewal_interval;
use crate::store::sql::Param;

const OLDEST_VERSION: u32 = 15;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Session {
    pub(super) client: Client,
    statements: HashMap<String, Statement>,
    socket: AbortHandle,
}

impl Session {
    pub(super) async fn open(
        database: &Database,
        notified: impl Fn(Notification) + Send + 'static,
    ) -> Result<Self> {
        let limit = CONNECT_TIMEOUT * (database.settings.get_hosts().len() as u32 + 1);
        within(limit, Self::connect(database, notified)).await?
    }

    async fn connect(database: &Database, notified: impl Fn(Notification) + Send + 'static) -> Result<Self> {
        let mut settings = database.settings.clone();
        // Of several hosts, this finds the primary after a failover.
        settings.target_session_attrs(TargetSessionAttrs::ReadWrite);
        settings.connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(STATEMENT_TIMEOUT);
        if settings.get_application_name().is_none() {
            settings.application_name("operator");
        }
        let tls = client::postgres_tls(database.root_certificate.as_deref()).map_err(StoreError::new)?;
        let (client, mut connection) = settings.connect(MakeRustlsConnect::new(tls)).await?;
        ensure_suitable(connection.parameter("server_version"), connection.parameter("server_encoding"))?;
        let socket = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    notified(notification);
                }
            }
        });
        let session = Self { client, statements: HashMap::new(), socket: socket.abort_handle() };
        // The server ends a gateway that is paused in a transaction well before its leases run out.
        let (paused, statement) = ((renewal_interval() * 4).as_millis(), STATEMENT_TIMEOUT.as_millis());
        let limits = format!(
            "SET idle_in_transaction_session_timeout = {paused}; SET tcp_user_timeout = {paused};
             SET statement_timeout = {statement}; SET jit = off"
        );
        session.client.batch_execute(&limits).await?;
        Ok(session)
    }

    /// A statement is compiled once and kept.
    pub(super) async fn prepare(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> std::result::Result<Statement, tokio_postgres::Error> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let types: Vec<_> = params.iter().map(Param::postgres_type).collect();
        let statement = self.client.prepare_typed(&dialect::translate(sql), &types).await?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }
}

/// A server that has stopped answering would otherwise keep the socket open.
impl Drop for Session {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

/// Fails if the server takes longer than `limit` over `request`.
pub(super) async fn within<T>(limit: Duration, request: impl Future<Output = T>) -> Result<T> {
    timeout(limit, request).await.map_err(|_| StoreError::new("PostgreSQL did not answer in time"))
}

fn ensure_suitable(version: Option<&str>, encoding: Option<&str>) -> Result<()> {
    let major =
        version.and_then(|text| text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok());
    if let Some(major) = major.filter(|&major| major < OLDEST_VERSION) {
        return Err(StoreError::new(format!(
            "PostgreSQL {major} is too old; {OLDEST_VERSION} or later is needed"
        )));
    }
    match encoding {
        // SQL_ASCII keeps any bytes as they are.
        None | Some("UTF8" | "SQL_ASCII") => Ok(()),
        Some(other) => Err(StoreError::new(format!(
            "the database's encoding is {other}, which cannot hold every message; create it with ENCODING 'UTF8'"
        ))),
    }
}
