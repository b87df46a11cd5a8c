//! A message's segments. The implementation sends them as an array or as a string with CQ codes.

use serde_json::{Value, json};

use crate::translate::items;

/// Each segment has a `type` and its `data`.
pub(super) fn of(message: &Value) -> Vec<Value> {
    message.as_str().map_or_else(|| items(message).to_vec(), from_cq_codes)
}

/// Text in a segment is never searched for CQ codes, so it cannot ping anyone or name a file to fetch.
pub(super) fn text(text: &str) -> Value {
    json!({"type": "text", "data": {"text": text}})
}

/// A number, or a string that is not empty. Implementations differ in which they send.
pub(super) fn word(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        _ => None,
    }
}

/// Reads a string such as `[CQ:at,qq=123] hello &#91;1&#93;`.
fn from_cq_codes(mut rest: &str) -> Vec<Value> {
    let mut segments = Vec::new();
    while let Some((before, after)) = rest.split_once("[CQ:")
        && let Some((code, after)) = after.split_once(']')
    {
        let mut fields = code.split(',');
        let kind = fields.next();
        let data: Value = fields
            .filter_map(|field| field.split_once('='))
            .map(|(key, value)| (key, unescape(value)))
            .collect();
        segments.extend([text(&unescape(before)), json!({"type": kind, "data": data})]);
        rest = after;
    }
    segments.push(text(&unescape(rest)));
    segments
}

fn unescape(text: &str) -> String {
    text.replace("&#91;", "[").replace("&#93;", "]").replace("&#44;", ",").replace("&amp;", "&")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn escaped_text_never_becomes_a_code(typed in r"(\[CQ:at,qq=all\]|&#91;|&amp;|\[CQ:|[\]&,=語a]){0,12}") {
            let escaped = typed.replace('&', "&amp;").replace('[', "&#91;").replace(']', "&#93;");
            let message = format!("{escaped}[CQ:file,name={}]{escaped}", escaped.replace(',', "&#44;"));
            let file = json!({"type": "file", "data": {"name": typed}});
            prop_assert_eq!(of(&message.into()), [text(&typed), file, text(&typed)]);
        }
    }
}
