//! `operator cron`: the scheduled jobs of all conversations.

use anyhow::ensure;

use super::output::{self, Layout, PLAIN};
use crate::config::StoreLocation;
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
    let store = Store::open_existing(&location.state_dir, location.database.as_ref())?;
    match command {
        CronCommand::List => {
            let jobs = if let Some(store) = store { store.jobs(None).await? } else { Vec::new() };
            if jobs.is_empty() {
                output::note("No job is scheduled.");
            }
            for job in jobs {
                let what = describe_job(&job, &location.timezone);
                let line = format!("{what} (in {}, by {})", job.address, job.creator.key());
                output::print(&Layout::stdout().item(PLAIN, &line))?;
            }
        }
        CronCommand::Remove { job_id } => {
            let removed = if let Some(store) = store { store.remove_job(job_id, None).await? } else { false };
            ensure!(removed, "there is no job {job_id}; `operator cron list` shows them");
            output::note_for_scripts_too(&format!("Removed job {job_id}."))?;
        }
    }
    Ok(())
}
