//! The ways to show a call to the person who has to approve it.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::text::clip;

const PREVIEW_BYTES: usize = 600;

/// The tool's name, and then a line for each argument.
pub(super) fn arguments(tool: &str, arguments: &Map<String, Value>) -> String {
    arguments.iter().fold(tool.to_owned(), |lines, (name, value)| {
        format!("{lines}\n{}: {}", one_line(name), one_line(&argument_text(value)))
    })
}

/// An argument as rules and people see it: a string without quotes, and anything else as JSON.
pub(crate) fn argument_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

pub(super) fn command(command: &str, working_dir: Option<&str>) -> String {
    match working_dir {
        Some(folder) => format!("# in {}\n{command}", Value::from(folder)),
        None => command.to_owned(),
    }
}

pub(super) fn new_content(tool: &str, path: &str, content: &str) -> String {
    format!("{tool} {}\n({} bytes)\n{}", one_line(path), content.len(), preview(content))
}

pub(super) fn preview(content: &str) -> Cow<'_, str> {
    clip(content, PREVIEW_BYTES)
}

/// Each field has a line of its own, so a line break inside one could fake another field.
pub(super) fn one_line(text: &str) -> String {
    text.replace('\n', "<U+000A>")
}
