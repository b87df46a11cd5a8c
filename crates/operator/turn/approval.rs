//! The messages of an approval.

use super::Voice;
use crate::config::Config;
use crate::store::{self, Approval, Content, Millis, Outgoing, Tone};
use crate::text::{clip, code_block, code_span, random_id, reveal};
use crate::tools::Plan;

/// Left free in the prompt for the line that will say who decided.
const DECISION_ROOM: usize = 300;

pub(super) fn request(voice: &Voice, config: &Config, plan: &Plan, why: &str) -> (Approval, Vec<Outgoing>) {
    let shown = code_block(&reveal(&plan.describe()));
    // The guard's own reasons open with these words already.
    let why = why.strip_prefix("Approval needed: ").unwrap_or(why);
    let mut prompt = format!("**Approval needed.** {}\n{shown}", code_span(&clip(why, 300)));
    let mut replies = Vec::new();
    // The message with the buttons will be edited, so it has to be a single one.
    if voice.parts(&format!("{prompt}\n{}", "x".repeat(DECISION_ROOM))).len() > 1 {
        replies = voice.say(Tone::Notice, &prompt);
        prompt = "**Approval needed** for the call above.".into();
    }
    let token = random_id(20);
    if let Some((markup, plain)) = voice.parts(&prompt).pop() {
        let content = Content::Prompt { markup, plain, token: token.clone() };
        replies.push(Outgoing { slot: Some(slot(&token)), content });
    }
    let asked_at = store::now();
    let timeout = Millis::try_from(config.policy.approval_timeout.as_millis()).unwrap_or(Millis::MAX);
    let plan = serde_json::to_string(plan).unwrap_or_default();
    (
        Approval {
            token,
            plan,
            prompt,
            asked_at,
            expires_at: asked_at.saturating_add(timeout),
            decision: None,
        },
        replies,
    )
}

/// Replaces the prompt's buttons with how it ended.
pub(crate) fn close_prompt(voice: &Voice, approval: &Approval, ending: &str) -> Vec<Outgoing> {
    let mut replies = voice.say(Tone::Notice, &format!("{}\n{ending}", approval.prompt));
    if let Some(first) = replies.first_mut() {
        first.slot = Some(slot(&approval.token));
    }
    replies
}

fn slot(token: &str) -> String {
    format!("approval:{token}")
}
