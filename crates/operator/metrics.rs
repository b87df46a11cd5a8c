//! The process's counters.

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) struct Counter {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    value: AtomicU64,
}

impl Counter {
    pub(crate) fn add(&self, amount: u64) {
        self.value.fetch_add(amount, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.value.load(Ordering::Relaxed)
    }
}

macro_rules! counters {
    ($($id:ident $name:literal $help:literal,)*) => {
        $(pub(crate) static $id: Counter = Counter { name: $name, help: $help, value: AtomicU64::new(0) };)*
        pub(crate) static ALL: &[&Counter] = &[$(&$id),*];
    };
}

counters! {
    MESSAGES_ADMITTED "messages_admitted_total" "Messages and button presses that were stored.",
    MESSAGES_IGNORED "messages_ignored_total" "Messages and button presses from people outside allow_from.",
    MESSAGES_SENT "messages_sent_total" "Parts of replies that a platform accepted.",
    MESSAGES_REFUSED "messages_refused_total" "Parts of replies that a platform refused for good.",
    RECONNECTS "reconnects_total" "Connections to a platform that failed or were lost.",
    MODEL_REQUESTS "model_requests_total" "Requests to a model, retries included.",
    MODEL_FAILURES "model_failures_total" "Requests to a model that failed.",
    MODEL_TOKENS "model_tokens_total" "Tokens read and written by models.",
    TOOL_CALLS "tool_calls_total" "Tool calls that were carried out.",
    TOOL_REFUSALS "tool_refusals_total" "Tool calls that the gate refused.",
    DAMAGED_ROWS "damaged_rows_total" "Rows of the store that could not be read and were set aside.",
    STORE_STATEMENTS "store_statements_total" "Round trips to PostgreSQL, each with one statement or a few that begin or end a transaction.",
    STORE_FAILURES "store_failures_total" "Commits that failed.",
}
