//! The list of stand-ins, and what each platform can do.

use serde_json::{Value, json};

use super::Wire;

/// What a scenario may need of a platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ability {
    /// Messages that are sent while the bot is down still reach it.
    Backlog,
    Buttons,
    /// A file and its text are one message.
    Captions,
    /// The bot keeps a socket or a long poll open.
    Connection,
    Edits,
    /// A forwarded message is marked as one.
    Forwards,
    Groups,
    Threads,
    Typing,
    Uploads,
    Usernames,
    /// The platform calls the bot.
    Webhook,
}

/// Each stand-in's file has one of these, named `STAND_IN`.
pub(super) struct StandIn {
    pub(super) wire: fn() -> Box<dyn Wire>,
    /// Each token under its key in the config.
    pub(super) tokens: &'static [(&'static str, &'static str)],
    /// What else must never be printed, such as a socket's ticket.
    pub(super) other_secrets: &'static [&'static str],
    /// The keys that are no tokens, given the stand-in's address.
    pub(super) settings: fn(&str) -> Value,
    /// The lowest id that a new message may have.
    pub(super) clock: fn() -> u64,
}

pub(super) fn base_url(url: &str) -> Value {
    json!({"base_url": url})
}

/// The first argument is a dollar sign, which the inner macros need for their own variables.
macro_rules! stand_ins {
    ($d:tt $($variant:ident in $file:ident: $($ability:ident)*,)*) => {
        $(mod $file;)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Platform {
            $($variant,)*
        }

        impl Platform {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($file),)*
                }
            }

            pub(crate) fn has(self, ability: Ability) -> bool {
                match self {
                    $(Self::$variant => [$(Ability::$ability),*].contains(&ability),)*
                }
            }

            fn stand_in(self) -> StandIn {
                match self {
                    $(Self::$variant => $file::STAND_IN,)*
                }
            }
        }

        /// A macro for each platform. It takes off the abilities that the platform has, and makes a test if none is left.
        pub(crate) mod test_on {
            $(
                macro_rules! $file {
                    ($d scenario:ident) => {
                        #[test]
                        fn $file() {
                            super::$d scenario(crate::support::World::on(crate::support::Platform::$variant));
                        }
                    };
                    $(($d scenario:ident $ability $d($d rest:ident)*) => {
                        crate::support::chat::test_on::$file!($d scenario $d($d rest)*);
                    };)*
                    ($d($d lacking:ident)*) => {};
                }
                pub(crate) use $file;
            )*
        }

        /// Turns each `fn scenario(World)` into one test per platform. `scenario: Groups + Edits` leaves out the
        /// platforms that lack one of those abilities.
        macro_rules! on_every_platform {
            ($d($d scenario:ident $d(: $d first:ident $d(+ $d more:ident)*)?),+ $d(,)?) => {$d(
                mod $d scenario {
                    // A misspelt ability would otherwise leave out every platform.
                    const _: &[crate::support::Ability] =
                        &[$d(crate::support::Ability::$d first $d(, crate::support::Ability::$d more)*)?];
                    $(crate::support::chat::test_on::$file!($d scenario $d($d first $d($d more)*)?);)*
                }
            )+};
        }
        pub(crate) use on_every_platform;
    };
}
pub(super) use stand_ins;
