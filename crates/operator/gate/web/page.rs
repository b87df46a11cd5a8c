//! From the bytes of a response to text.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use url::Url;

use super::html;
use crate::text::clip;
use crate::tools::{Failure, FailureKind};

/// How far into a body its kind and its charset are looked for.
const HEAD_BYTES: usize = 2_048;

/// `content_type` is in lower case.
pub(super) fn readable(body: &[u8], content_type: &str, url: &Url) -> Result<String, Failure> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    let is_html = match media_type {
        "" => ["<!doctype html", "<html"].iter().any(|start| head.trim_start().starts_with(start)),
        _ => matches!(media_type, "text/html" | "application/xhtml+xml"),
    };
    let declared = charset(content_type).or_else(|| {
        let mut tags = head.split("<meta").skip(1).filter(|_| is_html);
        // A tag that could be read as ASCII is not UTF-16, whatever it says.
        tags.find_map(|tag| charset(tag.split('>').next()?)).map(Encoding::output_encoding)
    });
    let (text, ..) = declared.unwrap_or_else(|| guess(body)).decode(body);
    if is_binary(media_type, &text) {
        let kind = if media_type.is_empty() { "of no stated type".into() } else { clip(media_type, 100) };
        return Err(FailureKind::Invalid.because(format!("the content is binary ({kind}), not text")));
    }
    Ok(if is_html { html::to_text(&text, url) } else { text.into_owned() })
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}

fn guess(body: &[u8]) -> &'static Encoding {
    // An error with no length is a character that the download cap cut in two.
    if str::from_utf8(body).is_err_and(|error| error.error_len().is_some()) { WINDOWS_1252 } else { UTF_8 }
}

/// Servers label text as anything, so the content has the last word unless the type is plainly not text.
fn is_binary(media_type: &str, text: &str) -> bool {
    let media = ["image/", "audio/", "video/", "font/", "application/pdf"];
    let labelled = media.iter().any(|kind| media_type.starts_with(kind)) && !media_type.ends_with("+xml");
    labelled || text.bytes().take(HEAD_BYTES).any(|byte| byte < 7)
}
