//! What the bot sends.

/// One message's worth of a reply, within the platform's limit in both forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// In the platform's own markup.
    pub markup: String,
    /// The same words as a reader sees them, unescaped, for when the markup is refused.
    pub plain: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub struct Button {
    pub label: &'static str,
    /// At most 64 bytes.
    pub payload: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Outbound<'a> {
    pub part: &'a Part,
    /// Send [`Part::plain`], with no markup.
    pub plain: bool,
    pub tone: Tone,
    /// The accepting button comes first and the refusing one last.
    pub buttons: &'a [Button],
}

#[derive(Clone, Copy, Debug)]
pub struct Upload<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}
