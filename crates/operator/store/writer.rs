//! The thread that owns the connection. Work that arrives together shares one commit, and so one sync.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use tokio::sync::oneshot;

use super::sql::Db;
use super::{Result, Shared, Store, StoreError, sqlite};
use crate::metrics;

const MAX_BATCH: usize = 256;
const COMMITS_PER_CHECKPOINT: usize = 24;
const PAUSE: Duration = Duration::from_millis(10);

/// Hands the result to its caller once it is known whether the commit held.
type Deliver = Box<dyn FnOnce(Result<()>)>;
type Task = Box<dyn FnOnce(Result<&Db>) -> (Result<()>, Deliver) + Send>;

pub(super) struct Work {
    writes: bool,
    task: Task,
}

impl Store {
    /// It sees every write that this process has begun before it.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(false, query).await
    }

    /// Reads over a second connection, so that a slow query delays no message. It is opened at first use.
    pub(super) async fn read_aside<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut aside, shared) =
            (Arc::clone(&self.shared.aside).lock_owned().await, Arc::clone(&self.shared));
        let read = tokio::task::spawn_blocking(move || match &*aside {
            Some(db) => query(db),
            None => query(aside.insert(shared.location.connect().map_err(StoreError::new)?)),
        });
        read.await.map_err(StoreError::new)?
    }

    /// Returns once the change is on disk. It is made even if the caller stops waiting.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(true, change).await
    }

    /// A write that is a milestone on a message's way. Tests kill the daemon on each side of it.
    pub(super) async fn milestone<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        #[cfg(debug_assertions)]
        let _kill_point = kill_point::Passing::start();
        self.write(change).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        writes: bool,
        body: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let task: Task = Box::new(move |db| {
            let result = db.and_then(body);
            let status = result.as_ref().map(drop).map_err(Clone::clone);
            (status, Box::new(move |committed| drop(reply.send(committed.and(result)))))
        });
        let _ = self.work.send(Work { writes, task });
        answer.await.unwrap_or_else(|_| Err(StoreError::new("its thread has ended")))
    }
}

/// Returns once the store is open.
pub(super) fn start(shared: Arc<Shared>) -> anyhow::Result<Sender<Work>> {
    let ((sender, queue), (tell, opened)) = (channel::<Work>(), channel());
    std::thread::Builder::new().name("store".into()).spawn(move || {
        let db = match shared.location.open(shared.holder) {
            Ok(db) => db,
            Err(error) => return drop(tell.send(Err(error))),
        };
        let _ = tell.send(Ok(()));
        let mut batch = Batch { db: &db, writable: &shared.writable, writes: Vec::new(), reads: Vec::new() };
        let mut commits = 0;
        while let Some(work) = next_work(&queue, &db, &mut commits) {
            std::iter::once(work).chain(queue.try_iter()).take(MAX_BATCH).for_each(|work| batch.add(work));
            if !batch.writes.is_empty() {
                batch.end(db.commit());
                commits += 1;
            }
        }
    })?;
    opened.recv()??;
    Ok(sender)
}

/// Waits for work. A pause is used for a checkpoint, whose syncs would otherwise delay a commit.
fn next_work(queue: &Receiver<Work>, db: &Db, commits: &mut usize) -> Option<Work> {
    if *commits >= COMMITS_PER_CHECKPOINT {
        if let Ok(work) = queue.recv_timeout(PAUSE) {
            return Some(work);
        }
        sqlite::checkpoint(db);
        *commits = 0;
    }
    queue.recv().ok()
}

struct Batch<'a> {
    db: &'a Db,
    writable: &'a AtomicBool,
    /// The writes of the open transaction.
    writes: Vec<Deliver>,
    /// They wait for the commit, so that they see nothing that is not on disk.
    reads: Vec<Task>,
}

impl Batch<'_> {
    fn add(&mut self, Work { writes, task }: Work) {
        match (writes, self.writes.is_empty()) {
            (false, true) => read(self.db, task),
            (false, false) => self.reads.push(task),
            (true, true) => self.write(self.db.begin(), task),
            (true, false) => self.write(self.db.batch(&["RELEASE work", "SAVEPOINT work"]), task),
        }
    }

    fn write(&mut self, begun: Result<()>, task: Task) {
        let has_begun = begun.is_ok();
        let (status, deliver) = task(begun.map(|()| self.db));
        self.writes.push(deliver);
        // One failed write spares the others, unless the database has given up the whole transaction.
        if status.is_err() && !(has_begun && self.db.batch(&["ROLLBACK TO work"]).is_ok()) {
            // An outdated turn is no reason to load the others again.
            self.end(status.map_err(|error| StoreError::new(error.cause)));
        }
    }

    fn end(&mut self, committed: Result<()>) {
        if committed.is_err() {
            self.db.roll_back();
        }
        match (&committed, self.writable.swap(committed.is_ok(), Ordering::Relaxed)) {
            (Err(error), true) => {
                tracing::error!("{error}; nothing is acknowledged or run until it works again")
            }
            (Ok(()), false) => tracing::info!("the store works again"),
            _ => {}
        }
        metrics::STORE_FAILURES.add(committed.is_err().into());
        self.writes.drain(..).for_each(|deliver| deliver(committed.clone()));
        self.reads.drain(..).for_each(|task| read(self.db, task));
    }
}

fn read(db: &Db, task: Task) {
    let (_, deliver) = task(Ok(db));
    deliver(Ok(()));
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
