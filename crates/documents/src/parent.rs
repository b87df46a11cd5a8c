//! The caller's side of a child. It trusts nothing that the child sends.

use std::fs::File;
use std::io::{self, Seek};
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use crate::{
    Job, MAX_FILE_BYTES, MAX_IMAGE_BYTES, MAX_MEMORY_BYTES, MAX_TEXT_BYTES, PARSER_FLAG, TIME_LIMIT,
};

const MAX_REASON_BYTES: u64 = 400;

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

async fn collect(job: Job, file: &File, output: &mut Vec<u8>) -> io::Result<Result<(), String>> {
    let mut child = start(job, file)?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let max_bytes = if matches!(job, Job::Text) { MAX_TEXT_BYTES } else { MAX_IMAGE_BYTES };
    if stdout.take(max_bytes as u64 + 1).read_to_end(output).await? > max_bytes {
        return Ok(Err(format!("its content is longer than {} MB", max_bytes >> 20)));
    }
    output.shrink_to_fit();
    let mut reason = Vec::new();
    stderr.take(MAX_REASON_BYTES).read_to_end(&mut reason).await?;
    let (reason, status) = (String::from_utf8_lossy(&reason), child.wait().await?);
    Ok(match status.code() {
        Some(0) => Ok(()),
        Some(_) => Err(reason.into_owned()),
        // This is what Rust prints before it aborts.
        None if reason.contains("memory allocation") => Err(format!(
            "it is too large: reading it takes more than {} MB of memory",
            MAX_MEMORY_BYTES >> 20
        )),
        None => Err(format!("it is damaged or too complex (the parser ended with {status})")),
    })
}

fn start(job: Job, mut file: &File) -> io::Result<Child> {
    file.rewind()?;
    // The link in /proc still works after an upgrade has replaced the file.
    let executable =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    Command::new(executable)
        .args([PARSER_FLAG, job.argument()])
        .env_clear()
        .process_group(0)
        .stdin(file.try_clone()?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
}
