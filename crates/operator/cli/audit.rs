//! `operator audit`: one line for each tool call.

use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::time::parse_time;
use crate::config::redact;
use crate::store::{AuditFilter, AuditId, AuditRecord, Store};
use crate::text::reveal;

#[derive(clap::Args)]
pub(super) struct Audit {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Only calls since a time (2026-01-31, 2026-01-31T09:00Z) or within a span (90m, 2d)
    #[arg(long, value_parser = parse_time)]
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

pub(super) async fn run(options: Audit, state_dir: &Path) -> anyhow::Result<()> {
    let Some(store) = Store::open_existing(state_dir)? else { return Ok(()) };
    let Audit { json, since, sender, conversation, tool, verdict } = options;
    let filter =
        AuditFilter { since: since.map(Timestamp::as_millisecond), sender, conversation, tool, verdict };
    let mut after = AuditId::default();
    loop {
        let page = store.audit_page(filter.clone(), after).await?;
        let Some(last) = page.last().and_then(|record| record.id) else { return Ok(()) };
        after = last;
        let lines: String = page.iter().map(|record| line(record, json) + "\n").collect();
        std::io::stdout().write_all(redact(&lines).as_bytes())?;
    }
}

fn line(record: &AuditRecord, as_json: bool) -> String {
    let AuditRecord {
        at,
        sender,
        conversation,
        tool,
        arguments,
        verdict,
        rule,
        approver,
        profile,
        outcome,
        ..
    } = record;
    let time = format!("{:.3}", Timestamp::from_millisecond(*at).unwrap_or_default());
    if as_json {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        let rule = Some(rule).filter(|rule| !rule.is_empty());
        return json!({
            "time": time, "sender": sender, "conversation": conversation, "tool": tool, "arguments": arguments,
            "verdict": verdict, "rule": rule, "approver": approver, "profile": profile, "outcome": outcome,
        })
        .to_string();
    }
    let approver = approver.clone().unwrap_or_default();
    let fields = [&time, sender, conversation, tool, arguments, verdict, rule, &approver, profile, outcome];
    fields
        .map(|field| if field.is_empty() { "-".into() } else { reveal(field).replace('\n', " ") })
        .join("\t")
}
