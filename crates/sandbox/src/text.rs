//! Turning untrusted bytes into bounded text.

/// At most `max` bytes of text, with invalid bytes replaced, and whether anything was cut off.
/// Given three bytes beyond `max`, a character that straddles the limit is dropped, not replaced.
pub(crate) fn capped(bytes: &[u8], max: usize) -> (String, bool) {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(max + 4)]).into_owned();
    let cut = text.len() > max;
    text.truncate(text.floor_char_boundary(max));
    (text, cut)
}
