//! Large bodies wait in files, so a slow peer holds no memory. They take a share of the budget only while
//! the program itself works on them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::Path;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use crate::budget::{self, Reservation};

/// A body up to this size stays in memory and waits for nothing.
pub(crate) const SMALL_BYTES: usize = 48 << 10;
/// How many copies of a request exist at once while it is parsed, judged, audited and carried out.
const COPIES: usize = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);
/// A multiple of three, so that the chunks of a file can be put in base64 one by one.
const CHUNK_BYTES: u64 = 96 << 10;

/// Bounds the disk space and the descriptors that large request bodies take.
static TEMPORARY_FILES: Semaphore = Semaphore::const_new(64);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the body is over {} MB", .max_bytes >> 20)]
    TooLarge { max_bytes: usize },
    #[error("the body stopped arriving, or took over {} s", LONGEST_TRANSFER.as_secs())]
    TooSlow,
    #[error("the body is incomplete")]
    Incomplete,
    #[error("a large body cannot be kept in the state folder: {0}")]
    Disk(#[from] io::Error),
}

impl BodyError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Incomplete => StatusCode::BAD_REQUEST,
            Self::Disk(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Receives a whole body and returns what `parse` makes of it. Keep the reservation as long as that lives.
pub(crate) async fn receive<T: Send + 'static>(
    body: Body,
    max_bytes: usize,
    folder: &Path,
    parse: fn(&[u8]) -> T,
) -> Result<(T, Reservation), BodyError> {
    let mut incoming = Incoming::new(body, max_bytes)?;
    let mut start = Vec::new();
    while start.len() <= SMALL_BYTES {
        match incoming.next().await? {
            Some(chunk) => start.extend_from_slice(&chunk),
            None => return Ok((parse(&start), budget::reserve(start.len() * COPIES).await)),
        }
    }
    let _slot = TEMPORARY_FILES.acquire().await;
    let folder = folder.to_owned();
    let mut file = tokio::fs::File::from_std(blocking(move || tempfile::tempfile_in(folder)).await?);
    file.write_all(&start).await?;
    drop(start);
    while let Some(chunk) = incoming.next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let mut file = file.into_std().await;
    let reservation = budget::reserve(incoming.length * COPIES).await;
    let mut bytes = Vec::with_capacity(incoming.length);
    let parsed = blocking(move || {
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok((parse(&bytes), reservation))
    });
    Ok(parsed.await?)
}

/// A request's body under the limits on its size and its pace.
struct Incoming {
    chunks: BodyDataStream,
    length: usize,
    max_bytes: usize,
    deadline: Instant,
}

impl Incoming {
    fn new(body: Body, max_bytes: usize) -> Result<Self, BodyError> {
        if body.size_hint().lower() > max_bytes as u64 {
            return Err(BodyError::TooLarge { max_bytes });
        }
        let deadline = Instant::now() + LONGEST_TRANSFER;
        Ok(Self { chunks: body.into_data_stream(), length: 0, max_bytes, deadline })
    }

    async fn next(&mut self) -> Result<Option<Bytes>, BodyError> {
        let deadline = self.deadline.min(Instant::now() + LONGEST_PAUSE);
        let chunk = timeout_at(deadline, self.chunks.next()).await.map_err(|_| BodyError::TooSlow)?;
        let chunk = chunk.transpose().map_err(|_| BodyError::Incomplete)?;
        self.length += chunk.as_ref().map_or(0, Bytes::len);
        if self.length > self.max_bytes {
            return Err(BodyError::TooLarge { max_bytes: self.max_bytes });
        }
        Ok(chunk)
    }
}

/// Writes a large answer to a temporary file in `folder`, and returns its length and a body that streams it.
/// This blocks.
pub(crate) fn json_from_disk(answer: &impl Serialize, folder: &Path) -> io::Result<(u64, Body)> {
    let mut writer = BufWriter::new(tempfile::tempfile_in(folder)?);
    serde_json::to_writer(&mut writer, answer)?;
    let mut file = writer.into_inner()?;
    let length = file.stream_position()?;
    file.rewind()?;
    Ok((length, Body::from_stream(chunks(file.take(length)))))
}

/// Reads the file as the peer takes it.
pub(crate) fn chunks(file: io::Take<File>) -> impl Stream<Item = io::Result<Vec<u8>>> {
    stream::try_unfold(file, |mut file| {
        let mut chunk = Vec::with_capacity(file.limit().min(CHUNK_BYTES) as usize);
        blocking(move || {
            let length = file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            Ok((length > 0).then_some((chunk, file)))
        })
    })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    spawn_blocking(work).await?
}
