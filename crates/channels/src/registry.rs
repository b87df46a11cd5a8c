//! The list of platforms. Each has a folder, whose `mod.rs` holds its [`Description`].

use crate::{Description, Part, markdown};

macro_rules! platforms {
    ($($variant:ident in $folder:ident,)*) => {
        $(mod $folder;)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Platform {
            $($variant,)*
        }

        impl Platform {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name of its section in the settings, and of its Cargo feature.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($folder),)*
                }
            }

            pub fn description(self) -> &'static Description {
                match self {
                    $(Self::$variant => &$folder::DESCRIPTION,)*
                }
            }
        }
    };
}

// Add new platforms at the end, so that the released variants keep their numbers.
platforms! {
    Telegram in telegram,
    Discord in discord,
    Slack in slack,
    Terminal in terminal,
    WhatsApp in whatsapp,
    Line in line,
    Feishu in feishu,
    DingTalk in dingtalk,
    Qq in qq,
    OneBot in onebot,
}

// These constructors were released before `Platform::open`. A new platform needs none.
#[cfg(feature = "discord")]
pub use discord::adapter::discord;
#[cfg(feature = "slack")]
pub use slack::{SLACK_MANIFEST, adapter::slack};
#[cfg(feature = "telegram")]
pub use telegram::adapter::telegram;
#[cfg(feature = "terminal")]
pub use terminal::adapter::{terminal, terminal_once};

impl Platform {
    /// The platforms that are set up in the settings, whether or not this build has their adapters.
    pub fn configurable() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|platform| !platform.description().keys.is_empty())
    }
}

#[cfg(feature = "transport")]
impl Platform {
    /// Whether this build has the adapter that [`Self::open`] needs.
    pub fn can_open(self) -> bool {
        self.description().open.is_some()
    }

    /// Makes a channel from the names and values of the platform's own keys. Nothing is sent until it is used.
    pub fn open(
        self,
        values: &[(&str, &str)],
        endpoint: crate::Endpoint,
    ) -> Result<Box<dyn crate::Channel>, crate::Error> {
        let missing = || crate::Error::Refused(format!("this build lacks the Cargo feature {}", self.name()));
        self.description().open.ok_or_else(missing)?(crate::description::Values(values), endpoint)
    }
}

/// The messages that carry `markdown`, in order. There are none only if it is blank.
pub fn render(platform: Platform, markdown: &str) -> Vec<Part> {
    match platform.description().markup {
        _ if markdown.trim().is_empty() => Vec::new(),
        Some(markup) => markdown::render(markup, markdown),
        None => vec![Part::new(markdown.to_owned(), markdown.to_owned())],
    }
}
