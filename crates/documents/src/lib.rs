//! The text of PDF, DOCX and XLSX files, and images in a size that a model takes.
//!
//! Parsers panic, loop or use up memory on odd files, so none of them runs in the calling process. Each file goes to a
//! child: the same executable, started again, which can only read its input and write its output.
//!
//! An error is a clause that follows the file's name, such as "it is encrypted".

mod child;
mod kind;
mod parent;

use std::fs::File;
use std::time::Duration;

pub use child::run_parser_if_asked;
pub use kind::Kind;
use tokio::sync::Semaphore;

/// The largest file that is parsed.
pub const MAX_FILE_BYTES: u64 = 50 << 20;
/// Five megabytes in base64, the most that every provider takes.
pub const MAX_IMAGE_BYTES: usize = 3_750_000;
const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_MEMORY_BYTES: u64 = 512 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The child's arguments are this flag, the job, and the page of a PDF to start at.
const PARSER_FLAG: &str = "--internal-parse";
/// The child's exit code when one page of a PDF failed. Its standard error then holds the page's number.
const PAGE_FAILED: i32 = 2;

/// The children that may run at once. A request to a model waits for its images, so they do not queue behind documents.
static DOCUMENT_SLOTS: Semaphore = Semaphore::const_new(2);
static IMAGE_SLOTS: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
enum Job {
    Text,
    Measure,
    Scale,
}

impl Job {
    fn argument(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Measure => "measure",
            Self::Scale => "scale",
        }
    }
}

/// The text of a PDF, DOCX or XLSX file. If only some of it can be read, a last line says why.
pub async fn text(file: &File) -> Result<String, String> {
    let (output, ending) = parent::run(Job::Text, file, &DOCUMENT_SLOTS).await;
    let text = String::from_utf8_lossy(&output);
    match ending {
        Ok(()) => Ok(text.into_owned()),
        Err(why) if text.is_empty() => Err(why),
        Err(why) => Ok(format!("{text}\n[truncated: some of the file cannot be read, because {why}]")),
    }
}

/// Checks that a whole image can be decoded, and returns its width and height.
pub async fn measure(file: &File) -> Result<(u32, u32), String> {
    let (output, ending) = parent::run(Job::Measure, file, &IMAGE_SLOTS).await;
    ending?;
    let output = String::from_utf8_lossy(&output);
    let size = output.split_once('x').and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    size.ok_or_else(|| "its size is unknown".into())
}

/// The image unchanged if a model takes it, and otherwise a smaller JPEG of it.
pub async fn scale_to_fit(file: &File) -> Result<Vec<u8>, String> {
    let (output, ending) = parent::run(Job::Scale, file, &IMAGE_SLOTS).await;
    ending.map(|()| output)
}
