//! A process's newest output, in a file of fixed size. The file has no name, so not even a crash leaves it behind.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;

use crate::text::without_colours;

const CAPACITY: u64 = 100_000;
const CHUNK_BYTES: usize = 32 << 10;
const MAX_CHARACTER_BYTES: u64 = 4;

pub(super) struct Log {
    ring: Arc<Mutex<Ring>>,
    has_unread: watch::Sender<bool>,
}

impl Log {
    pub(super) async fn create(folder: PathBuf) -> io::Result<Self> {
        let file = tokio::task::spawn_blocking(|| tempfile::tempfile_in(folder)).await??;
        Ok(Self {
            ring: Arc::new(Mutex::new(Ring::new(file, CAPACITY))),
            has_unread: watch::Sender::new(false),
        })
    }

    /// Returns when the pipe closes. On a full disk the output is lost, and the process goes on.
    pub(super) async fn copy_from(&self, mut pipe: impl AsyncRead + Unpin) {
        loop {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            let Ok(1..) = pipe.read_buf(&mut chunk).await else { return };
            let _ = self.with_ring(move |ring| ring.append(&chunk)).await;
        }
    }

    /// Returns once there is some.
    pub(super) async fn unread_output(&self) {
        let _ = self.has_unread.subscribe().wait_for(|&has_unread| has_unread).await;
    }

    /// The text since the last such read, and how many bytes of it were overwritten meanwhile.
    pub(super) async fn read_new(&self, is_complete: bool) -> io::Result<(String, u64)> {
        self.with_ring(move |ring| ring.read_new(is_complete)).await
    }

    pub(super) async fn last(&self, max_bytes: u64) -> io::Result<String> {
        let bytes = self.with_ring(move |ring| ring.since(ring.written.saturating_sub(max_bytes))).await?;
        Ok(without_colours(&String::from_utf8_lossy(&bytes)).into_owned())
    }

    async fn with_ring<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ring) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (ring, has_unread) = (Arc::clone(&self.ring), self.has_unread.clone());
        tokio::task::spawn_blocking(move || {
            let mut ring = ring.lock().unwrap_or_else(PoisonError::into_inner);
            let result = work(&mut ring);
            has_unread.send_replace(ring.has_unread());
            result
        })
        .await?
    }
}

/// Byte `n` of the output is at `n % capacity` in the file.
struct Ring {
    file: File,
    capacity: u64,
    written: u64,
    read: u64,
}

impl Ring {
    fn new(file: File, capacity: u64) -> Self {
        Self { file, capacity, written: 0, read: 0 }
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let at = self.written % self.capacity;
            let (part, rest) = bytes.split_at(bytes.len().min((self.capacity - at) as usize));
            self.file.write_all_at(part, at)?;
            self.written += part.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    /// What is still kept of the output from `start` on.
    fn since(&self, start: u64) -> io::Result<Vec<u8>> {
        let length = (self.written - start).min(self.capacity);
        let at = (self.written - length) % self.capacity;
        let mut bytes = vec![0; length as usize];
        let (first, second) = bytes.split_at_mut(length.min(self.capacity - at) as usize);
        self.file.read_exact_at(first, at)?;
        self.file.read_exact_at(second, 0)?;
        Ok(bytes)
    }

    /// Half a character does not count, since a read would hold it back.
    fn has_unread(&self) -> bool {
        self.written - self.read >= MAX_CHARACTER_BYTES
            || !self.since(self.read).is_ok_and(|bytes| unfinished_bytes(&bytes) == bytes.len())
    }

    fn read_new(&mut self, is_complete: bool) -> io::Result<(String, u64)> {
        let bytes = self.since(self.read)?;
        let skipped = self.written - self.read - bytes.len() as u64;
        // Half a character waits for its other half.
        let held = if is_complete { 0 } else { unfinished_bytes(&bytes) };
        self.read = self.written - held as u64;
        Ok((without_colours(&String::from_utf8_lossy(&bytes[..bytes.len() - held])).into_owned(), skipped))
    }
}

/// The length of the character at the end of `bytes`, if more of it is still to come.
fn unfinished_bytes(bytes: &[u8]) -> usize {
    let end = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(end).is_err_and(|error| error.error_len().is_none()) { end.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_read_once_or_counted_as_skipped() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut ring = Ring::new(tempfile::tempfile().unwrap(), 50);
        for _ in 0..300 {
            let parts: Vec<String> = (0..random.usize(..4))
                .map(|_| (0..random.usize(..70)).map(|_| random.alphabetic()).collect())
                .collect();
            parts.iter().for_each(|part| ring.append(part.as_bytes()).unwrap());
            let written = parts.concat();
            let skipped = written.len().saturating_sub(50);
            assert_eq!(ring.read_new(false).unwrap(), (written[skipped..].to_owned(), skipped as u64));
            assert!(ring.file.metadata().unwrap().len() <= 50);
        }
    }

    #[test]
    fn a_character_is_never_split_between_reads() {
        let (mut ring, text) = (Ring::new(tempfile::tempfile().unwrap(), 7), "aé€😀z😀");
        let read = text.bytes().map(|byte| {
            ring.append(&[byte]).unwrap();
            ring.read_new(false).unwrap().0
        });
        assert_eq!(read.collect::<String>(), text);
    }
}
