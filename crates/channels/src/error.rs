use std::fmt;
use std::time::Duration;

/// A platform's failure, sorted by what the caller should do about it. No text here holds a token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// Try again after `wait`; with `all_chats`, send nothing to any chat until then.
    RateLimited {
        wait: Duration,
        all_chats: bool,
    },
    /// Try again later.
    Outage(String),
    /// Trying again is useless until the token, its scopes or its intents change.
    TokenRejected(String),
    /// Send the same part as plain text.
    BadMarkup(String),
    /// The message to edit or delete no longer exists.
    MessageGone,
    /// The chat has this new id.
    ChatMoved(String),
    TooLarge,
    /// The reply token is spent or too old, and there is no other route. Try again when the person next writes.
    ReplyWindowClosed(String),
    /// This request will never work: the bot was blocked, the chat is gone, a permission is missing.
    Refused(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RateLimited { wait, .. } => write!(f, "rate limited for {:.1} s", wait.as_secs_f64()),
            Self::Outage(why) | Self::Refused(why) | Self::ReplyWindowClosed(why) => f.write_str(why),
            Self::TokenRejected(why) => write!(f, "the token was rejected: {why}"),
            Self::BadMarkup(why) => write!(f, "the markup was refused: {why}"),
            Self::MessageGone => f.write_str("the message no longer exists"),
            Self::ChatMoved(id) => write!(f, "the chat moved to {id}"),
            Self::TooLarge => f.write_str("the file is too large"),
        }
    }
}

impl std::error::Error for Error {}
