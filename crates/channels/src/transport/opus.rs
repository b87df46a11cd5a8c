//! Recognising Opus in an Ogg file, which is what platforms take as a voice note.

use std::time::Duration;

use futures_util::TryStreamExt;

use crate::Upload;

/// The first packet follows a page header with one segment.
const FIRST_PACKET: usize = 28;
const LONGEST_PAGE: usize = 65_307;
const SAMPLES_PER_MILLISECOND: u64 = 48;

/// How long the file plays. None if it is anything else, such as Vorbis, or is over `max_bytes`.
pub(crate) async fn duration(file: &Upload<'_>, max_bytes: u64) -> Option<Duration> {
    if file.size() > max_bytes || !matches!(file.extension().as_str(), "ogg" | "oga" | "opus") {
        return None;
    }
    let mut chunks = file.chunks();
    let mut tail = chunks.try_next().await.ok()??;
    if !tail.starts_with(b"OggS") || !tail.get(FIRST_PACKET..)?.starts_with(b"OpusHead") {
        return None;
    }
    while let Some(chunk) = chunks.try_next().await.ok()? {
        tail.drain(..tail.len().saturating_sub(LONGEST_PAGE));
        tail.extend(chunk);
    }
    // The header of each page counts the samples up to that page's end.
    let last_page = tail.windows(5).rposition(|bytes| bytes == b"OggS\0")?;
    let samples = u64::from_le_bytes(*tail.get(last_page + 6..)?.first_chunk()?);
    Some(Duration::from_millis(samples / SAMPLES_PER_MILLISECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_is_cut_anywhere_has_its_length_so_far_or_none() {
        let page = |samples: u64| [&b"OggS\0\0"[..], &samples.to_le_bytes(), &[0; 14]].concat();
        let whole = [page(0), b"OpusHead".into(), page(96_000)].concat();
        for end in 0..=whole.len() {
            let expected = match end {
                36..=40 => Some(Duration::ZERO),
                50.. => Some(Duration::from_secs(2)),
                _ => None,
            };
            assert_eq!(duration(&Upload::new("a.OGG", &whole[..end]), 99).await, expected, "{end}");
        }
        assert_eq!(duration(&Upload::new("a.ogg", &whole), 9).await, None);
    }
}
