//! The result of a call. Workers send it to gateways, so its serialised form is fixed.

use std::fmt::Write;

use operator_sandbox::{FileError, FileErrorKind};
use operator_undo::{Changes, Finished, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::processes::ProcessReport;
use super::refused::refusal;
use crate::text::{clip, without_colours};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Exec(ExecResult),
    Text(String),
    /// The result of a call to an MCP server or a background command that was refused some hosts.
    #[serde(skip)]
    TextWithRefusals {
        text: String,
        refused_hosts: Vec<String>,
    },
    Listing {
        entries: Vec<DirEntry>,
        truncated: bool,
    },
    Matches {
        matches: Vec<Match>,
        truncated: bool,
        /// Why matches may be garbled or missing. A worker of the first release sends none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    },
    Bytes(#[serde(with = "super::base64_bytes")] Vec<u8>),
    /// An open file, positioned at its start. Between machines it is streamed in the form of `Bytes`.
    #[serde(skip)]
    File {
        file: std::fs::File,
        size: u64,
    },
    /// An image that the model is to be shown.
    Image {
        path: String,
        width: u32,
        height: u32,
    },
    /// Where a received file went.
    Saved {
        path: String,
    },
    Instructions(Instructions),
    Process(ProcessReport),
    Undo(UndoOutcome),
    Failed(Failure),
    /// A worker or an MCP server got the call and stopped answering, so the call may have taken effect.
    #[serde(skip)]
    Unknown {
        why: String,
    },
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ExecResult {
    /// -1 for a refusal, a failure to start or a timeout.
    pub(crate) exit_code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) duration_ms: u64,
    pub(crate) truncated: bool,
    pub(crate) timed_out: bool,
    /// The destinations that `sandbox.allowed_hosts` kept the command from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) refused_hosts: Vec<String>,
    /// Why the command was refused or could not start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    /// Where `git clone` put the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repo_path: Option<String>,
    /// Whether `git clone` found it there already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cached: Option<bool>,
    /// Tells a model how a limit changed its call. The HTTP API never sends it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(crate) note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DirEntry {
    pub(crate) name: String,
    pub(crate) path: String,
    #[serde(rename = "type")]
    pub(crate) kind: EntryKind,
    pub(crate) size: u64,
    /// RFC 3339.
    pub(crate) modified_at: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EntryKind {
    File,
    Directory,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Match {
    pub(crate) file: String,
    pub(crate) line: u64,
    pub(crate) content: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Instructions {
    /// Path and text.
    pub(crate) documents: Vec<(String, String)>,
    pub(crate) skills: Vec<Skill>,
    /// Sentences that tell the model what was left out.
    #[serde(default)]
    pub(crate) omissions: Vec<String>,
    /// A worker of the first release sends none.
    pub(crate) machine: Option<super::Machine>,
}

impl Instructions {
    pub(crate) const MAX_DOCUMENT_BYTES: usize = 16_000;

    /// A worker shortens a document before it sends it, and only this line tells the gateway so.
    pub(crate) const OMISSION: &str =
        "\n[This file is too long, so part of it is left out here. Use read_file to see the rest.]\n";

    /// Cuts out the middle of a document that is too long, since the newest lines are usually at its end.
    pub(crate) fn shorten(text: &str, max_bytes: usize) -> String {
        if text.len() <= max_bytes {
            return text.into();
        }
        let half = max_bytes.saturating_sub(Self::OMISSION.len()) / 2;
        [
            &text[..text.floor_char_boundary(half)],
            Self::OMISSION,
            &text[text.ceil_char_boundary(text.len() - half)..],
        ]
        .concat()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Skill {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) path: String,
    /// Why its front matter could not be read.
    #[serde(default)]
    pub(crate) problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UndoOutcome {
    /// There is no turn, or no undo, to act on.
    Nothing,
    Changes(Box<Changes>),
    TakenBack(Box<Report>),
    TurnStopped(Finished),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FailureKind {
    Forbidden,
    NotFound,
    TooLarge,
    Invalid,
    OverQuota,
    /// Nothing is wrong with the request itself.
    Unavailable,
}

impl FailureKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into() }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        let kind = match error.kind {
            FileErrorKind::Forbidden => FailureKind::Forbidden,
            FileErrorKind::NotFound => FailureKind::NotFound,
            FileErrorKind::TooLarge => FailureKind::TooLarge,
            FileErrorKind::Invalid => FailureKind::Invalid,
            _ => FailureKind::Unavailable,
        };
        kind.because(error.message)
    }
}

impl Outcome {
    /// The text of a call during which `refused_hosts`, if any, were refused.
    pub(crate) fn text_with_refusals(text: String, refused_hosts: Vec<String>) -> Self {
        if refused_hosts.is_empty() {
            Self::Text(text)
        } else {
            Self::TextWithRefusals { text, refused_hosts }
        }
    }

    /// What the model reads.
    pub(crate) fn into_text(self) -> String {
        let listed = |lines: String, empty: &str, truncated: bool| match (lines.is_empty(), truncated) {
            (_, true) => lines + "(there is more; narrow it down)",
            (true, _) => empty.to_owned(),
            _ => lines,
        };
        match self {
            Self::Exec(result) => {
                let [stdout, stderr] =
                    [&result.stdout, &result.stderr].map(|text| without_colours(text).into_owned());
                serde_json::to_string(&ExecResult { stdout, stderr, ..result }).unwrap_or_default()
            }
            Self::Image { path, width, height } => {
                format!("{path} is an image of {width} by {height} pixels.")
            }
            Self::Text(text) if text.trim().is_empty() => "(empty)".into(),
            Self::Text(text) | Self::TextWithRefusals { text, .. } => text,
            Self::Listing { entries, truncated } => {
                let lines = entries.iter().fold(String::new(), |mut lines, entry| {
                    let _ = match entry.kind {
                        EntryKind::Directory => writeln!(lines, "{}/", entry.name),
                        EntryKind::File => writeln!(lines, "{} ({} bytes)", entry.name, entry.size),
                    };
                    lines
                });
                listed(lines, "The folder is empty.", truncated)
            }
            Self::Matches { matches, truncated, notes } => {
                let lines =
                    matches.iter().map(|found| format!("{}:{}: {}\n", found.file, found.line, found.content));
                let text = listed(lines.collect(), "No matches.", truncated);
                notes.iter().fold(text, |text, note| format!("{text}\n[{note}]"))
            }
            Self::Process(report) => report.output,
            Self::Failed(failure) => format!("Error: {}", failure.message),
            Self::Unknown { why } => format!("Error: {why}; the call may or may not have taken effect"),
            Self::Bytes(_)
            | Self::File { .. }
            | Self::Saved { .. }
            | Self::Instructions(_)
            | Self::Undo(_) => "Done.".into(),
        }
    }

    /// What the audit trail keeps, which never includes the content.
    pub(crate) fn summary(&self) -> String {
        match self {
            Self::Exec(ExecResult { refused_hosts, .. }) | Self::TextWithRefusals { refused_hosts, .. }
                if !refused_hosts.is_empty() =>
            {
                format!("{}; {}", self.status(), refusal(refused_hosts))
            }
            _ => self.status(),
        }
    }

    fn status(&self) -> String {
        match self {
            Self::Exec(ExecResult { error: Some(message), .. }) | Self::Failed(Failure { message, .. }) => {
                format!("failed: {}", clip(message, 300))
            }
            Self::Unknown { why } => format!("unknown: {}", clip(why, 300)),
            Self::Exec(result) if result.timed_out => "timed out".into(),
            Self::Exec(result) => format!("exit {}", result.exit_code),
            _ => "ok".into(),
        }
    }
}
