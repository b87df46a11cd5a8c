//! What is known about a platform before any connection: its settings, its ids and how it is set up.
//!
//! Descriptions are compiled into every build, so a config file means the same whichever adapters are built.

use crate::markdown::Markup;

#[non_exhaustive]
pub struct Description {
    /// Its keys in the settings, besides those that every channel has.
    pub keys: &'static [Key],
    /// Whether it has an address of its own for `base_url` to replace.
    pub has_base_url: bool,
    /// The default of the key `streaming`.
    pub streams_by_default: bool,
    /// Whether it delivers events by calling `/webhook/NAME`.
    pub uses_webhook: bool,
    /// Reads an entry of `allow_from`, or a sender's id.
    pub parse_user_id: fn(&str) -> UserId,
    /// Without usernames, every entry of `allow_from` has to be an id.
    pub has_usernames: bool,
    /// What people type before a chat command.
    pub command_prefix: char,
    /// What the owner should know before setting it up.
    pub caveat: Option<&'static str>,
    /// How the owner gets the values of the keys.
    pub setup_steps: &'static [&'static str],
    /// Introduces [`crate::Identity::invite_url`], if the owner has to open it before writing to the bot.
    pub invite_step: Option<&'static str>,
    /// Given that link and a one-time code, says how to send the code without typing it.
    pub code_step: Option<fn(&str, &str) -> String>,
    /// The log targets of libraries whose warnings may hold a token or a message.
    pub unsafe_log_targets: &'static [&'static str],
    /// None passes Markdown on as it is.
    pub(crate) markup: Option<&'static (dyn Markup + Sync)>,
    /// None if the platform's Cargo feature is off.
    #[cfg(feature = "transport")]
    pub(crate) open: Option<Open>,
}

#[cfg(feature = "transport")]
type Open = fn(Values, crate::Endpoint) -> Result<Box<dyn crate::Channel>, crate::Error>;

impl Description {
    pub(crate) const DEFAULT: Self = Self {
        keys: &[],
        has_base_url: true,
        streams_by_default: true,
        uses_webhook: false,
        parse_user_id: UserId::numeric,
        has_usernames: false,
        command_prefix: '/',
        caveat: None,
        setup_steps: &[],
        invite_step: None,
        code_step: None,
        unsafe_log_targets: &[],
        markup: None,
        #[cfg(feature = "transport")]
        open: None,
    };
}

/// A key in a platform's section of the settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Key {
    pub name: &'static str,
    pub kind: KeyKind,
    /// Its text in the schema and the manual.
    pub help: &'static str,
    /// How the set-up asks for it. Without a question, it is not asked for.
    pub question: Option<&'static str>,
    /// Whether the channel cannot start without it.
    pub is_required: bool,
    /// Whether setting it on an enabled channel is an error, whose message is `help`.
    pub is_refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyKind {
    /// It is never printed, and can also come from its usual `variable` or that variable's file.
    Secret {
        variable: &'static str,
    },
    /// A string that may be written as a number.
    Id,
    Url,
    /// It is false unless it is set.
    Boolean,
}

impl Key {
    pub(crate) const fn required(name: &'static str, kind: KeyKind, help: &'static str) -> Self {
        Self { is_required: true, ..Self::optional(name, kind, help) }
    }

    pub(crate) const fn optional(name: &'static str, kind: KeyKind, help: &'static str) -> Self {
        Self { name, kind, help, question: None, is_required: false, is_refused: false }
    }

    pub(crate) const fn asked_as(self, question: &'static str) -> Self {
        Self { question: Some(question), ..self }
    }
}

/// What a word is, when it is read as a user's id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UserId {
    /// An id, in the one spelling that all its spellings share.
    Valid(String),
    /// It does not have the form of an id, so it may be a username.
    Other,
    /// An id that stands for no single person, and why. It is never heard.
    Shared(&'static str),
    /// What people mistake for an id, and what to do instead. It is an error in the settings.
    Mistake(&'static str),
}

impl UserId {
    pub(crate) fn numeric(word: &str) -> Self {
        Self::valid_if(!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()), word)
    }

    pub(crate) fn valid_if(is_id: bool, word: &str) -> Self {
        if is_id { Self::Valid(word.to_owned()) } else { Self::Other }
    }
}

/// The values of a platform's own keys, by name.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a>(pub(crate) &'a [(&'a str, &'a str)]);

impl<'a> Values<'a> {
    /// Empty if the key is unset. A boolean is `"true"` or unset.
    pub(crate) fn get(self, key: &str) -> &'a str {
        self.0.iter().find(|(name, _)| *name == key).map_or("", |(_, value)| value)
    }
}
