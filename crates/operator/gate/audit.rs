//! Keeping the audit trail free of passwords, and truthful about calls that were cut short.

use std::sync::LazyLock;

use futures_util::FutureExt;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::config::redact;
use crate::store::{AuditRecord, Store};
use crate::text::clip;
use crate::tools::Arguments;

const MAX_CONTENT_BYTES: usize = 500;
const MAX_ARGUMENT_BYTES: usize = 65_536;

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://[^\s/:]*:)([^\s/]+)@").expect("the pattern is valid"));

/// A call's arguments as JSON, shortened and without secrets.
pub(super) fn arguments(given: &Arguments) -> String {
    let kept = given.iter().map(|(name, value)| {
        let is_content = matches!(name.as_str(), "content" | "old_text" | "new_text");
        let limit = if is_content { MAX_CONTENT_BYTES } else { MAX_ARGUMENT_BYTES };
        let mut value = match value {
            // The margin lets a secret that crosses the limit be recognised before it is cut.
            Value::String(text) => clip(text, limit + MAX_ARGUMENT_BYTES).into(),
            other => other.clone(),
        };
        mask_passwords(&mut value, name == "command");
        if let Value::String(text) = &mut value {
            *text = clip(&redact(text), limit).into_owned();
        }
        (name.clone(), value)
    });
    redact(&Value::Object(kept.collect()).to_string()).into_owned()
}

/// The arguments and the reason are left out, because they can quote a message.
pub(super) fn log_refusal(AuditRecord { tool, sender, conversation, .. }: &AuditRecord, rule: &str) {
    tracing::info!(%tool, rule = %redact(rule), %sender, %conversation, "refused a call");
}

/// Masks the passwords of the URLs in an argument. In a command, a password that could be shell code stays
/// visible. Otherwise any code could be hidden from the trail by writing it in a password's place.
fn mask_passwords(argument: &mut Value, is_command: bool) {
    match argument {
        Value::String(text) => *text = masked(text, is_command),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_passwords(item, is_command)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_passwords(field, is_command)),
        _ => {}
    }
}

/// Masks the secrets of the settings and the passwords in URLs, as in the trail.
pub(crate) fn mask_secrets(text: &str, is_command: bool) -> String {
    masked(&redact(text), is_command)
}

fn masked(text: &str, is_command: bool) -> String {
    let mask = |url: &Captures| match is_command && url[2].contains(|c| ";&|<>(){}`'\"".contains(c)) {
        true => url[0].to_owned(),
        false => format!("{}[redacted]@", &url[1]),
    };
    URL_PASSWORD.replace_all(text, mask).into_owned()
}

/// Closes the record of a call if it is dropped midway, as when its client hangs up.
pub(super) struct Unfinished<'a>(Option<(&'a Store, AuditRecord)>);

impl<'a> Unfinished<'a> {
    pub(super) fn watch(store: &'a Store, record: Option<&AuditRecord>) -> Self {
        Self(record.map(|record| (store, record.clone())))
    }

    pub(super) fn finish(mut self) {
        self.0 = None;
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some((store, record)) = self.0.take() {
            let outcome = "interrupted: the client hung up, or the daemon stopped".into();
            // Polling the future once is enough to queue the write.
            store.record_outcome(AuditRecord { outcome, ..record }).now_or_never();
        }
    }
}
