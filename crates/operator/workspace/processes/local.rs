//! One background process on this machine.

use std::future::pending;
use std::time::{Duration, Instant};

use operator_sandbox::Started;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{sleep, timeout};

use super::log::Log;
use super::protocol::{ProcessReport, ProcessRequest};
use crate::store::Ending;
use crate::workspace::{Failure, FailureKind, refused};

/// A gateway that has not begun to wait for its process by then has died.
const TIME_TO_CLAIM: Duration = Duration::from_secs(10);
const TIME_TO_TAKE_INPUT: Duration = Duration::from_secs(5);
/// Output comes in bursts, so a read that had to wait gives the rest of the burst this long.
const TIME_TO_SETTLE: Duration = Duration::from_millis(100);
/// Without a sandbox, a program that got away could keep the pipes open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);
const MAX_UNREAD_REFUSALS: usize = 20;
const LAST_OUTPUT_BYTES: u64 = 4_000;

pub(super) struct LocalProcess {
    log: Log,
    stdin: Mutex<Option<ChildStdin>>,
    ended: watch::Sender<Option<(Ending, Instant)>>,
    refused_hosts: Mutex<Vec<String>>,
    claimed: Notify,
    stop: Notify,
}

impl LocalProcess {
    pub(super) fn new(log: Log) -> Self {
        let (stdin, ended, refused_hosts, claimed, stop) = Default::default();
        Self { log, stdin, ended, refused_hosts, claimed, stop }
    }

    pub(super) async fn connect_input(&self, stdin: ChildStdin) {
        *self.stdin.lock().await = Some(stdin);
    }

    pub(super) fn is_running(&self) -> bool {
        self.ended_at().is_none()
    }

    pub(super) fn ended_at(&self) -> Option<Instant> {
        self.ended.borrow().as_ref().map(|(_, at)| *at)
    }

    /// Keeps the output until the process ends, or has to be ended.
    pub(super) async fn supervise(
        &self,
        mut started: Started,
        stdout: ChildStdout,
        stderr: ChildStderr,
        limit: Duration,
    ) {
        let unclaimed = async {
            if timeout(TIME_TO_CLAIM, self.claimed.notified()).await.is_ok() {
                pending::<()>().await;
            }
        };
        let mut life = std::pin::pin!(async {
            let ending = tokio::select! {
                biased;
                code = self.exit_code(&mut started) => Ending::Exited { code },
                () = self.stop.notified() => Ending::Stopped,
                () = unclaimed => Ending::WorkerLost,
                () = sleep(limit) => Ending::TimedOut { seconds: limit.as_secs() },
            };
            started.end().await;
            ending
        });
        let mut copying =
            std::pin::pin!(async { tokio::join!(self.log.copy_from(stdout), self.log.copy_from(stderr)) });
        let ending = tokio::select! {
            _ = &mut copying => life.await,
            ending = &mut life => {
                let _ = timeout(TIME_TO_DRAIN, copying).await;
                ending
            }
        };
        self.ended.send_replace(Some((ending, Instant::now())));
        self.stdin.lock().await.take();
    }

    /// Until the process exits, this puts the hosts that it is refused into its output.
    async fn exit_code(&self, started: &mut Started) -> i32 {
        while let Some(mut hosts) = started.next_refused_hosts().await {
            let mut unread = self.refused_hosts.lock().await;
            hosts.retain(|host| unread.len() < MAX_UNREAD_REFUSALS && !unread.contains(host));
            unread.extend_from_slice(&hosts);
            self.log.copy_from(refused::note(&hosts).as_bytes()).await;
        }
        started.wait().await
    }

    pub(super) async fn answer(&self, request: ProcessRequest) -> Result<ProcessReport, Failure> {
        match request {
            ProcessRequest::Wait => {
                let _stop = StopOnDrop(&self.stop);
                self.claimed.notify_one();
                self.end().await;
                self.last_output().await
            }
            ProcessRequest::LastOutput => self.last_output().await,
            ProcessRequest::Read { wait } => {
                let news = async {
                    self.log.unread_output().await;
                    sleep(TIME_TO_SETTLE).await;
                };
                tokio::select! {
                    _ = timeout(wait, news) => {}
                    () = self.end() => {}
                }
                self.unread_output().await
            }
            ProcessRequest::Input { text } => self.write(&text).await.map(|()| ProcessReport::default()),
            ProcessRequest::Stop => {
                self.stop.notify_one();
                self.end().await;
                self.unread_output().await
            }
        }
    }

    async fn end(&self) {
        let _ = self.ended.subscribe().wait_for(Option::is_some).await;
    }

    fn ending(&self) -> Option<Ending> {
        self.ended.borrow().as_ref().map(|(ending, _)| ending.clone())
    }

    async fn unread_output(&self) -> Result<ProcessReport, Failure> {
        // The ending is taken first, so that a report which has one also has the last of the output.
        let ending = self.ending();
        let (output, skipped_bytes) = self.log.read_new(ending.is_some()).await.map_err(unreadable)?;
        let refused_hosts = std::mem::take(&mut *self.refused_hosts.lock().await);
        Ok(ProcessReport { output, skipped_bytes, ending, refused_hosts })
    }

    async fn last_output(&self) -> Result<ProcessReport, Failure> {
        let ending = self.ending();
        Ok(ProcessReport {
            output: self.log.last(LAST_OUTPUT_BYTES).await.unwrap_or_default(),
            ending,
            ..ProcessReport::default()
        })
    }

    async fn write(&self, text: &str) -> Result<(), Failure> {
        let write = async { self.stdin.lock().await.as_mut()?.write_all(text.as_bytes()).await.ok() };
        match timeout(TIME_TO_TAKE_INPUT, write).await {
            Ok(Some(())) => Ok(()),
            Ok(None) => Err(FailureKind::Invalid.because("the process has ended or has closed its input")),
            Err(_) => Err(FailureKind::Unavailable
                .because("the process is not reading its input; it may have got the start of the text")),
        }
    }
}

fn unreadable(error: std::io::Error) -> Failure {
    FailureKind::Unavailable.because(format!("the output cannot be read: {error}"))
}

struct StopOnDrop<'a>(&'a Notify);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
