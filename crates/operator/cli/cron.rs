//! `operator cron`: the scheduled jobs of all conversations.

use std::io::Write;

use anyhow::ensure;

use crate::config::{StoreLocation, redact};
use crate::store::{JobId, Store};
use crate::tools::describe_job;

#[derive(clap::Subcommand)]
pub(super) enum CronCommand {
    /// Show every job
    List,
    /// End a job
    Remove {
        /// The number that `operator cron list` shows
        job_id: JobId,
    },
}

pub(super) async fn run(command: CronCommand, location: &StoreLocation) -> anyhow::Result<()> {
    let store = Store::open_existing(&location.state_dir)?;
    match (command, store) {
        (CronCommand::List, None) => {}
        (CronCommand::List, Some(store)) => {
            for job in store.jobs(None).await? {
                let what = describe_job(&job, &location.timezone);
                writeln!(
                    std::io::stdout(),
                    "{} (in {}, by {})",
                    redact(&what),
                    job.address,
                    job.creator.key()
                )?;
            }
        }
        (CronCommand::Remove { job_id }, store) => {
            let removed = if let Some(store) = store { store.remove_job(job_id, None).await? } else { false };
            ensure!(removed, "there is no job {job_id}; `operator cron list` shows them");
            writeln!(std::io::stdout(), "Removed job {job_id}.")?;
        }
    }
    Ok(())
}
