//! A call as JSON, as a line of tab-separated fields, or laid out for a terminal.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::cli::output::{self, BOLD, DIM, Layout, PLAIN, one_line, verdict_style};
use crate::cli::time::{local_time, utc_time};
use crate::config::redact;
use crate::store::AuditRecord;
use crate::text::{clip, reveal};

/// Of an argument's name, by which each line of its value is indented.
const MAX_NAME_BYTES: usize = 40;

pub(super) struct Printer {
    as_json: bool,
    layout: Layout,
    pub(super) has_printed: bool,
}

impl Printer {
    pub(super) fn new(as_json: bool) -> Self {
        Self { as_json, layout: Layout::stdout(), has_printed: false }
    }

    pub(super) fn print(&mut self, record: &AuditRecord) -> Result<()> {
        let is_first = !std::mem::replace(&mut self.has_printed, true);
        let text = match self.layout.width {
            _ if self.as_json => output::json_line(&object(record))?,
            None => tab_separated(record),
            Some(_) if is_first => header(self.layout) + &entry(record, self.layout),
            Some(_) => entry(record, self.layout),
        };
        Ok(output::print(&text)?)
    }
}

fn object(record: &AuditRecord) -> Value {
    let AuditRecord { at, sender, conversation, tool, verdict, approver, profile, outcome, .. } = record;
    let arguments: Value = serde_json::from_str(&record.arguments).unwrap_or_default();
    let rule = Some(&record.rule).filter(|rule| !rule.is_empty());
    json!({
        "time": utc_time(*at), "sender": sender, "conversation": conversation, "tool": tool, "arguments": arguments,
        "verdict": verdict, "rule": rule, "approver": approver, "profile": profile, "outcome": outcome,
    })
}

fn tab_separated(record: &AuditRecord) -> String {
    let AuditRecord { sender, conversation, tool, arguments, verdict, rule, profile, outcome, .. } = record;
    let (time, approver) = (utc_time(record.at), record.approver.clone().unwrap_or_default());
    let fields = [&time, sender, conversation, tool, arguments, verdict, rule, &approver, profile, outcome];
    let shown = |field: &String| {
        if field.is_empty() { "-".into() } else { reveal(&redact(field)).replace('\n', " ") }
    };
    fields.map(shown).join("\t") + "\n"
}

fn header(layout: Layout) -> String {
    layout.item(BOLD, &format!("{:19}  {:7}  {:11}  SENDER", "TIME", "VERDICT", "TOOL"))
}

/// Ten columns do not fit a terminal, so the arguments and the outcome get lines of their own.
fn entry(record: &AuditRecord, layout: Layout) -> String {
    let AuditRecord { sender, conversation, tool, verdict, rule, profile, outcome, .. } = record;
    let verdict = layout.paint(verdict_style(verdict), &format!("{:7}", one_line(verdict)));
    let label = format!("{}  {verdict}  ", local_time(record.at));
    let mut text = layout.beside(&label, PLAIN, &one_line(&format!("{tool:11}  {sender}")));

    let arguments: Map<String, Value> = serde_json::from_str(&record.arguments)
        .unwrap_or_else(|_| Map::from_iter([("arguments".into(), record.arguments.as_str().into())]));
    for (name, value) in arguments {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        let label = format!("    {}: ", clip(&one_line(&name), MAX_NAME_BYTES));
        // Unlike prose, a command must show every character as it is.
        text += &layout.beside(&label, PLAIN, &reveal(&redact(&value)));
    }

    let approver = record.approver.as_deref().unwrap_or_default();
    let facts = [
        ("", outcome.as_str()),
        ("rule ", rule),
        ("approved by ", approver),
        ("profile ", profile),
        ("in ", conversation),
    ];
    let facts: Vec<_> = facts
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}{value}"))
        .collect();
    text + &layout.beside("  → ", DIM, &one_line(&facts.join("; ")))
}
