//! What the bot sends.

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
}

impl<'a> Outbound<'a> {
    /// With markup and no buttons.
    pub fn new(part: &'a Part, tone: Tone) -> Self {
        Self { part, plain: false, tone, buttons: &[] }
    }
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Upload<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

impl<'a> Upload<'a> {
    pub fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, bytes }
    }
}
