//! Speech to text, through OpenAI's `/audio/transcriptions` route.

use bytes::Bytes;
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::{Fault, FaultKind, http};
use crate::client;
use crate::config::ModelEntry;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// What is said in `audio`, on one line. Servers go by the file's `extension`, so it must fit the content.
pub(crate) async fn transcribe(entry: &ModelEntry, audio: Bytes, extension: &str) -> Result<String, Fault> {
    let length = audio.len() as u64;
    let file = Part::stream_with_length(audio, length).file_name(format!("audio.{extension}"));
    let form =
        Form::new().text("model", entry.model.clone()).text("response_format", "json").part("file", file);
    let response = http::post_form(entry, "/audio/transcriptions", form).await?;
    let (body, _) = http::in_time(entry, client::read_capped(response, MAX_REPLY_BYTES)).await?;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    match reply["text"].as_str() {
        Some(text) => Ok(text.split_whitespace().collect::<Vec<_>>().join(" ")),
        // whisper.cpp reports audio that it cannot read with status 200.
        None if !reply["error"].is_null() => Err(Fault::reported(None, None, &reply.to_string())),
        None => Err(Fault::new(FaultKind::Rejected, "its reply is not a transcript".into())),
    }
}

/// Tries an entry for `doctor` and `onboard`, with a second of silence.
pub(crate) async fn check_transcription(entry: &ModelEntry) -> Result<(), Fault> {
    const SAMPLE_RATE: u32 = 16_000;
    const DATA_BYTES: u32 = 2 * SAMPLE_RATE;
    let wav: [&[u8]; 10] = [
        b"RIFF",
        &(36 + DATA_BYTES).to_le_bytes(),
        b"WAVEfmt \x10\0\0\0",
        b"\x01\0\x01\0", // PCM, one channel
        &SAMPLE_RATE.to_le_bytes(),
        &DATA_BYTES.to_le_bytes(),
        b"\x02\0\x10\0", // two bytes and 16 bits in a sample
        b"data",
        &DATA_BYTES.to_le_bytes(),
        &vec![0; DATA_BYTES as usize],
    ];
    let wav = wav.concat();
    transcribe(entry, wav.into(), "wav").await.map(drop)
}
