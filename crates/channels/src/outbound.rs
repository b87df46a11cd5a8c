//! What the bot sends.

use std::fmt::Debug;
use std::io;

use futures_util::stream::{self, BoxStream, StreamExt};

use crate::Error;

/// One message's worth of a reply, within the platform's limit in both forms.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// In the platform's own markup.
    pub markup: String,
    /// The same words as a reader sees them, unescaped, for when the markup is refused.
    pub plain: String,
}

impl Part {
    pub fn new(markup: String, plain: String) -> Self {
        Self { markup, plain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tone {
    Answer,
    /// The beginning of an answer, which later edits extend.
    Preview,
    /// Progress, approvals and other remarks of the bot's own.
    Notice,
    /// Why there is no answer.
    Failure,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Button {
    pub label: &'static str,
    /// At most 64 bytes.
    pub payload: String,
}

impl Button {
    pub fn new(label: &'static str, payload: String) -> Self {
        Self { label, payload }
    }
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outbound<'a> {
    pub part: &'a Part,
    /// Send [`Part::plain`], with no markup.
    pub plain: bool,
    pub tone: Tone,
    /// The accepting button comes first and the refusing one last.
    pub buttons: &'a [Button],
    /// The id of the message that a new one answers. A platform with replies shows that, unless the message is gone.
    pub reply_to: Option<&'a str>,
}

impl<'a> Outbound<'a> {
    /// With markup and no buttons.
    pub fn new(part: &'a Part, tone: Tone) -> Self {
        Self { part, plain: false, tone, buttons: &[], reply_to: None }
    }
}

/// The content of a file, in pieces that are small enough to hold in memory.
pub type Chunks = BoxStream<'static, io::Result<Vec<u8>>>;

/// A file that is read while it is being sent.
pub trait FileSource: Debug + Send + Sync {
    fn size(&self) -> u64;

    /// Starts at the beginning of the file on each call.
    fn chunks(&self) -> Chunks;
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Upload<'a> {
    pub name: &'a str,
    /// Empty for a [streamed](Self::streamed) file.
    pub bytes: &'a [u8],
    /// Plain text to show with the file, of at most 1,000 UTF-16 units.
    pub caption: Option<&'a str>,
    source: Option<&'a dyn FileSource>,
}

impl<'a> Upload<'a> {
    pub fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, bytes, caption: None, source: None }
    }

    pub fn streamed(name: &'a str, source: &'a dyn FileSource) -> Self {
        Self { name, bytes: &[], caption: None, source: Some(source) }
    }

    pub(crate) fn size(&self) -> u64 {
        self.source.map_or(self.bytes.len() as u64, FileSource::size)
    }

    /// For a platform that would refuse an empty file with an unclear error.
    pub(crate) fn refuse_if_empty(&self, platform: &str) -> Result<(), Error> {
        if self.size() == 0 { Err(Error::Refused(format!("{platform} takes no empty file"))) } else { Ok(()) }
    }

    /// In lower case, and empty if the name has none.
    pub(crate) fn extension(&self) -> String {
        self.name.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase()
    }

    pub(crate) fn chunks(&self) -> Chunks {
        self.source.map_or_else(|| stream::iter([Ok(self.bytes.to_vec())]).boxed(), FileSource::chunks)
    }
}
