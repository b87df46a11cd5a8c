//! The child. It reads a file from standard input, and writes the result to standard output or a reason to standard error.

mod confine;
mod docx;
mod images;
mod pdf;
mod pdf_form;
mod xlsx;

use std::io::{self, Cursor, Read, Write};

use anyhow::{Context, Result, anyhow, bail};
use zip::ZipArchive;

use crate::kind::{COMPOUND_FILE, pdf_in};
use crate::{Job, MAX_FILE_BYTES, PAGE_FAILED, PARSER_FLAG};

const DAMAGED: &str = "it is damaged";

/// Call this first in `main`, before any thread starts. In an ordinary start it returns at once.
pub fn run_parser_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|flag| flag != PARSER_FLAG) {
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        let detail = panic.payload_as_str().unwrap_or_default();
        fail(&anyhow!("it is damaged, or uses a feature that is not supported: {detail}"))
    }));
    let asked = arguments.next().unwrap_or_default();
    let job = [Job::Text, Job::Measure, Job::Scale].into_iter().find(|job| asked == job.argument());
    let first_page: u32 = arguments.next().and_then(|page| page.to_str()?.parse().ok()).unwrap_or(1);
    match job.context("the parser does not know this job").and_then(|job| run(job, first_page)) {
        Ok(()) => std::process::exit(0),
        Err(error) => fail(&error),
    }
}

fn fail(error: &anyhow::Error) -> ! {
    if let Some(page) = pdf::page_being_read() {
        _ = write!(io::stderr(), "{page}");
        std::process::exit(PAGE_FAILED);
    }
    // Libraries repeat themselves further down the chain.
    let reasons: Vec<_> = error.chain().take(2).map(ToString::to_string).collect();
    _ = io::stderr().write_all(reasons.join(": ").as_bytes());
    std::process::exit(1)
}

fn run(job: Job, first_page: u32) -> Result<()> {
    confine::this_process().context("the parser cannot be confined on this host")?;
    let mut bytes = Vec::new();
    io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let mut output = io::stdout().lock();
    match (job, pdf_in(&bytes)) {
        (Job::Text, Some(pdf)) => pdf::write_text(pdf, first_page, &mut output)?,
        (Job::Text, None) => output.write_all(office_text(&bytes)?.as_bytes())?,
        (Job::Measure, _) => {
            let image = images::decode(&bytes)?;
            write!(output, "{}x{}", image.width(), image.height())?;
        }
        (Job::Scale, _) => output.write_all(&images::scale_to_fit(bytes)?)?,
    }
    Ok(output.flush()?)
}

fn office_text(bytes: &[u8]) -> Result<String> {
    if bytes.starts_with(COMPOUND_FILE) {
        bail!(
            "it is encrypted with a password, or in an old binary Office format; \
             ask for a DOCX, XLSX or PDF without a password"
        );
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes)).context(DAMAGED)?;
    if archive.index_for_name("xl/workbook.xml").is_some() {
        xlsx::text(bytes).context(DAMAGED)
    } else if docx::is_in(&archive) {
        docx::text(&mut archive).context(DAMAGED)
    } else {
        bail!("it is a binary ZIP archive, and no DOCX or XLSX document; use exec to unpack it")
    }
}
