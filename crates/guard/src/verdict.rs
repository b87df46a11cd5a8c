//! What the guard answers, and the wording that all refusals share.

/// What to do with a call. The strictest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// An action and the grounds for it.
#[derive(Clone, Debug)]
pub struct Verdict {
    action: Action,
    reason: String,
    explanation: String,
    rule: String,
}

/// The six kinds of refusal.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    Dangerous,
    Traversal,
    Outside,
    Unlisted,
    Rule,
    Unparsed,
}

impl Verdict {
    pub fn action(&self) -> Action {
        self.action
    }

    /// The full text of a refusal, or why approval is needed. Empty for a call that is allowed.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The end of [`Self::reason`], without the rule and the text that it matched.
    pub fn explanation(&self) -> &str {
        &self.explanation
    }

    /// A short id of the deciding rule, for the audit trail. Empty if there is none.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    pub(crate) fn allow(rule: &str) -> Self {
        Self { action: Action::Allow, reason: String::new(), explanation: String::new(), rule: rule.into() }
    }

    pub(crate) fn ask(rule: &str, matched: &str, why: &str) -> Self {
        let reason = format!("Approval needed: rule {rule} matched `{}`. {why}", excerpt(matched));
        Self { action: Action::Ask, reason, explanation: why.into(), rule: rule.into() }
    }

    pub(crate) fn deny(refusal: Refusal, rule: &str, matched: &str, advice: &str) -> Self {
        let kind = match refusal {
            Refusal::Dangerous => "dangerous pattern detected",
            Refusal::Traversal => "path traversal detected",
            Refusal::Outside => "path outside working dir",
            Refusal::Unlisted => "not in allowlist",
            Refusal::Rule => "denied by rule",
            Refusal::Unparsed => "cannot be parsed",
        };
        let matched = excerpt(matched);
        let reason =
            format!("Command blocked by safety guard ({kind}): rule {rule} matched `{matched}`. {advice}");
        Self { action: Action::Deny, reason, explanation: advice.into(), rule: rule.into() }
    }

    pub(crate) fn with_advice(self, advice: &str) -> Self {
        let explanation = format!("{} {advice}", self.explanation);
        Self { reason: format!("{} {advice}", self.reason), explanation, ..self }
    }

    /// The strictest of the verdicts, and the first among equals. Nothing after a denial is evaluated.
    pub(crate) fn strictest(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut strictest: Option<Self> = None;
        for verdict in verdicts {
            if verdict.action == Action::Deny {
                return Some(verdict);
            }
            if strictest.as_ref().is_none_or(|so_far| verdict.action > so_far.action) {
                strictest = Some(verdict);
            }
        }
        strictest
    }
}

/// The start of `text`, on one line.
fn excerpt(text: &str) -> String {
    let mut chars = text.chars();
    let mut shown = String::new();
    for c in chars.by_ref().take(160) {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}
