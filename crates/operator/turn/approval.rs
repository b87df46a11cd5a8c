//! The messages of an approval.

use super::Voice;
use crate::config::Config;
use crate::store::{self, Approval, Content, Millis, Outgoing, Tone};
use crate::text::{code_block, code_span, random_id, reveal};
use crate::tools::Plan;

/// Left free in the prompt for the line that will say who decided.
const DECISION_ROOM: usize = 300;

const HEADING: &str = "**Approval needed**";

pub(super) fn request(
    voice: &Voice,
    config: &Config,
    plan: &Plan,
    why: &str,
    rule: &str,
) -> (Approval, Vec<Outgoing>) {
    // The guard's reasons open with the rule and the text that it matched, both of which are shown here anyway.
    let why = why.rsplit_once("`. ").map_or(why, |(_, why)| why);
    let mut subject = code_block(&reveal(&plan.describe()));
    let mut prompt = format!("{HEADING}\n{subject}\n{why} Rule: {}", code_span(rule));
    let mut replies = Vec::new();
    // The message with the buttons will be edited, so it has to be a single one.
    if voice.parts(&format!("{prompt}\n{}", "x".repeat(DECISION_ROOM))).len() > 1 {
        replies = voice.say(Tone::Notice, &prompt);
        subject = "The call is shown above.".into();
        prompt = format!("{HEADING}\n{subject}");
    }
    let token = random_id(20);
    if let Some((markup, plain)) = voice.parts(&prompt).pop() {
        let content = Content::Prompt { markup, plain, token: token.clone() };
        replies.push(Outgoing { slot: Some(slot(&token)), content });
    }
    tracing::info!(tool = plan.tool(), rule, "a call waits for approval");
    let asked_at = store::now();
    let timeout = Millis::try_from(config.policy.approval_timeout.as_millis()).unwrap_or(Millis::MAX);
    let plan = serde_json::to_string(plan).unwrap_or_default();
    let expires_at = asked_at.saturating_add(timeout);
    (Approval { token, plan, prompt: subject, asked_at, expires_at, decision: None }, replies)
}

/// Replaces the prompt's heading and buttons with how it ended.
pub(crate) fn close_prompt(voice: &Voice, approval: &Approval, ending: &str) -> Vec<Outgoing> {
    let mut replies = voice.say(Tone::Notice, &format!("{ending}\n{}", approval.prompt));
    if let Some(first) = replies.first_mut() {
        first.slot = Some(slot(&approval.token));
    }
    replies
}

fn slot(token: &str) -> String {
    format!("approval:{token}")
}
