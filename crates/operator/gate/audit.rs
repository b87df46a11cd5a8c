//! Keeping the audit trail free of passwords, and truthful about calls that were cut short.

use std::sync::LazyLock;

use futures_util::FutureExt;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::store::{AuditRecord, Store};

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://[^\s/:]*:)([^\s/]+)@").expect("the pattern is valid"));

/// Masks the passwords of the URLs in an argument. In a command, what could be shell code stays, or anything
/// could be hidden from the trail by dressing it as a password.
pub(super) fn mask_passwords(argument: &mut Value, is_command: bool) {
    match argument {
        Value::String(text) => *text = masked(text, is_command),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_passwords(item, is_command)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_passwords(field, is_command)),
        _ => {}
    }
}

pub(super) fn masked(text: &str, is_command: bool) -> String {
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
            // One poll queues the write.
            store.record_outcome(AuditRecord { outcome, ..record }).now_or_never();
        }
    }
}
