//! Saving a message's files in the workspace, before its turn begins.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use operator_documents::Kind;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::agent::Agent;
use super::chat::{Chat, DownloadError};
use super::state::{Next, TurnState};
use super::voice;
use crate::budget::{self, Reservation};
use crate::gate::Caller;
use crate::store::{Attachment, Input, Source, Tone};
use crate::text::{clip, code_span};
use crate::tools::Plan;
use crate::tools::receive::Receive;
use crate::workspace::{FailureKind, Outcome};

const MAX_BYTES: u64 = 20 << 20;
const TOO_LARGE: &str = "it is too large; I take files of up to 20 MB";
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
    file: Download,
}

enum NotSaved {
    Failed(String),
    /// The worker got the file and did not answer.
    Unknown(String),
}

/// Tells the model where each file went, and the sender what could not be taken.
pub(super) async fn save(agent: &Agent, state: &mut TurnState<'_>) -> Next {
    let (mut told, mut images, mut complaints) = (String::new(), Vec::new(), Vec::new());
    let (attachments, mut paths) = (state.turn.input.attachments().to_vec(), Vec::new());
    let is_for_model = matches!(state.turn.input, Input::Message { .. });
    for attachment @ Attachment { name, source, .. } in &attachments {
        let saved = match source {
            Source::Download { reference, size } => save_one(agent, state, name, reference, *size).await,
            Source::Unusable { why } => Err(NotSaved::Failed(why.clone())),
        };
        paths.extend(saved.iter().map(|saved| code_span(&saved.path)));
        let name = clip(name, 100);
        let _ = match saved {
            Ok(Saved { path, file }) if matches!(Kind::of(&file.bytes), Some(Kind::Image(_))) => {
                write!(told, "\n[Attached image, saved as {path}]").map(|()| images.push(path))
            }
            Ok(Saved { path, file })
                if is_for_model && let Some(format) = voice::audio_format(attachment, &file.bytes) =>
            {
                let audio = Bytes::from(Arc::unwrap_or_clone(file.bytes));
                write!(told, "\n{}", voice::describe(agent, state, attachment, &path, (audio, format)).await)
            }
            Ok(Saved { path, .. }) => write!(told, "\n[Attached file, saved as {path}]"),
            Err(NotSaved::Unknown(why)) => {
                state.turn.progress.in_doubt = true;
                complaints.push(format!("It is unknown whether {} was saved: {why}.", code_span(&name)));
                write!(told, "\n[It is unknown whether the attachment {name:?} was saved: {why}]")
            }
            // People who talk to each other need no remark about each sticker.
            Err(_) if state.turn.origin.may_be_silent && matches!(source, Source::Unusable { .. }) => {
                write!(told, "\n[The attachment {name:?} cannot be read.]")
            }
            Err(NotSaved::Failed(why)) => {
                complaints.push(format!("I could not take {}: {why}.", code_span(&name)));
                write!(told, "\n[The attachment {name:?} was not received; the sender has been told: {why}]")
            }
        };
    }
    state.say(Tone::Failure, &complaints.join("\n"));
    match &state.turn.input {
        Input::Message { text, images: earlier, .. } if !text.is_empty() || !paths.is_empty() => {
            let text = format!("{text}{told}").trim().into();
            // A message that was joined by this one may have had images too.
            let images = [earlier.clone(), images].concat();
            state.set_input(Input::Message { text, attachments: Vec::new(), images });
            return Next::Step;
        }
        _ if paths.is_empty() => {}
        _ => state.say(Tone::Notice, &format!("Saved {}.", paths.join(", "))),
    }
    Next::End
}

/// The gate judges and audits the file as a call of `write_file`.
async fn save_one(
    agent: &Agent,
    state: &TurnState<'_>,
    name: &str,
    reference: &str,
    size: Option<u64>,
) -> Result<Saved, NotSaved> {
    let file = download(state.chat, reference, size).await.map_err(NotSaved::Failed)?;
    let plan = Plan::Receive(Receive { name: name.into(), bytes: Arc::clone(&file.bytes) });
    let outcome = agent.gate.submit_unattended(Caller::Sender { turn: &state.turn }, &plan).await;
    match outcome.unwrap_or_else(|error| Outcome::Failed(error.into())) {
        Outcome::Saved { path } => Ok(Saved { path, file }),
        Outcome::Unknown { why } => Err(NotSaved::Unknown(why)),
        Outcome::Failed(failure) if failure.kind == FailureKind::Forbidden => {
            Err(NotSaved::Failed(format!("I am not allowed to save it ({})", code_span(&failure.message))))
        }
        Outcome::Failed(failure) => Err(NotSaved::Failed(failure.message)),
        other => Err(NotSaved::Failed(other.into_text())),
    }
}

async fn download(chat: &dyn Chat, reference: &str, announced: Option<u64>) -> Result<Download, String> {
    let mut limit = announced.unwrap_or(MAX_BYTES);
    if limit > MAX_BYTES {
        return Err(TOO_LARGE.into());
    }
    loop {
        let large =
            if limit > SMALL_BYTES { LARGE_DOWNLOADS.acquire_many(limit as u32).await.ok() } else { None };
        let share = (large, budget::reserve(limit as usize).await);
        match chat.download(reference, limit).await {
            Ok(bytes) => return Ok(Download { bytes: bytes.into(), _share: share }),
            // A platform may deliver an image in another size than it announced.
            Err(DownloadError::TooLarge) if limit < MAX_BYTES => limit = MAX_BYTES,
            Err(DownloadError::TooLarge) => return Err(TOO_LARGE.into()),
            Err(DownloadError::Failed(error)) => return Err(format!("the download failed ({error})")),
        }
    }
}
