//! The findings, and how they are printed.

use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use crate::cli::output::{self, BOLD, GREEN, Layout, PLAIN, RED, YELLOW};
use crate::config::redact;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failure,
}

#[derive(Serialize)]
pub(super) struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    remedy: Option<String>,
}

/// Makes the findings of the check with this name.
#[derive(Clone, Copy)]
pub(super) struct Check(pub(super) &'static str);

impl Check {
    pub(super) fn ok(self, message: impl Display) -> Finding {
        Finding {
            check: self.0,
            status: Status::Ok,
            message: redact(&message.to_string()).into(),
            remedy: None,
        }
    }

    pub(super) fn warning(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding {
            status: Status::Warning,
            remedy: Some(redact(&remedy.to_string()).into()),
            ..self.ok(message)
        }
    }

    pub(super) fn failure(self, message: impl Display, remedy: impl Display) -> Finding {
        Finding { status: Status::Failure, ..self.warning(message, remedy) }
    }
}

/// Returns whether nothing failed.
pub(super) fn print(findings: &[Finding], as_json: bool) -> serde_json::Result<bool> {
    let is_healthy = findings.iter().all(|finding| finding.status != Status::Failure);
    let report = match as_json {
        true => output::json_line(&json!({"ok": is_healthy, "findings": findings}))?,
        false => table(findings, Layout::stdout()),
    };
    // A reader who has gone must not turn a failure into exit code 0.
    let _ = output::print(&report);
    Ok(is_healthy)
}

fn table(findings: &[Finding], layout: Layout) -> String {
    let mut text = String::new();
    for Finding { check, status, message, remedy } in findings {
        let (style, word) = match status {
            Status::Ok => (GREEN, "ok"),
            Status::Warning => (YELLOW, "warning"),
            Status::Failure => (RED.bold(), "FAILURE"),
        };
        let label = format!("{}{check:10}", layout.paint(style, &format!("{word:8}")));
        text += &layout.beside(&label, PLAIN, &message.replace('\n', " "));
        if let Some(remedy) = remedy {
            text += &layout.beside(&" ".repeat(18), BOLD, &format!("Remedy: {remedy}"));
        }
    }
    let count = |status| findings.iter().filter(|finding| finding.status == status).count();
    text + &format!("\nFailures: {}. Warnings: {}.\n", count(Status::Failure), count(Status::Warning))
}
