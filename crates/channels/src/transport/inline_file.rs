//! Files for platforms that take them as base64 inside JSON.

use std::io::Write;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderStringWriter;
use futures_util::TryStreamExt;

use crate::{Error, Upload};

/// Encodes the file a piece at a time, so that only the result is held whole.
pub(crate) async fn base64_of(file: &Upload<'_>) -> Result<String, Error> {
    let unreadable = |error| Error::Outage(format!("the file could not be read: {error}"));
    let (mut encoder, mut chunks) = (EncoderStringWriter::new(&BASE64_STANDARD), file.chunks());
    while let Some(chunk) = chunks.try_next().await.map_err(unreadable)? {
        encoder.write_all(&chunk).map_err(unreadable)?;
    }
    Ok(encoder.into_inner())
}
