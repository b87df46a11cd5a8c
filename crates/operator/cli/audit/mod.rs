//! `operator audit`: the tool calls that were made.

mod printer;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use self::printer::Printer;
use super::output;
use super::time::parse_time;
use crate::config::StoreLocation;
use crate::store::{AuditFilter, AuditId, AuditRow, Store};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How many earlier calls `--follow` begins with, as `tail -f` does.
const CALLS_BEFORE_FOLLOWING: u32 = 10;

#[derive(clap::Args)]
pub(super) struct Audit {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Only the last so many calls
    #[arg(short = 'n', value_name = "COUNT")]
    last: Option<u32>,
    /// Keep printing calls as they are made or end, after the last 10
    #[arg(short, long)]
    follow: bool,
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
    let Audit { json, last, follow, since, sender, conversation, tool, verdict } = options;
    let filter =
        AuditFilter { since: since.map(Timestamp::as_millisecond), sender, conversation, tool, verdict };
    let last = last.or((follow && since.is_none()).then_some(CALLS_BEFORE_FOLLOWING));
    let open_store = || Store::open_existing(&location.state_dir, location.database.as_ref());
    let mut reader =
        Reader { filter, printer: Printer::new(json), after: AuditId::default(), open: BTreeMap::new() };
    let mut store = open_store()?;
    if let Some(store) = &store {
        if let Some(count) = last {
            reader.after = store.audit_id_before_last(reader.filter.clone(), count).await?;
        }
        reader.print_new(store).await?;
    }
    if !reader.printer.has_printed {
        output::note(if follow { "Waiting for tool calls." } else { "No tool call was found." });
    }
    if !follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        match &store {
            Some(store) => {
                reader.print_changed(store).await?;
                reader.print_new(store).await?;
            }
            None => store = open_store()?,
        }
    }
}

struct Reader {
    filter: AuditFilter,
    printer: Printer,
    /// The rows up to this one have been looked at.
    after: AuditId,
    /// The outcome that was printed for each call that has no result yet.
    open: BTreeMap<AuditId, String>,
}

impl Reader {
    async fn print_new(&mut self, store: &Store) -> Result<()> {
        let newest = store.audit_id_before_last(AuditFilter::default(), 0).await?;
        while self.after < newest {
            let page = store.audit_page(self.filter.clone(), self.after).await?;
            self.after = page.last().map_or(newest, |row| row.id);
            page.into_iter().try_for_each(|row| self.print(row))?;
        }
        Ok(())
    }

    async fn print_changed(&mut self, store: &Store) -> Result<()> {
        for (id, printed) in std::mem::take(&mut self.open) {
            match store.audit_row(id).await? {
                Some(row) if row.record.outcome != printed => self.print(row)?,
                Some(row) if row.is_open => drop(self.open.insert(id, printed)),
                _ => {}
            }
        }
        Ok(())
    }

    fn print(&mut self, row: AuditRow) -> Result<()> {
        self.printer.print(&row.record)?;
        if row.is_open {
            self.open.insert(row.id, row.record.outcome);
        }
        Ok(())
    }
}
