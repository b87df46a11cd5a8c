//! The turn's part in the tool `send_file`: the file is committed to the outbox together with the call's result.

use std::ffi::OsStr;
use std::path::Path;

use super::agent::Agent;
use super::state::TurnState;
use crate::store::{AuditRecord, FileBody, Outgoing, Tone};
use crate::text::code_span;
use crate::tools::send_file::SendFile;

/// Returns the result for the model.
pub(super) async fn add_to_outbox(
    agent: &Agent,
    state: &mut TurnState<'_>,
    record: &mut AuditRecord,
    SendFile { path, caption }: &SendFile,
    (file, size): (std::fs::File, u64),
) -> String {
    let name = Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or(path);
    match agent.store.keep_file(file, size).await {
        Ok(stored) => {
            let caption = caption.as_deref().unwrap_or_default();
            let short = state.renderer().caption(caption);
            let needs_own_message = short.is_none() && !caption.trim().is_empty();
            state.replies.push(Outgoing::file(name, short, FileBody::Stored(stored)));
            if needs_own_message {
                state.say_at_length(Tone::Answer, caption).await;
                return format!("Sent {name} to the chat. The caption follows as a message of its own.");
            }
            format!("Sent {name} to the chat.")
        }
        Err(error) => {
            record.outcome = format!("failed: {error}");
            state.say(Tone::Failure, &format!("I could not send {}: {error}.", code_span(name)));
            format!("Error: {name} was not sent: {error}")
        }
    }
}
