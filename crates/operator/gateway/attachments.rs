//! Saving a message's files in the workspace, before its turn begins.

use std::fmt::Write;
use std::time::Duration;

use operator_channels::{AttachmentKind, Error};

use super::link::Link;
use super::{Backoff, Gateway};
use crate::store::{Attachment, Change, Input, Person, Source, Step, Tone, Turn};
use crate::text::{clip, code_span};
use crate::tools::{Outcome, Plan};
use crate::turn::showable_image;

const MAX_BYTES: u64 = 20 << 20;
const TOO_LARGE: &str = "it is too large; I take files of up to 20 MB";
const ATTEMPTS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) fn describe(attachment: &operator_channels::Attachment) -> Attachment {
    let unusable = |why: &str| Source::Unusable { why: why.into() };
    let source = match attachment.kind {
        AttachmentKind::File if attachment.size > Some(MAX_BYTES) => unusable(TOO_LARGE),
        AttachmentKind::File => Source::Download { reference: attachment.reference.clone() },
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
        for Attachment { name, source } in attachments {
            let saved = match source {
                Source::Download { reference } => self.save(link, &turn.sender, name, reference).await,
                Source::Unusable { why } => Err(why.clone()),
            };
            let name = clip(name, 100);
            let _ = match saved {
                Ok((path, true)) => {
                    write!(told, "\n[Attached image, saved as {path}]").map(|()| images.push(path))
                }
                Ok((path, false)) => write!(told, "\n[Attached file, saved as {path}]"),
                Err(why) => {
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
            progress: anything_left.then_some(turn.progress),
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

    /// Returns the file's path, and whether it is an image that the model can be shown.
    async fn save(
        &self,
        link: &Link,
        sender: &Person,
        name: &str,
        reference: &str,
    ) -> Result<(String, bool), String> {
        let _slot = self.download_slots.acquire().await;
        let bytes = download(link, reference).await?;
        let is_image = showable_image(&bytes).is_some();
        match self.agent().gate.errand(sender, &Plan::Receive { name: name.into(), bytes }).await {
            Ok(Outcome::Saved { path }) => Ok((path, is_image)),
            Ok(other) => Err(other.into_text()),
            Err(failure) => Err(failure.message),
        }
    }
}

async fn download(link: &Link, reference: &str) -> Result<Vec<u8>, String> {
    let (mut backoff, mut attempt) = (Backoff::up_to(LONGEST_WAIT), 1);
    loop {
        let wait = match link.channel.download(reference, MAX_BYTES).await {
            Ok(bytes) => return Ok(bytes),
            Err(Error::TooLarge) => return Err(TOO_LARGE.into()),
            Err(Error::Outage(_)) if attempt < ATTEMPTS => backoff.next(),
            Err(Error::RateLimited { wait, .. }) if attempt < ATTEMPTS && wait <= LONGEST_WAIT => wait,
            Err(error) => return Err(format!("the download failed ({error})")),
        };
        attempt += 1;
        tokio::time::sleep(wait).await;
    }
}
