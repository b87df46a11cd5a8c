//! `operator history`: the conversations, or the transcript of one.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::output::{self, BOLD, DIM, GREEN, Layout, PLAIN, RED, YELLOW, one_line};
use super::table::{Column, Table};
use super::time::{local_time, utc_time};
use crate::config::StoreLocation;
use crate::gate::mask_secrets;
use crate::store::{CallDetail, ConversationSummary, EntryKind, Span, Store, TranscriptEntry};
use crate::text::clip;

const PAGE_ROWS: u32 = 200;
/// Fewer, since an entry can have 4 MiB.
const PAGE_ENTRIES: u32 = 8;
const MAX_EXCERPT_BYTES: usize = 200;
/// How many lines of a call's output are shown among the messages. `--json` has all that was kept.
const OUTPUT_LINES: usize = 8;

const COLUMNS: [(&str, Column); 4] = [
    ("CONVERSATION", Column::Key),
    ("LAST ACTIVE", Column::Key),
    ("WITH", Column::Excerpt),
    ("LAST MESSAGE", Column::Excerpt),
];

#[derive(clap::Args)]
pub(super) struct History {
    /// Print this one's transcript: channel:chat or channel:chat:thread, as the list shows it
    conversation: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(options: History, location: &StoreLocation) -> Result<()> {
    let store = Store::open_existing(&location.state_dir, location.database.as_ref())?;
    let missing = |name| format!("there is no conversation {name}; `operator history` lists them");
    match (store, &options.conversation) {
        (Some(store), Some(name)) => {
            let found = store.find_conversation(name.trim().into()).await?.with_context(|| missing(name))?;
            if !print_transcript(&store, &found, options.json).await? {
                output::note(&format!("No message is stored for {}.", found.address));
            }
        }
        (None, Some(name)) => anyhow::bail!(missing(name)),
        (Some(store), None) if print_list(&store, options.json).await? => {}
        (_, None) => output::note("No conversation is stored."),
    }
    Ok(())
}

/// Returns whether there was any.
async fn print_list(store: &Store, as_json: bool) -> Result<bool> {
    let (mut before, mut table) = (None, None);
    loop {
        let page = store.conversation_page(before, PAGE_ROWS).await?;
        let Some(last) = page.last() else { return Ok(before.is_some()) };
        let text = if as_json {
            page.iter().map(|each| output::json_line(&summary_object(each))).collect::<Result<_, _>>()?
        } else {
            let rows: Vec<_> = page.iter().map(summary_row).collect();
            let table = table.get_or_insert_with(|| Table::new(Layout::stdout(), COLUMNS, &rows));
            (if before.is_none() { table.header() } else { String::new() }) + &table.rows(&rows)
        };
        output::print(&text)?;
        before = Some((last.active_at, last.id));
    }
}

fn excerpt(summary: &ConversationSummary) -> Option<String> {
    Some(clip(&mask_secrets(summary.last_words.as_ref()?, false), MAX_EXCERPT_BYTES).into_owned())
}

fn summary_object(summary: &ConversationSummary) -> Value {
    json!({
        "conversation": summary.address.to_string(), "last_active": utc_time(summary.active_at),
        "person": summary.person, "last_message": excerpt(summary),
    })
}

fn summary_row(summary: &ConversationSummary) -> [String; 4] {
    let [person, words] = [summary.person.clone(), excerpt(summary)].map(|text| text.unwrap_or("-".into()));
    [summary.address.to_string(), local_time(summary.active_at), person, words]
}

/// Returns whether there was any entry.
async fn print_transcript(store: &Store, conversation: &ConversationSummary, as_json: bool) -> Result<bool> {
    let (layout, mut after) = (Layout::stdout(), None);
    loop {
        let page = store
            .transcript_page(conversation.id, Span::After(after.unwrap_or(0)), PAGE_ENTRIES, None)
            .await?;
        if page.is_empty() {
            return Ok(after.is_some());
        }
        for mut entry in page {
            // Everything else was masked before it was stored.
            if entry.kind == EntryKind::Words {
                entry.text = mask_secrets(&entry.text, false);
            }
            output::print(&match (as_json, after) {
                (true, _) => output::json_line(&entry_object(&entry))?,
                (false, None) => entry_lines(&entry, layout),
                (false, Some(_)) => format!("\n{}", entry_lines(&entry, layout)),
            })?;
            after = Some(entry.id);
        }
    }
}

fn entry_object(entry: &TranscriptEntry) -> Value {
    let call = entry.call.as_ref().map(|CallDetail { tool, arguments, output, outcome, .. }| {
        json!({"tool": tool, "arguments": arguments, "output": output, "outcome": outcome})
    });
    json!({"time": utc_time(entry.at), "kind": entry.kind, "speaker": entry.speaker, "text": entry.text, "call": call})
}

/// Only a heading begins at the margin, so no message can pass for another's.
fn entry_lines(entry: &TranscriptEntry, layout: Layout) -> String {
    let (style, heading) = match (entry.kind, &entry.speaker, &entry.call) {
        (_, _, Some(call)) => (YELLOW, format!("called {}", call.tool)),
        (EntryKind::Words, Some(speaker), _) => (BOLD, speaker.clone()),
        (EntryKind::Words, None, _) => (GREEN.bold(), "bot".into()),
        (EntryKind::Failure, ..) => (RED, "failure".into()),
        (EntryKind::Request, ..) => (YELLOW, "asked for approval".into()),
        (EntryKind::Notice | EntryKind::Call, ..) => (DIM, "notice".into()),
    };
    let time = layout.paint(DIM, &local_time(entry.at));
    let mut text = layout.beside(&format!("{time}  "), style, &one_line(&heading));
    let mut add = |label, style, words: &str| {
        if !words.trim().is_empty() {
            text += &layout.beside(label, style, words.trim_end());
        }
    };
    add("  ", PLAIN, &entry.text);
    if let Some(call) = &entry.call {
        add("  ", PLAIN, &beginning(&call.arguments));
        add("    ", DIM, &beginning(&call.output));
        add("  → ", DIM, &call.outcome);
    }
    text
}

fn beginning(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    match lines.split_at_checked(OUTPUT_LINES) {
        Some((shown, rest)) if rest.len() > 1 => format!("{}\n… {} more lines", shown.join("\n"), rest.len()),
        _ => text.into(),
    }
}
