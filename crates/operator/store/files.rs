//! Files on their way to a chat. They are written and read in chunks, so none is ever in memory whole.

use std::fs::File;

use futures_util::{Stream, stream};
use tokio::io::AsyncReadExt;

use super::sql::{Db, params};
use super::{Result, Store, StoreError, StoredFile, now};
use crate::text::random_id;

const CHUNK_BYTES: u64 = 512 << 10;
/// The space that a file must leave free for messages.
const RESERVED_BYTES: u64 = 16 << 20;

impl Store {
    /// Copies the first `size` bytes of `file`. A failure leaves the store as it was.
    pub(crate) async fn keep_file(&self, file: File, size: u64) -> Result<StoredFile> {
        // One at a time, so that the check of the free space holds.
        let _copying = self.shared.copying.lock().await;
        if !self.is_shared() {
            let disk = rustix::fs::statvfs(&self.shared.location.state_dir).map_err(StoreError::new)?;
            if disk.f_bavail.saturating_mul(disk.f_frsize) < size + RESERVED_BYTES.min(4 * size) {
                return Err(StoreError::new(format!("its disk has no room for a file of {size} bytes")));
            }
        }
        let key = random_id(20);
        let copied = self.copy_chunks(&key, tokio::fs::File::from_std(file).take(size)).await;
        if copied.is_err() {
            let key = key.clone();
            let _ = self.write(move |db| remove(db, &key)).await;
        }
        Ok(StoredFile { key, size: copied? })
    }

    async fn copy_chunks(&self, key: &str, mut file: impl AsyncReadExt + Unpin) -> Result<u64> {
        let mut size = 0;
        loop {
            let (key, mut chunk) = (key.to_owned(), Vec::new());
            let length =
                (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk).await.map_err(StoreError::new)?;
            if length == 0 {
                return Ok(size);
            }
            self.write(move |db| put_chunk(db, &key, size, &chunk)).await?;
            size += length as u64;
        }
    }

    pub(crate) fn read_file(&self, file: &StoredFile) -> impl Stream<Item = Result<Vec<u8>>> + use<> {
        let (store, key) = (self.clone(), file.key.clone());
        stream::try_unfold(0, move |position: i64| {
            let (store, key) = (store.clone(), key.clone());
            async move {
                let sql = "SELECT bytes FROM file_chunks WHERE key = ? AND position = ?";
                let chunk =
                    store.read(move |db| db.first(sql, params![key, position], |row| row.get(0))).await?;
                let chunk = chunk.filter(|chunk: &Vec<u8>| !chunk.is_empty());
                Ok(chunk
                    .map(|chunk| (position + chunk.len() as i64, chunk))
                    .map(|(next, chunk)| (chunk, next)))
            }
        })
    }
}

/// `position` is the chunk's offset in the file.
pub(super) fn put_chunk(db: &Db, key: &str, position: u64, bytes: &[u8]) -> Result<()> {
    let sql = "INSERT INTO file_chunks VALUES (?, ?, ?, ?)";
    db.run(sql, params![key, position.cast_signed(), now(), bytes]).map(drop)
}

pub(super) fn find(db: &Db, key: &str) -> Result<StoredFile> {
    let size: i64 =
        db.scalar("SELECT coalesce(sum(length(bytes)), 0) FROM file_chunks WHERE key = ?", params![key])?;
    Ok(StoredFile { key: key.into(), size: size.unsigned_abs() })
}

pub(super) fn remove(db: &Db, key: &str) -> Result<()> {
    db.run("DELETE FROM file_chunks WHERE key = ?", params![key]).map(drop)
}
