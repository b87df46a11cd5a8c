//! The three built-in policies.

mod confined;
mod developer;
mod effects;
mod standard;

use crate::pattern::Remainder;
use crate::scope::Scope;
use crate::verdict::Verdict;

/// A built-in policy for commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// Refuses a list of dangerous patterns, and the same commands in other spellings.
    Standard,
    /// Allows only shell builtins, common development tools and programs in the workspace.
    Developer,
    /// Relies on the sandbox: refuses only what administers the system, and asks before what reaches out.
    Confined,
}

impl Preset {
    pub(crate) fn judge(self, rest: &Remainder, scope: &Scope) -> Option<Verdict> {
        match self {
            Self::Standard => standard::judge(rest),
            Self::Developer => developer::judge(rest, scope),
            Self::Confined => confined::judge(rest, scope),
        }
    }
}

/// Without Unicode classes and case folding, a pattern compiles several times faster.
fn ascii(pattern: &str) -> String {
    format!("(?i-u){pattern}")
}
