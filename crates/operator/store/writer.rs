//! The thread that owns the connection. Work that arrives together shares one commit, and so one sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{Result, Shared, Store, StoreError, run};
use crate::metrics;

const MAX_BATCH: usize = 256;

/// Hands the result to its caller once it is known whether the commit held.
type Deliver = Box<dyn FnOnce(Result<()>)>;
type Task = Box<dyn FnOnce(Result<&Connection>) -> (Result<()>, Deliver) + Send>;

pub(super) struct Work {
    writes: bool,
    task: Task,
}

impl Store {
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(false, query).await
    }

    /// Returns once the change is on disk. It is made even if the caller stops waiting.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(true, change).await
    }

    /// A write that is a milestone on a message's way. Tests kill the daemon on each side of it.
    pub(super) async fn milestone<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        #[cfg(debug_assertions)]
        let _kill_point = kill_point::Passing::start();
        self.write(change).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        writes: bool,
        body: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let task: Task = Box::new(move |db| {
            let result = db.and_then(|db| Ok(body(db)?));
            let status = result.as_ref().map(drop).map_err(Clone::clone);
            (status, Box::new(move |committed| drop(reply.send(committed.and(result)))))
        });
        let _ = self.work.send(Work { writes, task });
        answer.await.unwrap_or_else(|_| Err(StoreError::new("its thread has ended")))
    }
}

pub(super) fn start(db: Connection, shared: Arc<Shared>) -> std::io::Result<Sender<Work>> {
    let (sender, queue) = channel::<Work>();
    std::thread::Builder::new().name("store".into()).spawn(move || {
        let mut batch = Batch { db: &db, writable: &shared.writable, waiting: Vec::new() };
        while let Ok(work) = queue.recv() {
            std::iter::once(work).chain(queue.try_iter()).take(MAX_BATCH).for_each(|work| batch.add(work));
            if !db.is_autocommit() {
                batch.end(run(&db, "COMMIT", []).map(drop).map_err(Into::into));
            }
        }
    })?;
    Ok(sender)
}

struct Batch<'a> {
    db: &'a Connection,
    writable: &'a AtomicBool,
    waiting: Vec<Deliver>,
}

impl Batch<'_> {
    fn add(&mut self, work: Work) {
        let db = self.db;
        if !work.writes {
            let (_, deliver) = (work.task)(Ok(db));
            // A read inside a transaction may have seen what is not on disk yet.
            return if db.is_autocommit() { deliver(Ok(())) } else { self.waiting.push(deliver) };
        }
        let begun = if db.is_autocommit() { run(db, "BEGIN IMMEDIATE", []) } else { Ok(0) };
        let begun = begun.and_then(|_| run(db, "SAVEPOINT work", []));
        let (status, deliver) = (work.task)(begun.map(|_| db).map_err(Into::into));
        self.waiting.push(deliver);
        // One failed write spares the others, unless SQLite has given up the whole transaction.
        let undone = if status.is_ok() { Ok(0) } else { run(db, "ROLLBACK TO work", []) };
        if let Err(error) = undone.and_then(|_| run(db, "RELEASE work", [])) {
            self.end(status.and(Err(error.into())));
        }
    }

    fn end(&mut self, committed: Result<()>) {
        if !self.db.is_autocommit() {
            let _ = run(self.db, "ROLLBACK", []);
        }
        match (&committed, self.writable.swap(committed.is_ok(), Ordering::Relaxed)) {
            (Err(error), true) => {
                tracing::error!("{error}; nothing is acknowledged or run until it works again")
            }
            (Ok(()), false) => tracing::info!("the store works again"),
            _ => {}
        }
        metrics::STORE_FAILURES.add(committed.is_err().into());
        self.waiting.drain(..).for_each(|deliver| deliver(committed.clone()));
    }
}

/// `KILL_AT_COMMIT=before:N` or `after:N`, in debug builds only.
#[cfg(debug_assertions)]
mod kill_point {
    use std::sync::atomic::{AtomicU32, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    pub(super) struct Passing(u32);

    impl Passing {
        pub(super) fn start() -> Self {
            static COUNT: AtomicU32 = AtomicU32::new(1);
            let passing = Self(COUNT.fetch_add(1, Ordering::Relaxed));
            passing.die_if_asked("before");
            passing
        }

        fn die_if_asked(&self, side: &str) {
            if std::env::var("KILL_AT_COMMIT").is_ok_and(|point| point == format!("{side}:{}", self.0)) {
                let _ = kill_process(getpid(), Signal::KILL);
            }
        }
    }

    impl Drop for Passing {
        fn drop(&mut self) {
            self.die_if_asked("after");
        }
    }
}
