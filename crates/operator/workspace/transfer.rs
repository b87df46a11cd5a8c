//! Streaming files between a gateway and a worker, as base64 inside the JSON of a plan or an outcome.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{self, StreamExt};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::outcome::Outcome;
use super::settings::Delegation;

/// How the JSON of [`Outcome::Bytes`] begins and ends.
pub(crate) const FILE_START: &[u8] = br#"{"bytes":""#;
pub(crate) const FILE_END: &[u8] = br#""}"#;
/// A multiple of three, so that only the last chunk's base64 has padding.
const CHUNK_BYTES: usize = 48 << 10;

/// The route for every call that a worker of the first release knows.
pub(super) const DELEGATED: &str = "delegated";

/// A request to a worker.
pub(super) struct Request {
    /// The path that follows `/workspaces/ID/`.
    pub(super) route: &'static str,
    pub(super) body: reqwest::Body,
    pub(super) length: usize,
}

pub(super) fn request(tool: &str, arguments: &impl Serialize, delegation: &Delegation) -> Request {
    // A worker that is too old for undo lacks its route, which tells it apart from one that refuses the call.
    let route = if tool == "undo" { "undo" } else { DELEGATED };
    json_request(route, &json!({"plan": {"tool": tool, "args": arguments}, "delegation": delegation}))
}

pub(super) fn json_request(route: &'static str, body: &Value) -> Request {
    let body = body.to_string();
    Request { route, length: body.len(), body: body.into() }
}

/// A request for the tool `receive`. The file is encoded while it is sent, which saves a copy of it.
pub(super) fn upload(name: &str, bytes: Arc<Vec<u8>>, delegation: &Delegation) -> Request {
    let (delegation, name) = (json!(delegation), json!(name));
    let start =
        format!(r#"{{"delegation":{delegation},"plan":{{"tool":"receive","args":{{"name":{name},"bytes":""#);
    let end = r#""}}}"#;
    let length = start.len() + bytes.len().div_ceil(3) * 4 + end.len();
    let content = stream::iter((0..bytes.len()).step_by(CHUNK_BYTES))
        .map(move |at| BASE64_STANDARD.encode(&bytes[at..bytes.len().min(at + CHUNK_BYTES)]));
    let chunks = stream::iter([start]).chain(content).chain(stream::iter([end.to_owned()]));
    Request { route: DELEGATED, body: reqwest::Body::wrap_stream(chunks.map(io::Result::Ok)), length }
}

/// Decodes what follows [`FILE_START`] into a file that has no name, so that not even a crash leaves it behind.
pub(super) struct IncomingFile {
    file: tokio::fs::File,
    size: u64,
    undecoded: Vec<u8>,
}

impl IncomingFile {
    pub(super) async fn create(folder: PathBuf) -> io::Result<Self> {
        let file = tokio::task::spawn_blocking(|| tempfile::tempfile_in(folder)).await??;
        Ok(Self { file: file.into(), size: 0, undecoded: Vec::new() })
    }

    pub(super) async fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.undecoded.extend_from_slice(chunk);
        // Base64 comes in groups of four, and `FILE_END` is shorter than a group.
        let whole = self.undecoded.len() / 4 * 4;
        let bytes = BASE64_STANDARD.decode(&self.undecoded[..whole]).map_err(io::Error::other)?;
        self.undecoded.drain(..whole);
        self.size += bytes.len() as u64;
        self.file.write_all(&bytes).await
    }

    pub(super) async fn finish(mut self) -> io::Result<Outcome> {
        if self.undecoded != FILE_END {
            return Err(io::Error::other("it is incomplete"));
        }
        self.file.flush().await?;
        self.file.rewind().await?;
        Ok(Outcome::File { file: self.file.into_std().await, size: self.size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_arrives_whole_however_it_is_split() {
        let mut random = fastrand::Rng::with_seed(8);
        for size in [0, 1, 2, 3, CHUNK_BYTES, CHUNK_BYTES + 1] {
            let bytes: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(size).collect();
            let json = serde_json::to_vec(&Outcome::Bytes(bytes.clone())).unwrap();
            let mut incoming = IncomingFile::create(std::env::temp_dir()).await.unwrap();
            for chunk in json.strip_prefix(FILE_START).unwrap().chunks(random.usize(1..size / 8 + 3)) {
                incoming.write(chunk).await.unwrap();
            }
            let Outcome::File { file, size } = incoming.finish().await.unwrap() else { panic!("not a file") };
            let mut saved = Vec::new();
            io::Read::read_to_end(&mut &file, &mut saved).unwrap();
            assert!(saved == bytes && size == bytes.len() as u64, "{size} bytes");
        }
    }
}
