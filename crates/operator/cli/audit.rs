//! `operator audit`: the tool calls that were made.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::output::{self, BOLD, DIM, GREEN, Layout, PLAIN, RED, YELLOW, one_line};
use super::time::{local_time, parse_time, utc_time};
use crate::config::{StoreLocation, redact};
use crate::store::{AuditFilter, AuditId, AuditRecord, Store};
use crate::text::reveal;

#[derive(clap::Args)]
pub(super) struct Audit {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Only calls since a time (yesterday, 2026-01-31, 2026-01-31T09:00Z) or within a span (90m, 2d)
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only this sender's calls: an id, or platform:id
    #[arg(long)]
    sender: Option<String>,
    /// Only this conversation's calls: channel, channel:chat or channel:chat:thread
    #[arg(long)]
    conversation: Option<String>,
    /// Only this tool's calls
    #[arg(long)]
    tool: Option<String>,
    /// Only calls with this verdict
    #[arg(long, value_parser = ["allow", "ask", "deny"])]
    verdict: Option<String>,
}

pub(super) async fn run(options: Audit, location: &StoreLocation) -> Result<()> {
    let Some(store) = Store::open_existing(&location.state_dir, location.database.as_ref())? else {
        return Ok(());
    };
    let Audit { json, since, sender, conversation, tool, verdict } = options;
    let filter =
        AuditFilter { since: since.map(Timestamp::as_millisecond), sender, conversation, tool, verdict };
    let mut printer = Printer { as_json: json, layout: Layout::stdout(), has_printed: false };
    let mut after = AuditId::default();
    loop {
        let page = store.audit_page(filter.clone(), after).await?;
        let Some(last) = page.last().and_then(|record| record.id) else { return Ok(()) };
        after = last;
        page.iter().try_for_each(|record| printer.print(record))?;
    }
}

struct Printer {
    as_json: bool,
    layout: Layout,
    has_printed: bool,
}

impl Printer {
    fn print(&mut self, record: &AuditRecord) -> Result<()> {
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
    let style = match verdict.as_str() {
        "allow" => GREEN,
        "ask" => YELLOW,
        _ => RED,
    };
    let verdict = layout.paint(style, &format!("{:7}", one_line(verdict)));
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
