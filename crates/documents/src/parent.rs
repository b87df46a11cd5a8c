//! The caller's side of a child. It trusts nothing that the child sends.

use std::fs::File;
use std::io::{self, Seek};
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use crate::{
    Job, MAX_FILE_BYTES, MAX_IMAGE_BYTES, MAX_MEMORY_BYTES, MAX_TEXT_BYTES, PAGE_FAILED, PARSER_FLAG,
    TIME_LIMIT,
};

const MAX_REASON_BYTES: u64 = 400;
/// Each page that fails costs a new child, which loads the whole file again.
const MAX_FAILED_PAGES: usize = 20;

/// How one child ended.
enum Ending {
    Done,
    Failed(String),
    FailedAtPage(u32),
}

/// Returns what the child wrote, and whether it finished. Dropping the future kills the child.
pub(crate) async fn run(job: Job, file: &File, slots: &Semaphore) -> (Vec<u8>, Result<(), String>) {
    let mut output = Vec::new();
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    if size > MAX_FILE_BYTES {
        let why = format!("it is too large: {size} bytes, and the limit is {} MB", MAX_FILE_BYTES >> 20);
        return (output, Err(why));
    }
    let _slot = slots.acquire().await;
    let ending = match tokio::time::timeout(TIME_LIMIT, collect(job, file, &mut output)).await {
        Ok(Ok(ending)) => ending,
        Ok(Err(error)) => Err(format!("the parser could not run ({error})")),
        Err(_) => Err(format!("it takes more than {} s to read", TIME_LIMIT.as_secs())),
    };
    (output, ending)
}

/// A child cannot go on after a panic, so a new one starts after each page of a PDF that failed.
async fn collect(job: Job, file: &File, output: &mut Vec<u8>) -> io::Result<Result<(), String>> {
    let (mut first_page, mut failed_pages) = (1, Vec::new());
    let mut last_reason = loop {
        match run_child(job, first_page, file, output).await? {
            Ending::Done => break None,
            Ending::Failed(why) => break Some(why),
            Ending::FailedAtPage(page) => {
                failed_pages.push(page.to_string());
                first_page = page.saturating_add(1);
            }
        }
        if failed_pages.len() == MAX_FAILED_PAGES {
            break Some("no later page was tried".into());
        }
    };
    if !failed_pages.is_empty() {
        let pages =
            format!("page{} {}", if failed_pages.len() > 1 { "s" } else { "" }, failed_pages.join(", "));
        let later = last_reason.map(|why| format!(", and {why}")).unwrap_or_default();
        last_reason =
            Some(format!("it is damaged or uses a feature that is not supported on {pages}{later}"));
    }
    Ok(last_reason.map_or(Ok(()), Err))
}

async fn run_child(job: Job, first_page: u32, file: &File, output: &mut Vec<u8>) -> io::Result<Ending> {
    let mut child = start(job, first_page, file)?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let max_bytes = if matches!(job, Job::Text) { MAX_TEXT_BYTES } else { MAX_IMAGE_BYTES };
    let room = max_bytes - output.len();
    if stdout.take(room as u64 + 1).read_to_end(output).await? > room {
        return Ok(Ending::Failed(format!("its content is longer than {} MB", max_bytes >> 20)));
    }
    output.shrink_to_fit();
    let mut reason = Vec::new();
    stderr.take(MAX_REASON_BYTES).read_to_end(&mut reason).await?;
    let (reason, status) = (String::from_utf8_lossy(&reason), child.wait().await?);
    Ok(match status.code() {
        Some(0) => Ending::Done,
        Some(PAGE_FAILED) if let Ok(page) = reason.parse::<u32>() => Ending::FailedAtPage(page),
        Some(_) => Ending::Failed(reason.into_owned()),
        // This is what Rust prints before it aborts.
        None if reason.contains("memory allocation") => Ending::Failed(format!(
            "it is too large: reading it takes more than {} MB of memory",
            MAX_MEMORY_BYTES >> 20
        )),
        None => Ending::Failed(format!("it is damaged or too complex (the parser ended with {status})")),
    })
}

fn start(job: Job, first_page: u32, mut file: &File) -> io::Result<Child> {
    file.rewind()?;
    // The link in /proc still works after an upgrade has replaced the file.
    let executable =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    Command::new(executable)
        .args([PARSER_FLAG, job.argument(), &first_page.to_string()])
        .env_clear()
        .process_group(0)
        .stdin(file.try_clone()?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}
