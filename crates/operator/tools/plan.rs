//! What a call would do, as data. Plans are stored with approvals and sent to workers, so their form is fixed.

use std::borrow::Cow;
use std::sync::Arc;

use operator_sandbox::safe_file_name;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Cron, Git};
use crate::text::clip;

/// The folder for files from the chat.
pub(crate) const INBOX: &str = "inbox";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "tool", content = "args", rename_all = "snake_case")]
pub(crate) enum Plan {
    Exec {
        command: String,
        working_dir: Option<String>,
        timeout: Option<u64>,
    },
    Git(Git),
    ReadFile {
        path: String,
        offset: Option<u64>,
        limit: Option<u64>,
    },
    ListDir {
        #[serde(default = "here")]
        path: String,
    },
    Grep {
        pattern: String,
        #[serde(default = "here")]
        path: String,
        include: Option<String>,
        max_results: Option<usize>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    AppendFile {
        path: String,
        content: String,
    },
    EditFile {
        path: String,
        old_text: String,
        new_text: String,
    },
    SendFile {
        path: String,
    },
    WebFetch {
        url: String,
    },
    Cron(Cron),
    /// `name` is the whole `mcp_SERVER_TOOL`.
    Mcp {
        name: String,
        arguments: Map<String, Value>,
    },

    // The program makes these itself; no model is offered them.
    /// A whole file, in memory.
    Load {
        path: String,
        max_bytes: u64,
    },
    /// A whole file, to stream.
    Open {
        path: String,
        max_bytes: u64,
    },
    /// Saves a file from the chat under `inbox/`.
    Receive {
        name: String,
        #[serde(with = "super::base64_bytes")]
        bytes: Arc<Vec<u8>>,
    },
    /// What the workspace adds to the system prompt.
    Instructions {
        memory: bool,
    },
}

fn here() -> String {
    ".".into()
}

impl Plan {
    /// The name that permission rules, sandbox rules and the audit trail know it by.
    pub(crate) fn tool(&self) -> &str {
        match self {
            Self::Exec { .. } => "exec",
            Self::Git(_) => "git",
            Self::ReadFile { .. } | Self::Load { .. } | Self::Open { .. } | Self::Instructions { .. } => {
                "read_file"
            }
            Self::ListDir { .. } => "list_dir",
            Self::Grep { .. } => "grep",
            Self::WriteFile { .. } | Self::Receive { .. } => "write_file",
            Self::AppendFile { .. } => "append_file",
            Self::EditFile { .. } => "edit_file",
            Self::SendFile { .. } => "send_file",
            Self::WebFetch { .. } => "web_fetch",
            Self::Cron(_) => "cron",
            Self::Mcp { name, .. } => name,
        }
    }

    /// The arguments as rules and the audit trail see them.
    pub(crate) fn arguments(&self) -> Map<String, Value> {
        match self {
            Self::Mcp { arguments, .. } => return arguments.clone(),
            Self::Receive { name, bytes } => {
                let path = format!("{INBOX}/{}", safe_file_name(name));
                return Map::from_iter([("path".into(), path.into()), ("size".into(), bytes.len().into())]);
            }
            _ => {}
        }
        let Ok(Value::Object(mut plan)) = serde_json::to_value(self) else { return Map::new() };
        let Some(Value::Object(mut arguments)) = plan.remove("args") else { return Map::new() };
        arguments.retain(|_, value| !value.is_null());
        arguments
    }

    pub(crate) fn runs_program(&self) -> bool {
        matches!(self, Self::Exec { .. } | Self::Git(_))
    }

    pub(crate) fn writes_file(&self) -> bool {
        matches!(
            self,
            Self::WriteFile { .. } | Self::AppendFile { .. } | Self::EditFile { .. } | Self::Receive { .. }
        )
    }

    /// Whether doing it twice could differ from doing it once.
    pub(crate) fn has_effect(&self) -> bool {
        match self {
            Self::Cron(cron) => cron.has_effect(),
            Self::Mcp { .. } | Self::SendFile { .. } | Self::WebFetch { .. } => true,
            _ => self.runs_program() || self.writes_file(),
        }
    }

    /// What a person needs to see to approve it. Commands, paths and addresses are never shortened.
    pub(crate) fn describe(&self) -> String {
        const PREVIEW: usize = 600;
        let located = |command: &str, folder: &Option<String>| match folder {
            Some(folder) => format!("# in {}\n{command}", Value::from(folder.as_str())),
            None => command.to_owned(),
        };
        // Lines part the fields here, so a field that is one line must look like one.
        let one_line = |text: &str| text.replace('\n', "<U+000A>");
        match self {
            Self::Exec { command, working_dir, .. } => located(command, working_dir),
            Self::Git(git) => located(&git.command_line(), &git.working_dir),
            Self::WriteFile { path, content } | Self::AppendFile { path, content } => {
                format!(
                    "{} {}\n({} bytes)\n{}",
                    self.tool(),
                    one_line(path),
                    content.len(),
                    clip(content, PREVIEW)
                )
            }
            Self::EditFile { path, old_text, new_text } => {
                format!(
                    "edit_file {}\nreplace: {}\nwith: {}",
                    one_line(path),
                    clip(old_text, PREVIEW),
                    clip(new_text, PREVIEW)
                )
            }
            _ => self.arguments().iter().fold(self.tool().to_owned(), |lines, (name, value)| {
                format!("{lines}\n{}: {}", one_line(name), one_line(&argument_text(value)))
            }),
        }
    }
}

/// An argument as rules and people see it: a string bare, anything else as JSON.
pub(crate) fn argument_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}
