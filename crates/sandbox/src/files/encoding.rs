//! Text files are UTF-8, unless a byte-order mark says that they are UTF-16.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::deadline::Deadline;

const CHUNK_BYTES: usize = 8 << 10;

/// Reads a file as valid UTF-8, without its byte-order mark. Invalid bytes become U+FFFD.
pub(super) struct TextReader<'a, R> {
    source: BufReader<R>,
    decoder: Decoder,
    deadline: Deadline<'a>,
    text: String,
    consumed: usize,
    finished: bool,
    had_errors: bool,
}

impl<'a, R: Read> TextReader<'a, R> {
    pub(super) fn new(source: R, deadline: Deadline<'a>) -> Self {
        TextReader {
            source: BufReader::with_capacity(CHUNK_BYTES, source),
            decoder: UTF_8.new_decoder(),
            deadline,
            text: String::with_capacity(CHUNK_BYTES),
            consumed: 0,
            finished: false,
            had_errors: false,
        }
    }

    /// Whether the start of the file holds a NUL character. Call this before reading.
    pub(super) fn is_binary(&mut self) -> io::Result<bool> {
        Ok(self.fill_buf()?.contains(&0))
    }

    /// The name of the encoding, if some of the bytes so far were not valid in it.
    pub(super) fn invalid_in(&self) -> Option<&'static str> {
        self.had_errors.then(|| self.decoder.encoding().name())
    }
}

impl<R: Read> BufRead for TextReader<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.text.len() && !self.finished {
            self.deadline.check()?;
            self.text.clear();
            self.consumed = 0;
            let bytes = self.source.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, had_errors) = self.decoder.decode_to_string(bytes, &mut self.text, is_last);
            self.source.consume(read);
            self.had_errors |= had_errors;
            self.finished = is_last && result == CoderResult::InputEmpty;
        }
        Ok(&self.text.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: Read> Read for TextReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}

/// The kind of UTF-16 that the byte-order mark at the start of a file names.
pub(super) fn utf_16(start: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(start).map(|(encoding, _)| encoding).filter(|&encoding| encoding != UTF_8)
}

/// `encoding_rs` has no encoder for UTF-16.
pub(super) fn to_utf_16(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    debug_assert!(encoding == UTF_16BE || encoding == UTF_16LE);
    let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
    text.encode_utf16().flat_map(bytes).collect()
}
