//! Saving a message's files in the workspace, before its turn begins.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use operator_channels::{AttachmentKind, Error};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::link::Link;
use super::{Backoff, Gateway};
use crate::budget::{self, Reservation};
use crate::gate::Caller;
use crate::store::{Attachment, Change, Input, Source, Step, Tone, Turn};
use crate::text::{clip, code_span};
use crate::tools::{FailureKind, Outcome, Plan};
use crate::turn::showable_image;

const MAX_BYTES: u64 = 20 << 20;
const TOO_LARGE: &str = "it is too large; I take files of up to 20 MB";
const ATTEMPTS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const SMALL_BYTES: u64 = 1 << 20;

/// The bytes of larger files that may be downloading at once. Slow downloads would otherwise take the whole
/// budget, and small files and other chats' images would queue behind them.
static LARGE_DOWNLOADS: Semaphore = Semaphore::const_new(2 * MAX_BYTES as usize);

/// A file in memory, with its share of the budget.
struct Download {
    bytes: Arc<Vec<u8>>,
    _share: (Option<SemaphorePermit<'static>>, Reservation),
}

struct Saved {
    path: String,
    /// Whether the model can be shown it.
    is_image: bool,
}

enum NotSaved {
    Failed(String),
    /// The worker got the file and did not answer.
    Unknown(String),
}

pub(super) fn describe(attachment: &operator_channels::Attachment) -> Attachment {
    let unusable = |why: &str| Source::Unusable { why: why.into() };
    let source = match attachment.kind {
        AttachmentKind::File if attachment.size > Some(MAX_BYTES) => unusable(TOO_LARGE),
        AttachmentKind::File => {
            Source::Download { reference: attachment.reference.clone(), size: attachment.size }
        }
        AttachmentKind::Voice => unusable("I cannot listen to voice notes; please type your message"),
        AttachmentKind::Sticker => unusable("I cannot see stickers; please type your message"),
        _ => unusable("I cannot read this kind of message; please send text or a file"),
    };
    let name = Some(attachment.name.trim()).filter(|name| !name.is_empty()).unwrap_or("attachment");
    Attachment { name: name.into(), source }
}

impl Gateway {
    /// Tells the model where each file went, and the sender what could not be taken.
    pub(super) async fn receive_files(
        &self,
        link: &Link,
        turn: &Turn,
        text: &str,
        attachments: &[Attachment],
    ) {
        let (mut told, mut images, mut complaints) = (text.to_owned(), Vec::new(), Vec::new());
        let mut progress = turn.progress;
        for Attachment { name, source } in attachments {
            let saved = match source {
                Source::Download { reference, size } => self.save(link, turn, name, reference, *size).await,
                Source::Unusable { why } => Err(NotSaved::Failed(why.clone())),
            };
            let name = clip(name, 100);
            let _ = match saved {
                Ok(Saved { path, is_image: true }) => {
                    write!(told, "\n[Attached image, saved as {path}]").map(|()| images.push(path))
                }
                Ok(Saved { path, .. }) => write!(told, "\n[Attached file, saved as {path}]"),
                Err(NotSaved::Unknown(why)) => {
                    progress.in_doubt = true;
                    complaints.push(format!("It is unknown whether {} was saved: {why}.", code_span(&name)));
                    write!(told, "\n[It is unknown whether the attachment {name:?} was saved: {why}]")
                }
                Err(NotSaved::Failed(why)) => {
                    complaints.push(format!("I could not take {}: {why}.", code_span(&name)));
                    write!(
                        told,
                        "\n[The attachment {name:?} was not received; the sender has been told: {why}]"
                    )
                }
            };
        }
        let anything_left = !text.is_empty() || complaints.len() < attachments.len();
        let step = Step {
            progress: anything_left.then_some(progress),
            changes: vec![Change::Input(Input::Message {
                text: told.trim().into(),
                attachments: Vec::new(),
                images,
            })],
            replies: link.voice.say(Tone::Failure, &complaints.join("\n")),
            ..Step::default()
        };
        self.store.commit_step(turn, step).await;
    }

    /// The gate judges and audits the file as a call of `write_file`.
    async fn save(
        &self,
        link: &Link,
        turn: &Turn,
        name: &str,
        reference: &str,
        size: Option<u64>,
    ) -> Result<Saved, NotSaved> {
        let file = download(link, reference, size).await.map_err(NotSaved::Failed)?;
        let plan = Plan::Receive { name: name.into(), bytes: Arc::clone(&file.bytes) };
        let outcome = self.agent().gate.pass_unattended(Caller::Sender { turn }, &plan).await;
        match outcome.unwrap_or_else(|error| Outcome::Failed(error.into())) {
            Outcome::Saved { path } => Ok(Saved { path, is_image: showable_image(&file.bytes).is_some() }),
            Outcome::Unknown { why } => Err(NotSaved::Unknown(why)),
            Outcome::Failed(failure) if failure.kind == FailureKind::Forbidden => Err(NotSaved::Failed(
                format!("I am not allowed to save it ({})", code_span(&failure.message)),
            )),
            Outcome::Failed(failure) => Err(NotSaved::Failed(failure.message)),
            other => Err(NotSaved::Failed(other.into_text())),
        }
    }
}

async fn download(link: &Link, reference: &str, announced: Option<u64>) -> Result<Download, String> {
    let mut limit = announced.unwrap_or(MAX_BYTES).min(MAX_BYTES);
    loop {
        let large =
            if limit > SMALL_BYTES { LARGE_DOWNLOADS.acquire_many(limit as u32).await.ok() } else { None };
        let share = (large, budget::reserve(limit as usize).await);
        match fetch(link, reference, limit).await {
            Ok(bytes) => return Ok(Download { bytes: bytes.into(), _share: share }),
            // A platform may deliver an image in another size than it announced.
            Err(Error::TooLarge) if limit < MAX_BYTES => limit = MAX_BYTES,
            Err(Error::TooLarge) => return Err(TOO_LARGE.into()),
            Err(error) => return Err(format!("the download failed ({error})")),
        }
    }
}

/// Tries again after an outage or a rate limit.
async fn fetch(link: &Link, reference: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
    let (mut backoff, mut attempt) = (Backoff::up_to(LONGEST_WAIT), 1);
    loop {
        let wait = match link.channel.download(reference, max_bytes).await {
            Err(Error::Outage(_)) if attempt < ATTEMPTS => backoff.next(),
            Err(Error::RateLimited { wait, .. }) if attempt < ATTEMPTS && wait <= LONGEST_WAIT => wait,
            result => return result,
        };
        attempt += 1;
        tokio::time::sleep(wait).await;
    }
}
