//! Running statements from a thread that may block, over a connection that is opened again when it is lost.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::Type;

use super::dialect::NOW;
use super::session::{STATEMENT_TIMEOUT, Session, within};
use super::{LOCK_WRITES, NEWS};
use crate::config::Database;
use crate::metrics;
use crate::store::error::{Result, StoreError};
use crate::store::holder::{Holder, lease_time};
use crate::store::sql::Param;

/// After a failure to connect, the work that has queued up fails at once for this long.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

type Answer<T> = std::result::Result<T, tokio_postgres::Error>;

pub(in crate::store) struct Postgres {
    database: Database,
    holder: Holder,
    session: RefCell<Option<Session>>,
    failed_to_connect: RefCell<Option<(Instant, StoreError)>>,
    /// While it is set, a lost connection is not replaced, since the rest would run outside the transaction.
    in_transaction: Cell<bool>,
    /// Counts the write transactions.
    transaction: Cell<i64>,
    has_news: Cell<bool>,
    deadline: Cell<Duration>,
    /// None only while it is dropped.
    runtime: Option<Runtime>,
}

impl Postgres {
    /// It connects at the first statement.
    pub(in crate::store) fn new(database: &Database, holder: Holder) -> std::io::Result<Self> {
        Ok(Self {
            database: database.clone(),
            holder,
            session: RefCell::default(),
            failed_to_connect: RefCell::default(),
            in_transaction: Cell::default(),
            transaction: Cell::default(),
            has_news: Cell::default(),
            deadline: Cell::new(STATEMENT_TIMEOUT + Duration::from_secs(1)),
            runtime: Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?),
        })
    }

    pub(in crate::store) fn run(&self, sql: &str, params: &[Param<'_>]) -> Result<usize> {
        let changed = self.request(async |session| {
            let statement = session.prepare(sql, params).await?;
            session.client.execute_raw(&statement, params).await
        });
        Ok(changed? as usize)
    }

    pub(in crate::store) fn each(
        &self,
        sql: &str,
        params: &[Param<'_>],
        mut read: impl FnMut(&tokio_postgres::Row) -> Result<()>,
    ) -> Result<()> {
        let mut rows = pin!(self.request(async |session| {
            let statement = session.prepare(sql, params).await?;
            session.client.query_raw(&statement, params).await
        })?);
        while let Some(row) = self.wait(async |_| rows.try_next().await)? {
            read(&row)?;
        }
        Ok(())
    }

    pub(in crate::store) fn batch(&self, sql: &str) -> Result<()> {
        self.request(async |session| session.client.batch_execute(sql).await)
    }

    /// Adds the rows that `fill` passes to its argument. It is much faster than an `INSERT` for each.
    pub(in crate::store) fn copy_in(
        &self,
        table_and_columns: &str,
        types: &[Type],
        fill: impl FnOnce(&mut dyn FnMut(&[Param<'_>]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("COPY {table_and_columns} FROM STDIN (FORMAT binary)");
        let sink = self.request(async |session| session.client.copy_in(&sql).await)?;
        let mut writer = pin!(BinaryCopyInWriter::new(sink, types));
        fill(&mut |row| self.wait(async |_| writer.as_mut().write_raw(row).await))?;
        self.wait(async |_| writer.as_mut().finish().await).map(drop)
    }

    /// The table `commits` numbers the transaction, so that its fate can be looked up if the answer to `COMMIT` is lost.
    pub(in crate::store) fn begin(&self) -> Result<()> {
        self.transaction.update(|number| number + 1);
        let (holder, number) = (self.holder.0, self.transaction.get());
        self.begin_with(&format!(
            "{LOCK_WRITES}; INSERT INTO commits VALUES ({holder}, {number}, {NOW})
             ON CONFLICT (holder) DO UPDATE SET number = excluded.number, at = excluded.at; SAVEPOINT work"
        ))
    }

    /// Begins a transaction with no time limit, as for a migration or a backup. End it with the statement `COMMIT`.
    pub(in crate::store) fn begin_long(&self, writes: bool) -> Result<()> {
        let begin = if writes { LOCK_WRITES } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        self.deadline.set(Duration::MAX);
        // Only a writer keeps others waiting.
        let pauses = if writes {
            ""
        } else {
            "SET idle_in_transaction_session_timeout = 0; SET tcp_user_timeout = 0;"
        };
        self.begin_with(&format!("SET statement_timeout = 0; {pauses} COMMIT; {begin}"))
    }

    fn begin_with(&self, sql: &str) -> Result<()> {
        self.batch(sql).inspect_err(|_| drop(self.session.take()))?;
        self.in_transaction.set(true);
        Ok(())
    }

    pub(in crate::store) fn commit(&self) -> Result<()> {
        let news =
            if self.has_news.take() { format!("NOTIFY {NEWS}, '{}';", self.holder.0) } else { String::new() };
        // `COMMIT` alone would roll a failed transaction back and report success.
        let committed = self.batch(&format!("RELEASE work; {news} COMMIT"));
        if committed.is_err() && self.is_connected() {
            return committed;
        }
        self.in_transaction.set(false);
        committed.or_else(|error| if self.was_committed() { Ok(()) } else { Err(error) })
    }

    /// The lock shows that the earlier connection's transaction has ended. If the database stays away for as long as
    /// a lease, the commit counts as failed, and the fences keep a repeat from doing harm.
    fn was_committed(&self) -> bool {
        let (holder, number) = (self.holder.0, self.transaction.get());
        let sql = format!(
            "{LOCK_WRITES}; SELECT 'yes' FROM commits WHERE holder = {holder} AND number = {number}; COMMIT"
        );
        let says_yes = |message: &SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("yes"));
        let began = Instant::now();
        while began.elapsed() < lease_time() {
            match self.request(async |session| session.client.simple_query(&sql).await) {
                Ok(answer) => return answer.iter().any(says_yes),
                Err(_) => drop(self.session.take()),
            }
            std::thread::sleep(RECONNECT_PAUSE);
        }
        false
    }

    pub(in crate::store) fn roll_back(&self) {
        if self.in_transaction.get() && self.batch("ROLLBACK").is_err() {
            self.session.take();
        }
        self.in_transaction.set(false);
    }

    pub(in crate::store) fn notify_others(&self) {
        self.has_news.set(true);
    }

    fn is_connected(&self) -> bool {
        self.session.borrow().is_some()
    }

    /// Outside a transaction nothing is changed, so a request that finds its connection closed is made again.
    fn request<T>(&self, request: impl AsyncFn(&mut Session) -> Answer<T>) -> Result<T> {
        metrics::STORE_STATEMENTS.add(1);
        if self.in_transaction.get() {
            return self.wait(&request);
        }
        if self.is_connected() {
            match self.wait(&request) {
                Err(_) if !self.is_connected() => {}
                answer => return answer,
            }
        }
        self.connect()?;
        self.wait(&request)
    }

    fn connect(&self) -> Result<()> {
        if let Some((at, error)) = &*self.failed_to_connect.borrow()
            && at.elapsed() < RECONNECT_PAUSE
        {
            return Err(error.clone());
        }
        let opened = self.block_on(Session::open(&self.database, drop));
        self.failed_to_connect.replace(opened.as_ref().err().map(|error| (Instant::now(), error.clone())));
        self.session.replace(Some(opened?));
        Ok(())
    }

    /// Gives up the connection if it cannot be relied on afterwards.
    fn wait<T>(&self, request: impl AsyncFnOnce(&mut Session) -> Answer<T>) -> Result<T> {
        let lost = || StoreError::new("the connection to PostgreSQL was lost");
        let mut session = self.session.take().ok_or_else(lost)?;
        let answer = self.block_on(within(self.deadline.get(), request(&mut session)))?;
        if !answer.as_ref().is_err_and(spoils_connection) {
            self.session.replace(Some(session));
        }
        Ok(answer?)
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("it is taken only by drop").block_on(future)
    }
}

/// A runtime that is simply dropped panics on the thread of another.
impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn spoils_connection(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_none_or(|refusal| {
        // The first follows a failover, and the second a newer release's change to a table that a kept statement reads.
        [SqlState::READ_ONLY_SQL_TRANSACTION, SqlState::FEATURE_NOT_SUPPORTED].contains(refusal.code())
            || refusal.parsed_severity() != Some(Severity::Error)
    })
}
