//! From the bytes of a response to text.

use encoding_rs::{Encoding, UTF_8};
use url::Url;

use super::html::{self, MAX_TEXT_BYTES};
use crate::text::clip;
use crate::workspace::{Failure, FailureKind};

/// How far into a body its kind and its charset are looked for.
const HEAD_BYTES: usize = 2_048;
/// Links can make the text of a page far longer than its HTML.
const MAX_OFFSET: usize = 2 << 20;
/// A closing tag can still change the text just before it.
const LOOKAHEAD_BYTES: usize = 4 << 10;

/// `content_type` is in lower case. `cut` says that the download stopped at its cap.
pub(super) fn readable(
    body: &[u8],
    cut: bool,
    content_type: &str,
    url: &Url,
    offset: usize,
) -> Result<String, Failure> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    let is_html = match media_type {
        "" => ["<!doctype html", "<html"].iter().any(|start| head.trim_start().starts_with(start)),
        _ => matches!(media_type, "text/html" | "application/xhtml+xml"),
    };
    let declared = labelled(content_type, "charset").or_else(|| declared_in_markup(&head, is_html));
    let (text, encoding, had_errors) = declared.unwrap_or(UTF_8).decode(body);
    if is_binary(media_type, &text) {
        let kind = if media_type.is_empty() { "of no stated type".into() } else { clip(media_type, 100) };
        return Err(FailureKind::Invalid.because(format!("the content is binary ({kind}), not text")));
    }
    // The cap may have cut the last character in two.
    let is_invalid = had_errors && (!cut || text.trim_end_matches('\u{fffd}').contains('\u{fffd}'));
    let (text, cut) = if is_html {
        let wanted = offset.min(MAX_OFFSET) + MAX_TEXT_BYTES;
        let text = html::to_text(&text, url, wanted + LOOKAHEAD_BYTES);
        let is_unfinished = text.len() > wanted;
        (text.into(), cut || is_unfinished)
    } else {
        (text, cut)
    };
    let mut shown = part(&text, offset, cut)?;
    if is_invalid {
        shown += &format!("\n[some bytes were not valid {}, and are shown as \u{fffd}]", encoding.name());
    }
    Ok(shown)
}

/// As much of `text` as one result holds, from the byte `offset`. `cut` says that the page goes on after `text`.
pub(super) fn part(text: &str, offset: usize, cut: bool) -> Result<String, Failure> {
    let rest = &text[text.floor_char_boundary(offset)..];
    let shown = &rest[..rest.floor_char_boundary(MAX_TEXT_BYTES)];
    let next = text.len() - rest.len() + shown.len();
    match shown {
        "" if offset > 0 => {
            Err(FailureKind::Invalid
                .because(format!("offset {offset} is past the end of the text, at {next}")))
        }
        _ if next < text.len() => {
            Ok(format!("{shown}\n[truncated: the text is longer; read on with offset={next}]"))
        }
        _ if cut => Ok(format!("{shown}\n[truncated: the rest of the page is beyond the limit on its size]")),
        _ if shown.trim().is_empty() => Ok("The page has no text.".into()),
        _ => Ok(shown.into()),
    }
}

/// The charset of an XML declaration or of a `<meta>` tag.
fn declared_in_markup(head: &str, is_html: bool) -> Option<&'static Encoding> {
    let in_tag = |tag: &str, attribute| labelled(tag.split('>').next()?, attribute);
    let in_meta = || head.split("<meta").skip(1).filter(|_| is_html).find_map(|tag| in_tag(tag, "charset"));
    let declared = head.strip_prefix("<?xml").and_then(|tag| in_tag(tag, "encoding")).or_else(in_meta);
    // A tag that could be read as ASCII is not UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

fn labelled(text: &str, attribute: &str) -> Option<&'static Encoding> {
    let value = text.split_once(attribute)?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}

/// Servers often mislabel text, so the content decides unless the media type is clearly not text.
fn is_binary(media_type: &str, text: &str) -> bool {
    let media = ["image/", "audio/", "video/", "font/", "application/pdf"];
    let labelled = media.iter().any(|kind| media_type.starts_with(kind)) && !media_type.ends_with("+xml");
    labelled || text.bytes().take(HEAD_BYTES).any(|byte| byte < 7)
}
