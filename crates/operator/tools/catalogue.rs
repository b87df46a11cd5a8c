//! The built-in tools as a model sees them, and how its calls become plans.

use std::sync::{Arc, LazyLock};

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::Plan;
use super::conversion::convert_quoted;
use crate::text::clip;

/// A tool on offer.
pub(crate) struct Spec {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON Schema of type `object`.
    pub(crate) parameters: Box<RawValue>,
}

/// Name, description and parameters. A parameter is its name, `#` for a number and `?` if it is optional.
/// Every word here is sent with every request.
const TOOLS: &[(&str, &str, &[&str])] = &[
    (
        "exec",
        "Run a bash command in the workspace. No stdin or terminal; background processes end with it. \
         timeout is in seconds.",
        &["command", "working_dir?", "timeout#?"],
    ),
    (
        "read_file",
        "Read a text file. offset is the first line (from 1), limit the number of lines.",
        &["path", "offset#?", "limit#?"],
    ),
    ("list_dir", "List a folder.", &["path"]),
    (
        "grep",
        "Search files for a regex. include is a glob for file names.",
        &["pattern", "path?", "include?"],
    ),
    ("write_file", "Create or replace a file, making its folders.", &["path", "content"]),
    ("append_file", "Add to the end of a file.", &["path", "content"]),
    ("edit_file", "Replace old_text, which must occur exactly once.", &["path", "old_text", "new_text"]),
    ("send_file", "Send a workspace file to the chat.", &["path"]),
    ("web_fetch", "Fetch a web page as text.", &["url"]),
    (
        "cron",
        "Schedule a message to yourself in this chat. action is add, list or remove (with job_id). add takes \
         message and one of at_seconds (from now), every_seconds (60 or more), cron_expr (5 fields, local time).",
        &["action", "message?", "at_seconds#?", "every_seconds#?", "cron_expr?", "job_id#?"],
    ),
    (
        "git",
        "Run git with stored credentials, for private repositories. operation is one of add blame branch checkout \
         clone commit diff fetch log pull push show stash status. clone takes a URL and fills repos/NAME.",
        &["operation", "args?", "working_dir?"],
    ),
];

fn bare(parameter: &str) -> &str {
    parameter.trim_end_matches(['#', '?'])
}

/// Each built-in tool's name, with those of its parameters.
pub(crate) fn signatures() -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    TOOLS.iter().map(|&(name, _, parameters)| (name, parameters.iter().copied().map(bare)))
}

pub(crate) fn built_in() -> &'static [Arc<Spec>] {
    static SPECS: LazyLock<Vec<Arc<Spec>>> = LazyLock::new(|| {
        let specs = TOOLS.iter().filter_map(|&(name, description, parameters)| {
            let kind = |parameter: &str| if parameter.contains('#') { "integer" } else { "string" };
            let properties: Map<_, _> =
                parameters.iter().map(|p| (bare(p).into(), json!({"type": kind(p)}))).collect();
            let required: Vec<_> = parameters.iter().filter(|p| !p.ends_with('?')).map(|p| bare(p)).collect();
            let schema = json!({"type": "object", "properties": properties, "required": required});
            let parameters = to_raw_value(&schema).ok()?;
            Some(Arc::new(Spec { name: name.into(), description: description.into(), parameters }))
        });
        specs.collect()
    });
    &SPECS
}

/// The error tells the model how to call it rightly.
pub(crate) fn plan(name: &str, arguments: &str, offered: &[Arc<Spec>]) -> Result<Plan, String> {
    let Some(spec) = offered.iter().find(|spec| spec.name == name) else {
        let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
        return Err(format!("unknown tool {name:?}. The tools are: {}", names.join(", ")));
    };
    let mut given: Map<String, Value> = match arguments.trim() {
        "" => Map::new(),
        text => serde_json::from_str(text)
            .map_err(|error| format!("the arguments of {name} are not a valid JSON object: {error}"))?,
    };
    let Some((_, _, parameters)) = TOOLS.iter().find(|tool| tool.0 == name) else {
        convert_quoted(&mut given, &spec.parameters);
        return Ok(Plan::Mcp { name: name.into(), arguments: given });
    };
    let names: Vec<_> = parameters.iter().copied().map(bare).collect();
    if let Some(unknown) = given.keys().find(|key| !names.contains(&key.as_str())) {
        let (unknown, names) = (clip(unknown, 100), names.join(", "));
        return Err(format!("unknown argument {unknown:?} for {name}. Its arguments are: {names}"));
    }
    let mut known = Map::new();
    for parameter in *parameters {
        let key = bare(parameter);
        // Models fill optional parameters with null or an empty string, and quote numbers.
        let value =
            given.remove(key).filter(|value| !(value.is_null() || parameter.ends_with('?') && value == ""));
        let Some(value) = value else { continue };
        let value = match (parameter.contains('#'), value) {
            (true, value) => {
                whole_number(&value).ok_or(format!("{key} of {name} must be a number, 0 or more"))?.into()
            }
            (false, Value::String(text)) => Value::String(text),
            (false, _) => return Err(format!("{key} of {name} must be a string")),
        };
        known.insert(key.into(), value);
    }
    serde_json::from_value(json!({"tool": name, "args": known}))
        .map_err(|error| format!("invalid arguments for {name}: {error}"))
}

fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0).then_some(number.ceil() as u64)
}
